"""Calls in a background thread."""

import platform
import subprocess
import sys
import threading

import numpy as np
import pytest

from sparsa.runtime.background import join_detached_calls, run_in_background


def interrupt():
    raise KeyboardInterrupt


def test_background_call_uses_other_thread_and_inherits_error_state():
    with np.errstate(over="raise"):
        thread_id, state = run_in_background(
            lambda: (threading.get_ident(), np.geterr()), int, None
        )
    assert thread_id != threading.get_ident()
    assert state["over"] == "raise"


def test_background_call_propagates_exception():
    with pytest.raises(ZeroDivisionError):
        run_in_background(lambda: 1 / 0, int, None)


def test_interrupt_cancels_and_awaits_call():
    cancelled, outcomes = threading.Event(), []
    with pytest.raises(KeyboardInterrupt):
        run_in_background(lambda: outcomes.append(cancelled.wait(60)), interrupt, cancelled.set)
    assert outcomes == [True]


def test_interrupt_detaches_call_without_cancel():
    released, outcomes = threading.Event(), []
    with pytest.raises(KeyboardInterrupt):
        run_in_background(lambda: outcomes.append(released.wait(60)), interrupt, None)
    assert outcomes == []
    released.set()
    join_detached_calls()
    assert outcomes == [True]


def test_background_call_runs_inline_if_thread_cannot_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_in_background(threading.get_ident, int, None) == threading.get_ident()


EXIT_DURING_BLAS_CALL = """
import numpy as np
from sparsa.runtime.background import run_in_background
def multiply_forever():
    while True:
        np.ones((1500, 1500)) @ np.ones((1500, 1500))
try:
    run_in_background(multiply_forever, lambda: 1 / 0, None)
except ZeroDivisionError:
    print("detached")
    raise SystemExit(7)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="elsewhere, exit awaits the call")
def test_exit_during_detached_call_keeps_status_and_output():
    command = sys.executable, "-c", EXIT_DURING_BLAS_CALL
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stdout) == (7, "detached\n")
