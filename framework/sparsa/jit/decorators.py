"""The decorators that compile kernels with common options."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numba

from sparsa.jit.cache_key import compute_digest
from sparsa.jit.kernel_cache import KernelCache

# Full fastmath would assume that NaN and infinity never occur, and so break the checks for them.
COMPILER_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel[F: Callable[..., Any]](function: F, compiler: Callable[..., Any] = numba.njit) -> F:
    """Compile a function with Numba on first use, so that it releases the GIL.

    The machine code is cached on disk if a directory is writable.

    Parameters
    ----------
    function : F
        The function to compile.
    compiler : Callable[..., Any]
        The Numba decorator to apply.

    Returns
    -------
    F
        The compiled function.
    """
    # Numba checks only the kernel's own file, and would keep a stale callee even across an upgrade.
    # It names the cached file after the function, so a new name is a new file.
    function.__qualname__ += "_" + compute_digest(function.__module__, __name__)
    compiled = compiler(**COMPILER_OPTIONS)(function)
    with suppress(RuntimeError):  # No cache directory is writable.
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def subkernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call, and that allocates no array.

    Parameters
    ----------
    function : F
        The function to compile.

    Returns
    -------
    F
        The compiled function. It is inlined, and does not count references to its arguments.
    """
    return kernel(
        function, partial(numba.njit, no_cpython_wrapper=True, _nrt=False, forceinline=True)
    )
