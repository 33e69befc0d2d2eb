"""Atomic counters and flags in int64 arrays, for synchronisation within kernels."""

import ctypes
import sys
from typing import Any

from llvmlite import binding
from numba import types
from numba.extending import intrinsic

from sparsa.jit.decorators import subkernel

SPIN_COUNT = 300
"""The number of polls before a waiting thread starts to yield the CPU."""


def declare_external(name: str, function: Any, signature: Any) -> Any:
    """Declare a C function for kernels, by name because a cached kernel cannot hold an address."""
    binding.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return types.ExternalFunction(name, signature)


if sys.platform == "win32":
    yield_thread = declare_external(
        "sparsa_yield_thread", ctypes.windll.kernel32.SwitchToThread, types.intc()
    )
else:
    yield_thread = declare_external(
        "sparsa_yield_thread", ctypes.CDLL(None).sched_yield, types.intc()
    )


def get_element_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def atomic_load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(
            get_element_pointer(context, builder, signature, values), "acquire", 8
        )

    return types.int64(array, types.int64), generate


def make_atomic_operation(operation: str) -> Any:
    """Return an intrinsic that applies `operation` to array[index] and returns the old value."""

    def modify(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = get_element_pointer(context, builder, signature, values)
            return builder.atomic_rmw(operation, pointer, values[2], "acq_rel")

        return types.int64(array, types.int64, types.int64), generate

    return intrinsic(modify)


atomic_add, atomic_exchange = make_atomic_operation("add"), make_atomic_operation("xchg")


@subkernel
def fetch_and_increment(counter: Any) -> int:
    """Increment a shared counter atomically.

    Parameters
    ----------
    counter : Any
        An int64 array whose first element is the counter.

    Returns
    -------
    int
        The value before the increment.
    """
    return atomic_add(counter, 0, 1)


@subkernel
def set_flag(flags: Any, index: int) -> None:
    """Set a flag, and make all earlier writes visible to the threads that wait for it.

    Parameters
    ----------
    flags : Any
        An int64 array.
    index : int
        The index of the flag.
    """
    atomic_exchange(flags, index, 1)


@subkernel
def is_flag_set(flags: Any, index: int) -> bool:
    """Read a flag atomically, so that the compiler cannot hoist the load out of a loop.

    Parameters
    ----------
    flags : Any
        An int64 array.
    index : int
        The index of the flag.

    Returns
    -------
    bool
        Whether the flag is set.
    """
    return atomic_load(flags, index) != 0


@subkernel
def wait_for_flag(flags: Any, index: int) -> None:
    """Spin until a flag is set.

    Wait only for work that was started earlier, because the chunks may run sequentially.

    Parameters
    ----------
    flags : Any
        An int64 array.
    index : int
        The index of the flag.
    """
    poll_count = 0
    while not atomic_load(flags, index):
        poll_count += 1
        if poll_count > SPIN_COUNT:
            yield_thread()
