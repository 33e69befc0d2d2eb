"""The columns of b or x0, each made dense and normalised only while it is in use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsa import kernel
from sparsa_linear.core.protocols import RightHandSide
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.kernels.vectors import norm
from sparsa_linear.operators.validation import (
    MAX_SAFE_MAGNITUDE,
    MIN_SAFE_MAGNITUDE,
    as_contiguous,
    choose_balancing_exponent,
    scale_by_power_of_two,
)

SAMPLE_COUNT = 24
MAX_RESIDENT_COLUMNS = 4
"""With more columns than this, a solve holds the vectors of only one at a time."""


class LazyColumns(Sequence[RightHandSide]):
    """The columns at `indices` of a dense or CSC matrix."""

    def __init__(self, matrix: Any, indices: Sequence[int], dtype: np.dtype[Any]) -> None:
        self.matrix, self.indices, self.dtype = matrix, indices, dtype

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        return normalise_column(get_column(self.matrix, self.indices[position], self.dtype))


def split_columns(
    b: Any, n: int, dtype: np.dtype[Any]
) -> tuple[Sequence[int], Sequence[RightHandSide]]:
    """Validate `b`, and return the indices of its nonzero columns and those columns."""
    if b.ndim not in (1, 2):
        raise ValueError(f"b has shape {b.shape}, but must be a vector or a matrix.")
    if b.shape[0] != n:
        raise ValueError(f"b has {b.shape[0]} rows but A is {n} × {n}.")
    if b.ndim == 1:
        vector = as_contiguous(b if type(b) is np.ndarray else b.toarray(), dtype)
        column = normalise_column(vector)
        return ((0,), (column,)) if column.norm else ((), ())
    matrix = prepare_matrix(b, dtype, "b")
    counts = np.diff(matrix.indptr) if sp.issparse(matrix) else matrix.any(axis=0)
    indices = np.flatnonzero(counts).tolist()
    columns = LazyColumns(matrix, indices, dtype)
    return indices, list(columns) if len(indices) <= MAX_RESIDENT_COLUMNS else columns


def prepare_matrix(values: Any, dtype: np.dtype[Any], name: str) -> Any:
    """Validate `values`, and return it as a dense matrix or as CSC with no stored zero."""
    if sp.issparse(values):
        # The type comes first, so that repeated entries add up as numbers.
        values = sp.csc_array(values.astype(dtype).reshape(values.shape[0], -1))
        values.sum_duplicates()
        values.eliminate_zeros()
    check_finite(values, name)
    return values if values.ndim == 2 else values[:, None]


def check_finite(values: Any, name: str) -> None:
    """Raise ValueError with the index of an entry that is not finite in double precision."""
    entries = values.data if sp.issparse(values) else values
    # A finite sum rules that out without an array of flags.
    with np.errstate(all="ignore"):
        if np.isfinite(complex(entries.sum())):
            return
        is_finite = np.isfinite(entries.astype(complex if entries.dtype.kind == "c" else float))
    if not is_finite.all():
        offset = int(is_finite.argmin())
        index: Any = np.unravel_index(offset, entries.shape)
        if sp.issparse(values):
            index = values.indices[offset], np.searchsorted(values.indptr, offset, "right") - 1
        location = f"{name}[{', '.join(map(str, index))}]"
        raise ValueError(f"{location} is {entries.flat[offset]}. Every entry must be finite.")


def get_column(matrix: Any, index: int, dtype: np.dtype[Any]) -> FloatArray:
    """Return column `index` of a dense or CSC matrix as a contiguous vector."""
    if type(matrix) is np.ndarray:
        return as_contiguous(matrix[:, index], dtype)
    vector, entries = np.zeros(matrix.shape[0], dtype), slice(*matrix.indptr[index : index + 2])
    vector[matrix.indices[entries]] = matrix.data[entries]
    return vector


@kernel
def is_mostly_zero(vector: FloatArray) -> bool:
    """Return whether at most one of `SAMPLE_COUNT` scattered entries of `vector` is nonzero."""
    nonzero_count = 0
    for sample in range(SAMPLE_COUNT):
        nonzero_count += vector[int((0.618034 * sample) % 1 * len(vector))] != 0
    return nonzero_count <= 1


def normalise_column(vector: FloatArray) -> RightHandSide:
    """Scale `vector` by a power of two if products with it could overflow or underflow."""
    size = norm(vector)
    if not size or MIN_SAFE_MAGNITUDE < size < MAX_SAFE_MAGNITUDE:
        return RightHandSide(vector, size, 0)
    check_finite(vector, "b")
    exponent = choose_balancing_exponent(vector)
    vector = scale_by_power_of_two(vector, -exponent)
    return RightHandSide(vector, norm(vector), exponent)
