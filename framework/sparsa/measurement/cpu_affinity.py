"""The description of the measuring machine, and the reservation of cores for workers."""

import fcntl
import os
import platform
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

from sparsa.runtime.cgroups import read_cpu_quota

CAN_PIN = hasattr(os, "sched_setaffinity")


def describe_machine() -> str:
    """Return the system, the processor and the core count, without identifying the host."""
    count = min(len(list_physical_cores()), read_cpu_quota())
    return (
        f"{platform.system()} {read_processor_name()}, {count} {'core' if count == 1 else 'cores'}"
    )


@cache
def read_processor_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def list_physical_cores() -> dict[int, int]:
    """Map each usable core to one of its logical CPUs, since two on a core slow each other."""
    if not CAN_PIN:
        return {core: core for core in range(psutil.cpu_count(logical=False) or 1)}
    return {get_core_index(cpu): cpu for cpu in sorted(os.sched_getaffinity(0), reverse=True)}


@cache
def get_core_index(cpu: int) -> int:
    """Return the lowest logical CPU number on the physical core of `cpu`."""
    try:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return int(siblings.read_text().replace("-", ",").partition(",")[0])
    except (OSError, ValueError):
        return cpu


@contextmanager
def reserve_cores(count: int) -> Iterator[None]:
    """Wait for `count` unreserved cores, and pin this thread and its children to them."""
    cores = list_physical_cores()
    while True:
        with ExitStack() as stack:
            reserved_cpus: list[int] = []
            for core, cpu in cores.items():
                if len(reserved_cpus) < count and stack.enter_context(try_lock_core(core)):
                    reserved_cpus.append(cpu)
            if len(reserved_cpus) == min(count, len(cores)):
                stack.enter_context(threadpool_limits(count))
                if CAN_PIN:
                    stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
                    os.sched_setaffinity(0, reserved_cpus)
                yield
                return
        time.sleep(0.05)


@contextmanager
def try_lock_core(core: int) -> Iterator[bool]:
    """Yield whether `core` was locked. The system releases the lock of a killed worker."""
    path = Path(tempfile.gettempdir()) / f"sparsa-{os.getuid()}-core-{core}.lock"
    lock = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    try:
        was_free = False
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            was_free = True
        yield was_free
    finally:
        # Closing alone may not unlock: another thread's child may have inherited the descriptor.
        fcntl.flock(lock, fcntl.LOCK_UN)
        os.close(lock)
