"""Delay a fork until no other thread is compiling or importing.

The child has only the forking thread. It would wait forever for a lock that another thread held,
and would inherit the half-initialised state that the lock protects.
"""

import _imp

# Fork handlers run in reverse order of registration. The one in logging must run after ours,
# since it takes a lock that the threads we wait for may need.
import logging  # noqa: F401
import os
import sys
import threading
import time
import weakref
from contextlib import ExitStack, suppress
from importlib import _bootstrap
from operator import attrgetter
from typing import Any

LOCK_TIMEOUT_SECONDS = 300  # Far above the longest compilation, so only a deadlock reaches it.
IMPORT_POLL_SECONDS = 0.005
MAX_IMPORT_POLLS = 2000  # An import may never end, as when it runs a server.

fork_lock = threading.RLock()
"""Hold this during a short operation that a fork must not interrupt."""

_module_locks: dict[str, Any] = getattr(_bootstrap, "_module_locks", {})
_timed_out_imports: weakref.WeakSet[Any] = weakref.WeakSet()
_held_locks: dict[int, ExitStack] = {}


def register_fork_handlers() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_reset_child
        )


def _acquire_locks() -> None:
    """Take each lock that a first solve uses, at a moment when no other thread is importing."""
    stack = _held_locks[threading.get_ident()] = ExitStack()
    for polls_left in reversed(range(MAX_IMPORT_POLLS)):
        _acquire(stack, fork_lock)
        _acquire(stack, _find_lock("numba.core.compiler_lock", "global_compiler_lock._lock"))
        _imp.acquire_lock()  # No import can start while this is held.
        stack.callback(_imp.release_lock)
        running_imports = set(_list_foreign_imports()).difference(_timed_out_imports)
        if not running_imports or not polls_left:
            _timed_out_imports.update(running_imports)
            break
        stack.close()  # The running imports may need any of these locks.
        time.sleep(IMPORT_POLL_SECONDS)
    # Finalisers call LLVM without the compiler lock.
    _acquire(stack, _find_lock("llvmlite.binding.ffi", "lib._lock._lock"))


def _release_locks() -> None:
    if stack := _held_locks.pop(threading.get_ident(), None):
        stack.close()


def _reset_child() -> None:
    """Discard the module locks that the forking thread does not own, and release the rest."""
    for name, reference in _module_locks.copy().items():
        if getattr(reference(), "owner", None) != threading.get_ident():
            _module_locks.pop(name, None)
    _release_locks()


def _acquire(stack: ExitStack, lock: Any) -> None:
    if lock and lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
        stack.callback(lock.release)


def _find_lock(module_name: str, attribute: str) -> Any:
    """Return the lock at `attribute` of a module, or None if that is not imported yet."""
    with suppress(AttributeError):
        return attrgetter(attribute)(sys.modules.get(module_name))
    return None


def _list_foreign_imports() -> list[Any]:
    """Return the module locks that other threads own."""
    locks = (reference() for reference in _module_locks.copy().values())
    return [lock for lock in locks if lock and lock.owner not in (None, threading.get_ident())]
