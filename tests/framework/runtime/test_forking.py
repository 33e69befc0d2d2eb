"""A fork while another thread holds a lock that the child needs."""

import subprocess
import sys

import pytest

# `hold` keeps the thread inside its critical section until the fork has begun.
PROGRAM = """
import os, signal, sys, threading, time
import sparsa.runtime.forking
entered, forking = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)
def hold():
    entered.set()
    forking.wait()
    time.sleep(0.05)
{setup}
threading.Thread(target=use, daemon=True).start()
entered.wait()
if not (pid := os.fork()):
    signal.alarm(20)
    thread = threading.Thread(target=use)
    thread.start()
    thread.join()
    use()
    os._exit(0 if {condition} else 3)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""


def run_fork(directory, setup, condition="True"):
    command = sys.executable, "-c", PROGRAM.format(setup=setup, condition=condition)
    return int(subprocess.check_output(command, cwd=directory, timeout=60))


@pytest.mark.parametrize(
    "definition",
    [
        "from numba.core.compiler_lock import global_compiler_lock as lock",
        "from llvmlite.binding.ffi import lib; lock = lib._lock",
        "lock = sparsa.runtime.forking.fork_lock",
    ],
    ids=["compiler", "llvm", "own"],
)
def test_fork_child_acquires_lock_held_by_other_thread(tmp_path, definition):
    assert run_fork(tmp_path, f"{definition}\ndef use():\n    with lock: hold()") == 0


def test_fork_waits_for_running_import(tmp_path):
    (tmp_path / "slow.py").write_text("from __main__ import hold\nhold()\nimport csv\nDONE = True")
    assert run_fork(tmp_path, "def use(): import slow", "sys.modules['slow'].DONE") == 0


def test_fork_proceeds_despite_endless_import(tmp_path):
    (tmp_path / "server.py").write_text("from __main__ import *\nhold()\ntime.sleep(600)")
    setup = "sparsa.runtime.forking.MAX_IMPORT_POLLS = 3\ndef use(): import server"
    assert run_fork(tmp_path, setup) == 0
