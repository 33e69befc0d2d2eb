"""Training in processes that are killed, run out of disk space, or run in parallel."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from sparsa import ExperienceLog

# Each step records its process and CPUs. While the file `block` exists, the third episode waits.
PROBLEM_SOURCE = """
import os, time
from functools import partial
from pathlib import Path
import sparsa

DIRECTORY = Path({directory!r})

class PaymentEnvironment:
    facts = frozenset()
    def act(self, option):
        self.cost = option.function()
        return True
    def restart(self): pass
    def measures(self):
        cpus = os.sched_getaffinity(0)
        return dict(cost=self.cost, worker=os.getppid(), cpu=min(cpus), cpus=len(cpus))

def pay(price, ran=set()):
    ran.add(price)
    while len(ran) > 2 and (DIRECTORY / "block").exists():
        (DIRECTORY / f"waiting-{{os.getppid()}}").touch()
        time.sleep(0.02)
    return price

def list_instances(source, flowchart, trial):
    load = lambda: sparsa.Loaded(1.0, lambda seconds: PaymentEnvironment())
    return [sparsa.Instance(str(k), 1, load) for k in range(int(source))]

sparsa.register(sparsa.Action("pay", stage="pay", target=pay, grid=dict(price=range(1, 7))))
FLOWCHART = sparsa.Flowchart(
    "payments", stages=(sparsa.Stage("pay"),), reward=lambda m: -m["cost"], learner="fitted-q",
    instances=list_instances, patience=float("inf"),
)
"""
TRAIN_COMMAND = (
    "train 4 -o p.npz --flowchart problem.py:FLOWCHART --json --effort 1e6 --time-limit 100"
)
EXPECTED_EPISODES = {(str(k), f"pay(price={price})@1") for k in range(4) for price in range(1, 7)}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="asks which processors ran a step")
needs_two_cores = pytest.mark.skipif(psutil.cpu_count(logical=False) < 2, reason="needs two cores")


@pytest.fixture
def start_module(tmp_path, monkeypatch):
    """Return a function that starts a module in a new session, which is killed after the test."""
    monkeypatch.chdir(tmp_path)
    Path("problem.py").write_text(PROBLEM_SOURCE.format(directory=str(tmp_path)))
    processes = []

    def start_module(command, **options):
        arguments, pipe = [sys.executable, "-m", *command.split()], subprocess.PIPE
        options = {"stdout": pipe, "stderr": pipe, "text": True} | options
        processes.append(subprocess.Popen(arguments, start_new_session=True, **options))
        return processes[-1]

    yield start_module
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def wait_for_report(process):
    out, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    return json.loads(out)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_traces():
    return ExperienceLog("p.jsonl").read("payments")


def read_episode_keys():
    return [(trace.instance, *trace.path) for trace in read_traces()]


def list_blocked_workers():
    return [int(path.name.partition("-")[2]) for path in Path().glob("waiting-*")]


def test_training_resumes_after_kill_and_full_disk(start_module):
    Path("block").touch()
    process = start_module(f"sparsa {TRAIN_COMMAND}")
    wait_until(list_blocked_workers)
    process.kill()
    Path("block").unlink()
    initial_episodes = read_episode_keys()
    assert len(initial_episodes) == 2

    size_limit = Path("p.jsonl").stat().st_size + 2500
    limited_process = start_module(
        f"sparsa {TRAIN_COMMAND}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit)),
    )
    assert limited_process.communicate()[1].splitlines()[-1].endswith("p.jsonl: File too large.")
    assert len(read_episode_keys()) > 2

    wait_for_report(start_module(f"sparsa {TRAIN_COMMAND}"))
    assert read_episode_keys()[:2] == initial_episodes
    assert sorted(read_episode_keys()) == sorted(EXPECTED_EPISODES)


@needs_two_cores
@pytest.mark.heavy
def test_parallel_workers_use_disjoint_cores(start_module):
    Path("block").touch()
    process = start_module(f"sparsa {TRAIN_COMMAND} --jobs 2")
    wait_until(lambda: len(list_blocked_workers()) == 2)
    steps = [trace.steps[0].measures for trace in read_traces()]
    assert len({step["worker"] for step in steps}) == len({step["cpu"] for step in steps}) == 2
    assert all(step["cpus"] <= psutil.cpu_count(logical=False) // 2 for step in steps)
    Path("block").unlink()
    wait_for_report(process)
    assert sorted(read_episode_keys()) == sorted(EXPECTED_EPISODES)


@needs_two_cores
@pytest.mark.heavy
def test_cluster_training_survives_killed_worker(start_module):
    pytest.importorskip("distributed")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    local_options = (
        "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s.json"
    )
    start_module(f"distributed.cli.dask_scheduler {local_options} --port 0", **quiet)
    wait_until(lambda: Path("s.json").exists() and Path("s.json").read_text().endswith("}"))
    address = json.loads(Path("s.json").read_text())["address"]
    workers = [
        start_module(
            f"distributed.cli.dask_worker {local_options} --nthreads 1 --no-nanny", **quiet
        )
        for _ in "ab"
    ]
    Path("block").touch()
    process = start_module(f"sparsa {TRAIN_COMMAND.replace('4', '5')} --scheduler {address}")
    wait_until(lambda: len(list_blocked_workers()) == 2 and len(read_traces()) == 4)
    assert set(list_blocked_workers()) == {worker.pid for worker in workers}
    workers[0].kill()
    Path("block").unlink()
    report = wait_for_report(process)
    assert (report["instances"], report["validation"]["new_solved"]) == (4, 1)
    assert len(set(read_episode_keys())) == len(EXPECTED_EPISODES)
    assert {trace.steps[0].measures["cpus"] for trace in read_traces()} == {1}
