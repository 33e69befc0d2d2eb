"""Keep CHOLMOD's warnings off standard output. scikit-sparse has no setting for that."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import sksparse.cholmod

# Except on Windows, a lookup also searches the libraries that the extension module links to.
LIBRARY = ctypes.CDLL(sksparse.cholmod.__file__)
HAS_PRINTF_HOOK = hasattr(LIBRARY, "SuiteSparse_config_printf_func_set")
if HAS_PRINTF_HOOK:
    LIBRARY.SuiteSparse_config_printf_func_get.restype = ctypes.c_void_p
    # Read once, so that concurrent calls cannot restore each other's null pointer.
    ORIGINAL_PRINTF = LIBRARY.SuiteSparse_config_printf_func_get()


@contextmanager
def disable_printing() -> Iterator[None]:
    """Set SuiteSparse's process-wide `printf` pointer to null within the context."""
    if not HAS_PRINTF_HOOK:
        yield
        return
    LIBRARY.SuiteSparse_config_printf_func_set(None)
    try:
        yield
    finally:
        LIBRARY.SuiteSparse_config_printf_func_set(ctypes.c_void_p(ORIGINAL_PRINTF))
