"""Validate the caller's hints about A. A wrong hint can cost time, but not accuracy."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators.validation import as_numeric_array

MAX_BLOCK_SIZE = 255
BLOCK_SIZE_BY_RIGID_MOTIONS = {3: 2, 6: 3}


class Hints(NamedTuple):
    definite: bool = False
    block: int | None = None
    """The number of consecutive unknowns of each node."""
    near_null: FloatArray | None = None
    """Columns that A maps to almost zero, such as rigid motions."""
    preconditioner: Callable[[FloatArray], FloatArray] | None = None


NO_HINTS = Hints()


def build_hints(
    n: int, dtype: np.dtype[Any], assume: Any, block_size: Any, near_null: Any, M: Any
) -> Hints:
    """Validate the hint arguments of `solve` for a matrix of order `n` and type `dtype`."""
    if assume is None and block_size is None and near_null is None and M is None:
        return NO_HINTS
    if block_size is not None and not (
        isinstance(block_size, int | np.integer) and 1 <= block_size <= MAX_BLOCK_SIZE
    ):
        raise ValueError(f"block_size is {block_size!r}, but must be 1 to {MAX_BLOCK_SIZE}.")
    if near_null is not None:
        near_null = np.asarray(as_numeric_array(near_null, "near_null"))
        if near_null.ndim not in (1, 2) or len(near_null) != n:
            raise ValueError(f"near_null has shape {near_null.shape} but A is {n} × {n}.")
        near_null = near_null.reshape(n, -1) if n else near_null
        near_null = (near_null if dtype.kind == "c" else near_null.real).astype(dtype)
        block_size = block_size or BLOCK_SIZE_BY_RIGID_MOTIONS.get(near_null.shape[-1])
    if M is not None and getattr(M, "shape", (n, n)) != (n, n):
        raise ValueError(f"M has shape {M.shape} but A is {n} × {n}.")
    if M is not None and not (callable(M) or hasattr(M, "shape")):
        raise ValueError(f"M must be an operator, a matrix or a function, not {type(M).__name__}.")
    return Hints(assume == "spd", block_size, near_null, M if M is None else as_function(M, dtype))


def as_function(linear_map: Any, dtype: np.dtype[Any]) -> Callable[[FloatArray], FloatArray]:
    """Wrap `linear_map` as a function of vectors of `dtype`.

    The argument and the result are copied, since an operator may overwrite or reuse them.
    """
    call = getattr(linear_map, "matvec", linear_map if callable(linear_map) else None)
    call = call or (lambda x: operator.matmul(linear_map, x))
    splits_complex_input = (
        dtype.kind == "c" and np.dtype(getattr(linear_map, "dtype", None) or dtype).kind != "c"
    )

    def apply(x: FloatArray) -> FloatArray:
        y = np.array(call(x.real.copy() if splits_complex_input else x.copy()))
        y = y + 1j * np.asarray(call(x.imag.copy())) if splits_complex_input else y
        return y.astype(dtype, casting="same_kind", copy=False).reshape(len(x))

    return apply
