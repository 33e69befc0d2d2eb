import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from sparsa import PolicyFile
from sparsa.cli.root import main

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
LINE = '{"apps": {"shop": {"rate": 300, "latency": 5, "unserved": 0.3, "ready": 10}}}'


@pytest.fixture
def run(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda words: CliRunner().invoke(main, ["allocation", *words.split()])


def test_train_takes_a_reward_from_a_module(run):
    result = run("train fleet.toml log.csv -o q.npz --reward allocation_own:reward --json")
    assert json.loads(result.stdout)["apps"]["shop"]["capacity"] == pytest.approx(20, rel=0.05)
    assert PolicyFile.load("q.npz").provenance["reward"] == "allocation_own:reward"


def test_the_manuals_example_runs(capsys):
    runpy.run_path(EXAMPLES / "allocation_own.py", run_name="__main__")
    assert "{'shop': 15}" in capsys.readouterr().out


def test_decide_answers_each_line_at_once_and_outlives_bad_ones(folder):
    command = [sys.executable, "-m", "sparsa", "allocation", "decide", "fleet.toml"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--policy", "p.npz"], cwd=folder, **pipes) as process:

        def ask(line):
            process.stdin.write(line.encode("latin-1") + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        for line, cause in [
            ("{\xff", "not JSON"),
            ("[" * 100_000, "not JSON"),
            ("[1]", "Give an object"),
            (LINE.replace("300", "-3"), "apps.shop.rate is -3"),
            (LINE.replace("300", '"many"'), "apps.shop.rate is 'many'"),
            (LINE.replace("shop", "shp"), "Did you mean shop"),
            (LINE.replace("{", '{"time": [], ', 1), "time is []"),
            (LINE.replace("{", '{"tme": 60, ', 1), "Did you mean time"),
            (LINE.replace("unserved", "unservd"), "Did you mean unserved"),
            ("9" * 20_000_000, "over the limit"),
        ]:
            assert cause in ask(line)["error"]
        answer = ask(LINE)
    assert answer["servers"]["shop"] > 15
    assert "300 requests/s" in answer["reasons"]["shop"]
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train fleet.toml log.csv -o log.csv", "also an input"),
        ("train fleet.toml log.csv -o nowhere/p.npz", "no directory nowhere"),
        ("train fleet.toml gone.csv -o q.npz", "gone.csv"),
        ("train fleet.toml log.csv -o q.npz --reward slo", "Did you mean 'sla'"),
        ("decide fleet.toml --policy queuing", "Did you mean 'queueing'"),
        ("decide fleet.toml --policy hybrid", "hybrid is a learner"),
        ("train fleet.toml log.csv -o q.npz --learner kanerva", "from: hybrid, forecast, sarsa."),
        ("import fleet.toml -o new.csv --start 9999w", "limit of 5,000,000 rows"),
        ("import fleet.toml -o new.csv --start inf", "--start is"),
        ("decide fleet.toml --policy log.csv", "not a sparsa policy"),
        ("import fleet.toml -o new.csv", "Set prometheus"),
        ("import fleet.toml -o new.csv --start tuesday", "--start is"),
        ("serve fleet.toml --prometheus http://127.0.0.1:9", "apps.shop.queries.rate is missing"),
    ],
)
def test_bad_input_is_one_line(run, words, cause):
    result = run(words)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_compare_reproduces_the_log_and_keeps_names_as_text(run):
    for name, old, new in ("fleet.toml", "shop", '"<b>$x^"'), ("log.csv", "shop", "<b>$x^"):
        Path(name).write_text(Path(name).read_text().replace(old, new))
    report = json.loads(run("compare fleet.toml log.csv --json").stdout)
    policies, fit = report["policies"], report["fit"]["search"]
    # The log was made by this rule, so its replay must cost about the same.
    assert policies["hpa"]["cost"] == pytest.approx(policies["as logged"]["cost"], rel=0.03)
    assert fit["modelled_cost"] == pytest.approx(fit["measured_cost"], rel=0.03)
    page = Path("comparison.html").read_text("utf-8")
    assert "&lt;b&gt;$x^" in page
    assert "<b>" not in page
    assert "estimate" in page


def test_compare_takes_a_trace_of_counts(run):
    fleet = "interval = 60\npool = 50\n[apps.a]\nlatency_target = 0.25\npenalty = 80\n"
    Path("one.toml").write_text(fleet)
    Path("t.csv").write_text(
        "timestamp,requests\n" + "".join(f"{300 * t},36000\n" for t in range(30))
    )
    assert "set apps.a.capacity" in run("compare one.toml t.csv").stderr
    Path("one.toml").write_text(fleet + "capacity = 20\n")
    report = json.loads(run("compare one.toml t.csv --json").stdout)
    assert report["policies"]["hpa"]["servers"] == 120 / (0.6 * 20)


@pytest.mark.heavy
def test_compare_needs_no_arguments(run):
    assert json.loads(run("compare --json").stdout)["policies"]["hybrid"]["saving"] > 0


@pytest.mark.heavy
def test_the_study_reports_every_case(run):
    cases = json.loads(run("study --seeds 2 --intervals 200 --json").stdout)["cases"]
    assert len(cases) == 11
    assert cases[0]["policy"] == "random"
    assert cases[0]["gain"]["mean"] > 0
    assert Path("study.png").read_bytes().startswith(b"\x89PNG")
