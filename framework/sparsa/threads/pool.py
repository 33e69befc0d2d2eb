"""The worker threads, and the queue through which a kernel submits chunks to them.

The caller runs chunks too, and waits only for those that a worker has started. So a worker that is
asleep, or absent after a fork, causes no delay. While one kernel holds the queue, other kernels run
their chunks sequentially.
"""

import ctypes
import os
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from sparsa.jit.decorators import kernel
from sparsa.runtime.cgroups import read_cpu_quota
from sparsa.runtime.forking import fork_lock
from sparsa.threads.atomics import (
    SPIN_COUNT,
    atomic_add,
    atomic_exchange,
    atomic_load,
    declare_external,
    yield_thread,
)

MAX_THREADS = 8
"""Sparse kernels saturate the memory bandwidth before they can use more threads."""
MAX_IDLE_YIELDS = 600
"""How often an idle worker yields the CPU before it sleeps: about 0.3 ms, or 2 ms for seven.

That spans the gaps between the kernels of an iteration. A wake-up adds little to a longer gap.
"""

# Indices into `WORK_QUEUE`. Fields that different threads write are in different cache lines.
THREAD_COUNT, IS_LOCKED, PENDING_COUNT, CHUNK_COUNT, FUNCTION, ARGUMENTS = 0, 16, 32, 33, 34, 35
FINISHED_COUNT, HAS_FAILED, IS_SLEEPING = 48, 49, 64
WAKE_LOCK = IS_SLEEPING + MAX_THREADS
QUEUE_SIZE = WAKE_LOCK + MAX_THREADS


def get_python_function(name: str, *argument_types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*argument_types)((name, ctypes.pythonapi))


# This is never freed, since a worker may read it while the interpreter shuts down.
QUEUE_ADDRESS = ctypes.c_void_p(
    get_python_function("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
        QUEUE_SIZE, 8
    )
)
WORK_QUEUE = np.ctypeslib.as_array(
    ctypes.cast(QUEUE_ADDRESS, ctypes.POINTER(ctypes.c_int64)), (QUEUE_SIZE,)
)
WORK_QUEUE[THREAD_COUNT] = 1
binding.add_symbol("sparsa_work_queue", QUEUE_ADDRESS.value)
wait_for_work = declare_external(
    "sparsa_wait_for_work",
    ctypes.pythonapi.PyThread_acquire_lock,
    types.intc(types.intp, types.intc),
)
wake_worker = declare_external(
    "sparsa_wake_worker", ctypes.pythonapi.PyThread_release_lock, types.void(types.intp)
)


@intrinsic
def get_work_queue(typing: Any) -> Any:
    value_type = types.int64[::1]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        module, int64_type = builder.module, ir.IntType(64)
        data = module.globals.get("sparsa_work_queue") or ir.GlobalVariable(
            module, int64_type, "sparsa_work_queue"
        )
        array = context.make_array(value_type)(context, builder)
        context.populate_array(
            array,
            data=data,
            shape=[int64_type(QUEUE_SIZE)],
            strides=[int64_type(8)],
            itemsize=8,
            meminfo=None,
        )
        return array._getvalue()

    return value_type(), generate


