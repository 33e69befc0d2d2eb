"""No command replaces an input, and an output keeps its mode and follows a symbolic link."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from click.testing import CliRunner

import sparsa
import sparsa_linear
from sparsa.cli.evaluate import check_report_output
from sparsa.cli.root import main
from sparsa.training.output import check_policy_output

POLICY_FILE = Path(sparsa_linear.__file__).parent / "policies/kuefler-chen.npz"


@pytest.fixture(autouse=True)
def create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARSA_DATA", str(tmp_path / "data"))
    for directory in "matrices/nested", "data/policies":
        Path(directory).mkdir(parents=True)
    A = sp.csr_array(np.array([[2.0, -1], [-1, 2]]))
    for path in "matrices/nested/K.npz", "linked.npz":
        sp.save_npz(path, A)
    Path("matrices/link.npz").symlink_to("../linked.npz")
    scipy.io.savemat("model.mat", {"K": A, "f": [1.0, 2.0]})
    for path in "mine.npz", "mine.npy", "data/policies/stored.npz":
        shutil.copy(POLICY_FILE, path)
    for path in "own.py", "other.jsonl", "fleet.toml", "log.csv":
        Path(path).write_text("# Content to preserve.\n")


def run_sparsa(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


@pytest.mark.parametrize("alias", ["same path", "symbolic link", "hard link"])
@pytest.mark.parametrize(
    ("command", "input_path"),
    [
        ("solve model.mat:K -o", "model.mat"),
        ("solve gallery:poisson1d:2 ./model.mat:f -o", "model.mat"),
        ("solve model.mat --policy mine.npy -o", "mine.npy"),
        ("train matrices -o", "matrices/nested/K.npz"),
        ("train matrices -o", "linked.npz"),
        ("train variants:matrices -o", "matrices/nested/K.npz"),
        ("train matrices --exhaustive -o", "matrices/nested/K.npz"),
        ("train matrices --from mine.npz -o", "mine.npz"),
        ("train matrices --from stored -o", "data/policies/stored.npz"),
        ("train matrices --guide mine.npz -o", "mine.npz"),
        ("train matrices --reward own.py:reward -o", "own.py"),
        ("train matrices --flowchart own:FLOWCHART -o", "own.py"),
        ("evaluate matrices --policy mine.npz --report", "mine.npz"),
        ("evaluate matrices --policy stored --report", "data/policies/stored.npz"),
        ("evaluate matrices --report", "matrices/nested/K.npz"),
        ("experiment matrices --report", "matrices/nested/K.npz"),
        ("experiment matrices --learner own.py:fit --report", "own.py"),
        ("allocation train fleet.toml log.csv -o", "log.csv"),
        ("allocation train fleet.toml log.csv --reward own.py:reward -o", "own.py"),
        ("allocation compare --policy stored -o", "data/policies/stored.npz"),
        ("allocation import fleet.toml -o", "fleet.toml"),
    ],
)
def test_output_never_replaces_an_input(command, input_path, alias):
    output = source = Path(input_path)
    expected = source.read_bytes()
    if alias != "same path":
        output = Path("alias").with_suffix(source.suffix)
        (output.symlink_to if alias == "symbolic link" else output.hardlink_to)(source)
    result = run_sparsa(f"{command} {output}")
    assert (result.exit_code, source.read_bytes()) == (2, expected)
    assert "also an input" in result.stderr


@pytest.mark.parametrize("options", ["--merge other.jsonl -o alias.npz", "-o other.npz"])
def test_policy_never_replaces_a_log(options):
    Path(options.split()[-1]).symlink_to("other.jsonl")
    assert "also an input" in run_sparsa(f"train {options}").stderr


def test_stored_policy_never_replaces_its_source():
    assert "also an input" in run_sparsa("policies add data/policies/stored.npz --replace").stderr


def test_resumed_training_may_replace_its_own_guide():
    output, catalogue = Path("mine.npz"), sparsa.discover()
    options = {"sources": ["."], "code_references": [], "start": None, "guide": "mine.npz"}
    with pytest.raises(ValueError, match="also an input"):
        check_policy_output(output, catalogue, **options)
    Path("mine.jsonl").touch()
    check_policy_output(output, catalogue, **options)


def test_report_among_the_examples_replaces_only_an_earlier_report():
    page = Path("matrices/report.html")
    page.write_text("<!doctype html>\n<p>Not a report.</p>")
    with pytest.raises(ValueError, match="also an input"):
        check_report_output(page, ["matrices"])
    template = Path(sparsa.__file__).parent / "evaluation/report.html"
    page.write_text(template.read_text("utf-8").partition("\n")[2], "utf-8")
    check_report_output(page, ["matrices"])


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_output_follows_a_symbolic_link_and_keeps_its_mode(mode):
    target, link = Path("matrices/target.csv"), Path("x.csv")
    target.write_text("stale")
    target.chmod(mode)
    link.symlink_to(target)
    assert run_sparsa("solve gallery:poisson1d:5 -o x.csv").exit_code == 0
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == mode
    np.testing.assert_allclose(np.loadtxt(target), np.ones(5))


def test_dangling_link_is_checked_at_its_target():
    Path("x.csv").symlink_to("missing/x.csv")
    assert "no directory" in run_sparsa("solve gallery:poisson1d:5 -o x.csv").stderr


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_written_and_not_replaced():
    os.mkfifo(pipe := Path("pipe"))
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with sparsa.replacing(pipe) as file:
            file.write(b"content")
        assert reader.read() == b"content"
    assert pipe.is_fifo()


def test_memory_error_is_reported_in_one_line(monkeypatch):
    monkeypatch.setattr("sparsa_linear.cli.inspect.read", lambda _: np.empty(1 << 59))
    result = run_sparsa("inspect A.mtx")
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2
    assert "Out of memory" in line


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")
@pytest.mark.parametrize("source", ["gallery:poisson3d:368", "A.mtx"])
def test_exhausted_memory_limit_gives_no_traceback(source):
    """The size of A.mtx passes the reader's check, and exceeds the limit in the solve."""
    banner = "%%MatrixMarket matrix coordinate real general"
    Path("A.mtx").write_text(f"{banner}\n17000000 17000000 1\n1 1 1\n")
    code = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
runpy.run_module("sparsa", run_name="__main__")
"""
    command = [sys.executable, "-c", code, "solve", source]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode in (1, 2)
    assert "Traceback" not in result.stderr
