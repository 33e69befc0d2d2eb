"""SuperLU factors that any thread may release.

SciPy records SuperLU's allocations in a registry in the thread's state dictionary, and frees only
the pointers that it finds there (scipy/sparse/linalg/_dsolve/_superlu_utils.c). So the factors keep
the registry that recorded them, and install it in the releasing thread while they are freed.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from sparsa_linear.kernels.csr import INDEX, FloatArray, IndexArray

REGISTRY_KEY = "scipy.sparse.linalg._dsolve._superlu.__global_object"

# The reference is borrowed, and ctypes would release a `py_object` result.
_get_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))
# SciPy never frees a registry, so short-lived threads reuse these. A registry also holds the jump
# buffer for errors, so it serves one factorisation at a time.
_idle_registries: list[object] = []


def swap_registry(registry: object) -> object:
    """Install `registry` in this thread, and return the previous one. Either may be None."""
    state = ctypes.cast(_get_thread_state(), ctypes.py_object).value
    previous = state.pop(REGISTRY_KEY, None)
    if registry is not None:
        state[REGISTRY_KEY] = registry
    return previous


class SuperLUFactors:
    """Owns the only reference to the `SuperLU` object that `factorise()` returns."""

    _factors: Any = None

    def __init__(self, factorise: Callable[[], Any]) -> None:
        try:
            registry = _idle_registries.pop()
        except IndexError:
            registry = None
        previous = swap_registry(registry)
        try:
            self._factors = factorise()
        finally:
            self._registry = swap_registry(previous)
            _idle_registries.append(self._registry)
        self.nnz: int = self._factors.nnz

    def solve(self, b: FloatArray, trans: str = "N") -> FloatArray:
        return self._factors.solve(b, trans)

    def copy_column_ranks(self) -> IndexArray:
        """Return `perm_c`, whose original is a view that would keep the factors alive."""
        return self._factors.perm_c.astype(INDEX)

    def __del__(self) -> None:
        if self._factors is not None:
            previous = swap_registry(self._registry)
            try:
                self._factors = None
            finally:
                swap_registry(previous)