@intrinsic
def call_chunk(typing: Any, function: Any, arguments: Any, chunk_index: Any) -> Any:
    """Call the function at the address `function`, and return nonzero if it failed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value_type = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 2)
        return builder.call(builder.inttoptr(values[0], value_type.as_pointer()), values[1:])

    return types.int64(types.int64, types.int64, types.int64), generate


@kernel
def parts_for(work: int, grain: int) -> int:
    """Choose the number of chunks of a parallel loop.

    Parameters
    ----------
    work : int
        The total amount of work, in any unit.
    grain : int
        The minimum amount of work in a chunk.

    Returns
    -------
    int
        The chunk count, from 1 to the thread limit that `engage` recorded.
    """
    thread_count, chunk_count = get_work_queue()[THREAD_COUNT], work // grain
    return 1 if chunk_count < 1 else chunk_count if chunk_count < thread_count else thread_count


@kernel
def run_chunks(function: int, arguments: int, chunk_count: int) -> None:
    """Call the function at the address `function` for each chunk, on the pool if it is free."""
    queue, error_status = get_work_queue(), 0
    if not 1 <= chunk_count <= MAX_THREADS:
        raise ValueError("chunk_count must come from parts_for")
    if chunk_count == 1 or atomic_exchange(queue, IS_LOCKED, 1):
        for chunk_index in range(chunk_count):
            error_status |= call_chunk(function, arguments, chunk_index)
    else:
        queue[FUNCTION], queue[ARGUMENTS], queue[CHUNK_COUNT] = function, arguments, chunk_count
        queue[FINISHED_COUNT] = queue[HAS_FAILED] = 0
        atomic_exchange(queue, PENDING_COUNT, chunk_count - 1)
        for worker in range(1, chunk_count):
            if atomic_load(queue, IS_SLEEPING + worker) and atomic_exchange(
                queue, IS_SLEEPING + worker, 0
            ):
                wake_worker(queue[WAKE_LOCK + worker])
        error_status = call_chunk(function, arguments, 0)
        poll_count = 0
        while atomic_load(queue, FINISHED_COUNT) < chunk_count - 1:
            poll_count += 1
            if not try_run_chunk() and poll_count > SPIN_COUNT:
                yield_thread()
        error_status |= queue[HAS_FAILED]
        atomic_exchange(queue, IS_LOCKED, 0)
    if error_status:  # Only an allocation can fail in a chunk.
        raise MemoryError


@kernel
def try_run_chunk() -> bool:
    """Run one pending chunk, and return whether there was one."""
    queue = get_work_queue()
    pending_count = (
        atomic_add(queue, PENDING_COUNT, -1) if atomic_load(queue, PENDING_COUNT) > 0 else 0
    )
    if pending_count > 0:
        if call_chunk(queue[FUNCTION], queue[ARGUMENTS], queue[CHUNK_COUNT] - pending_count):
            atomic_exchange(queue, HAS_FAILED, 1)
        atomic_add(queue, FINISHED_COUNT, 1)
    return pending_count > 0


def run_worker(worker: int) -> None:
    queue, idle_polls = get_work_queue(), 0
    while True:
        idle_polls = (
            0 if worker < atomic_load(queue, THREAD_COUNT) and try_run_chunk() else idle_polls + 1
        )
        if idle_polls > SPIN_COUNT + MAX_IDLE_YIELDS:
            atomic_exchange(queue, IS_SLEEPING + worker, 1)
            wait_for_work(queue[WAKE_LOCK + worker], 1)
            idle_polls = 0
        elif idle_polls > SPIN_COUNT:
            yield_thread()


def engage() -> None:
    """Record the caller's thread limit, and start workers until there are that many threads."""
    blas_limits = (library.num_threads for library in list_blas_libraries())
    thread_count = min(MAX_THREADS, *blas_limits, count_usable_cpus())
    if thread_count > 1 and not WORK_QUEUE[WAKE_LOCK + thread_count - 1]:
        with fork_lock:
            for worker in range(1, thread_count):
                if not WORK_QUEUE[WAKE_LOCK + worker]:
                    start_worker(worker)
    WORK_QUEUE[THREAD_COUNT] = thread_count


def start_worker(worker: int) -> None:
    """Start a native thread, which the interpreter neither tracks nor joins at exit."""
    entry = compile_worker().address
    WORK_QUEUE[WAKE_LOCK + worker] = lock = get_python_function(
        "PyThread_allocate_lock", ctypes.c_void_p
    )()
    get_python_function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
        lock, 1
    )
    get_python_function("PyThread_start_new_thread", ctypes.c_ulong, *[ctypes.c_void_p] * 2)(
        entry, worker
    )


@cache
def compile_worker() -> Any:
    # `numba.cfunc` compiles at once, before `kernel` could attach its cache.
    build_c_function = partial(CFunc, sig=((types.intp,), types.void), locals={}, options={})
    c_function: Any = kernel(run_worker, lambda **_: build_c_function)
    c_function.compile()
    return c_function


@cache
def list_blas_libraries() -> list[Any]:
    """Return the BLAS libraries, whose limits threadpoolctl and the usual variables set."""
    from threadpoolctl import ThreadpoolController

    with fork_lock:  # The search holds a lock of the dynamic loader.
        return ThreadpoolController().select(user_api="blas").lib_controllers


def count_usable_cpus() -> int:
    """Return the least of the CPU affinity, the container's CPU quota and `OMP_NUM_THREADS`."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    requested_count = int(setting) if setting.isdecimal() else MAX_THREADS
    return max(1, int(min(count or 1, read_cpu_quota(), requested_count)))


def reset_after_fork() -> None:
    WORK_QUEUE[IS_LOCKED:] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=reset_after_fork)
