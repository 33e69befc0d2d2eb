"""Run a native call in another thread, so that the caller can react to Ctrl-C and to a timeout.

Python runs signal handlers only between the main thread's bytecodes. The call must release the GIL.
"""

import atexit
import contextvars
import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.02  # A signal that another thread receives does not end a wait.

_detached_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def run_in_background[T](
    function: Callable[[], T], poll: Callable[[], object], cancel: Callable[[], object] | None
) -> T:
    """Run a function in another thread, while the caller can react to signals and timeouts.

    Parameters
    ----------
    function : Callable[[], T]
        The call to run. It must release the GIL.
    poll : Callable[[], object]
        A function that is called periodically, and may raise.
    cancel : Callable[[], object] | None
        A function that makes `function` return early. If `poll` or a signal handler raises, it is
        called and `function` is awaited. If it is None, the call is detached: it runs to its end,
        and its result is discarded.

    Returns
    -------
    T
        The result of `function`.
    """
    results: list[Any] = []
    errors: list[BaseException] = []

    def store_outcome() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    context = contextvars.copy_context()  # It holds NumPy's floating-point error state.
    thread = threading.Thread(target=context.run, args=(store_outcome,), name="sparsa", daemon=True)
    try:
        if not try_start(thread):
            return function()
        while thread.is_alive():
            thread.join(POLL_SECONDS)
            if not (results or errors):
                poll()
    except BaseException:
        _detached_threads.add(thread)
        if cancel is not None:
            cancel()
            if thread.is_alive():
                thread.join()
        results.clear()
        errors.clear()
        raise
    if errors:
        raise errors.pop()  # A reference from this frame would form a cycle with the traceback.
    return results.pop()


def try_start(thread: threading.Thread) -> bool:
    """Start `thread`, and return False if a limit on threads or memory prevents that."""
    try:
        thread.start()
    except RuntimeError:
        return False
    return True


def list_detached_threads() -> list[threading.Thread]:
    return [thread for thread in _detached_threads if thread.is_alive()]


def join_detached_calls() -> None:
    for thread in list_detached_threads():
        thread.join()


def prepare_exit() -> None:
    """Keep the destructors of native libraries from running during a detached call."""
    if list_detached_threads() and sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "on_exit"):
            # glibc calls this first, with the exit status, once the interpreter has shut down.
            libc.fflush(None)
            libc.on_exit(libc._exit, None)
            return
    join_detached_calls()


# OpenBLAS stops its threads at exit and before a fork, and deadlocks if a call is using them.
atexit.register(prepare_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=join_detached_calls)
