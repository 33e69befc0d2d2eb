"""Build sparse arrays from unvalidated indices and values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsa_linear.files.sizes import check_shape

Arrays = dict[str, Any]
Shape = tuple[int, int]
# For each symmetry, the function that maps A[i, j] to A[j, i].
SYMMETRY_MAPS = {"symmetric": np.positive, "skew-symmetric": np.negative, "hermitian": np.conjugate}


def is_integral(array: Any) -> bool:
    """Return whether every element of `array` is a finite integer."""
    return bool(((array == np.floor(array.real)) & np.isfinite(array)).all())


def is_index_array(array: Any) -> bool:
    """Return whether every element of `array` is a non-negative integer."""
    return is_integral(array) and bool((array.real >= 0).all())


def combine_value_columns(columns: Any) -> Any:
    """Return the vector of a single column, or of a real and an imaginary one in `columns`."""
    if columns.shape[1] == 1:
        return np.ascontiguousarray(columns[:, 0])
    return np.ascontiguousarray(columns).view(complex)[:, 0]


def build_coo(rows: Any, columns: Any, values: Any, shape: Shape, base: int) -> sp.coo_array:
    """Return the matrix of `values` at `rows` and `columns`, whose indices start at `base`."""
    check_shape(shape, len(values))
    for indices, count, axis in (rows, shape[0], "row"), (columns, shape[1], "column"):
        is_valid = (indices >= base) & (indices < count + base) & (indices == np.floor(indices))
        if not is_valid.all():
            k = is_valid.argmin()
            raise ValueError(
                f"entry {k + 1:,} is in {axis} {indices[k]:.15g}, "
                f"but {axis}s are numbered from {base} to {count + base - 1}"
            )
    coordinates = (rows - base).astype(np.int32), (columns - base).astype(np.int32)
    return sp.coo_array((values, coordinates), shape)


def build_csc(indptr: Any, indices: Any, values: Any, shape: Shape) -> sp.csc_array:
    """Return the CSC matrix of the zero-based `indptr` and `indices`, after validating both."""
    check_shape(shape, len(values))
    if (
        len(indptr) != shape[1] + 1
        or indptr[0] != 0
        or (indptr[1:] < indptr[:-1]).any()
        or not indptr[-1] == len(indices) == len(values)
    ):
        raise ValueError(
            f"its pointers do not increase from the first to the last of {len(indices):,} entries"
        )
    if len(indices) and not 0 <= indices.min() <= indices.max() < shape[0]:
        k = ((indices < 0) | (indices >= shape[0])).argmax()
        raise ValueError(f"the index of entry {k + 1:,} is out of range")
    return sp.csc_array((values, indices.astype(np.int32), indptr.astype(np.int32)), shape)


def find_transposed_pair(A: sp.coo_array) -> tuple[int, int] | None:
    """Return an off-diagonal (i, j) such that the square `A` stores (j, i) too, or None."""
    if not ((A.row < A.col).any() and (A.row > A.col).any()):
        return None
    n = np.int64(A.shape[0])
    is_paired = np.isin(A.row * n + A.col, A.col * n + A.row) & (A.row != A.col)
    k = is_paired.argmax()
    return (int(A.row[k]), int(A.col[k])) if is_paired[k] else None


def expand_symmetry(A: sp.coo_array, symmetry: str) -> sp.coo_array:
    """Return the full matrix of `A`, which stores one entry of each pair under `symmetry`."""
    if symmetry == "general":
        return A
    if A.shape[0] != A.shape[1]:
        raise ValueError(f"it is declared {symmetry}, but is {A.shape[0]} × {A.shape[1]}")
    is_off_diagonal = A.row != A.col
    if symmetry == "skew-symmetric" and A.data[~is_off_diagonal].any():
        raise ValueError("it is declared skew-symmetric, but its diagonal is not zero")
    if pair := find_transposed_pair(A):
        i, j = pair[0] + 1, pair[1] + 1
        raise ValueError(
            f"it is declared {symmetry}, but lists both ({i}, {j}) and ({j}, {i}). "
            "Declare it general, or keep one triangle"
        )
    values = np.concatenate((A.data, SYMMETRY_MAPS[symmetry](A.data[is_off_diagonal])))
    rows = np.concatenate((A.row, A.col[is_off_diagonal]))
    columns = np.concatenate((A.col, A.row[is_off_diagonal]))
    return sp.coo_array((values, (rows, columns)), A.shape)


def name_by_position(matrices: Sequence[Any], vectors: Sequence[Any]) -> Arrays:
    """Return `matrices` named A, A2, A3 and so on, and `vectors` named b, b2, b3 and so on."""
    return {
        f"{prefix}{k if k > 1 else ''}": array
        for prefix, arrays in (("A", matrices), ("b", vectors))
        for k, array in enumerate(arrays, 1)
    }
