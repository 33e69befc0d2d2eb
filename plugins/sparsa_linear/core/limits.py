"""The time and memory that one solve may use."""

import math
import sys
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Self, TypeVar

import numpy as np

from sparsa import Failure, Remedy, read_available_memory, run_in_background
from sparsa.threads import engage

T = TypeVar("T")

UNCHECKED_ALLOCATION_BYTES = 64 << 20
"""Querying the free memory takes longer than a small solve, so this many bytes are assumed free."""
RECENT_MEMORY_FRACTION, MEMORY_READING_SECONDS = 1 / 16, 5
"""A reading takes a millisecond, so it serves for this long, for requests up to this fraction."""
HEADROOM_BYTES = 64 << 20
"""Left unreserved for library buffers. OpenBLAS and rslab end the process if they get none."""
# Operations per second that no machine is likely to exceed, so that a refusal is certain.
DENSE_RATE = 5e11
SPARSE_RATE = 2e10
OPERATIONS_PER_TIME_CHECK = 20_000_000
"""About the operations that a resumable kernel does before it returns to Python."""
MAX_BLOCKING_WORK = 2e9
"""The operations that a native call may do on the calling thread: at most about a second."""
GRACE_SECONDS = 1.0
"""How long past the deadline a call that cannot be cancelled is awaited before it is detached."""

_NEVER_CANCELLED = np.zeros(1, np.int64)


class ResourceLimits:
    __slots__ = ("deadline", "has_started_threads", "memory", "reserved_bytes")

    def __init__(self, seconds: float | None = None, memory: float | None = None) -> None:
        if seconds is not None and not seconds >= 0:
            raise ValueError(f"time_limit is {seconds}, but must be a number of seconds.")
        if memory is not None and not memory >= 0:
            raise ValueError(f"memory_limit is {memory}, but must be a number of bytes.")
        self.deadline = math.inf if seconds is None else time.perf_counter() + seconds
        self.memory = memory
        self.reserved_bytes = 0.0
        """The bytes that the current step has requested."""
        self.has_started_threads = False

    def start_threads(self) -> None:
        """Apply the caller's thread limit, and start the pool. One solve does that only once."""
        if not self.has_started_threads:
            self.has_started_threads = True
            engage()

    @property
    def has_deadline(self) -> bool:
        return self.deadline < math.inf

    def restrict(self, deadline: float = math.inf, memory: float | None = None) -> Self:
        """Return a copy with an earlier `deadline`, or with another limit on `memory`."""
        limits = type(self)(None, self.memory if memory is None else memory)
        limits.deadline = min(self.deadline, deadline)
        return limits

    def has_time(self, seconds: float) -> bool:
        """Return whether the deadline is at least `seconds` away."""
        return self.deadline == math.inf or time.perf_counter() + seconds <= self.deadline

    def check_time(self, grace_seconds: float = 0.0) -> None:
        if self.deadline < math.inf and time.perf_counter() > self.deadline + grace_seconds:
            raise Failure("the time limit was reached", Remedy.STOP)

    def run_in_slices(self, step: Callable[..., int], count: int, *arguments: object) -> int:
        """Call `step(done, *arguments)`, which returns how far it got, until it reaches `count`.

        Between slices, the time limit and Ctrl-C take effect. A negative return ends it too.
        """
        done = step(0, *arguments)
        while 0 <= done < count:
            self.check_time()
            done = step(done, *arguments)
        return done

    def run_cancellable(self, work: float, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments, cancelled)`, a kernel of at most `work` operations.

        The kernel polls `is_flag_set(cancelled, 0)`. The time limit and Ctrl-C raise that flag,
        and the kernel's result is then discarded.
        """
        if work <= MAX_BLOCKING_WORK:
            return function(*arguments, _NEVER_CANCELLED)
        cancelled = np.zeros(1, np.int64)
        call = partial(function, *arguments, cancelled)
        return self.run_interruptibly(work, call, partial(cancelled.fill, 1))

    def run_interruptibly(
        self, work: float, function: Callable[[], T], cancel: Callable[[], object] | None = None
    ) -> T:
        """Return `function()`, a call of at most `work` operations that releases the GIL.

        The time limit and Ctrl-C end the wait for it, and call `cancel`. Without `cancel` the call
        goes on in the background, so predict its cost with `reserve` first.
        """
        if work <= MAX_BLOCKING_WORK or not (
            self.has_deadline or threading.current_thread() is threading.main_thread()
        ):
            return function()
        poll = partial(self.check_time, 0.0 if cancel else GRACE_SECONDS)
        return run_in_background(function, poll, cancel)

    def get_memory_allowance(self) -> float:
        return float(get_free_memory() if self.memory is None else self.memory)

    def fits_in_memory(self, memory: float) -> bool:
        if self.memory is not None:
            return memory <= self.memory
        if memory <= UNCHECKED_ALLOCATION_BYTES:
            return True
        recent_memory = get_recent_free_memory(time.monotonic() // MEMORY_READING_SECONDS)
        return memory <= RECENT_MEMORY_FRACTION * recent_memory or memory <= get_free_memory()

    def reserve(self, memory: float, seconds: float = 0.0) -> None:
        """Refuse a step whose `memory` in bytes, or whose minimum `seconds`, exceeds a limit."""
        self.reserved_bytes = memory
        if not self.fits_in_memory(memory):
            cause = f"it would need {memory / 2**20:,.1f} MiB, which is over the memory limit"
            raise Failure(cause, Remedy.REFUSED)
        if not self.has_time(seconds):
            raise Failure("it would not finish within the time limit", Remedy.REFUSED)


@lru_cache(1)
def get_recent_free_memory(period_index: float) -> float:
    """Return `get_free_memory()`, which is read once for each `period_index`."""
    return get_free_memory()


def get_free_memory() -> float:
    """Return the bytes that the machine, the container and the process's limits all allow."""
    import psutil

    free = min(psutil.virtual_memory().available, read_available_memory())
    if sys.platform == "linux":
        process = psutil.Process()
        usage = process.memory_info()
        for limit, used in (psutil.RLIMIT_DATA, usage.data), (psutil.RLIMIT_AS, usage.vms):
            if (ceiling := process.rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                free = min(free, ceiling - used)
    return max(free - HEADROOM_BYTES, 0)
