"""Validate the caller's input, and convert it to the canonical form that kernels take."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsa import kernel
from sparsa_linear.kernels.csr import INDEX, Csr, FloatArray, IndexArray, transpose, unsigned

REAL, COMPLEX = np.dtype(np.float64), np.dtype(np.complex128)
INDEX_DTYPE = np.dtype(INDEX)
MAX_ENTRY_COUNT = 2**31 - 1
# Between these magnitudes, the products in an iteration neither overflow nor underflow.
MIN_SAFE_MAGNITUDE, MAX_SAFE_MAGNITUDE = 1e-40, 1e40


def is_operator(A: Any) -> bool:
    return hasattr(A, "matvec") and hasattr(A, "shape") and getattr(A, "dtype", None) is not None


def as_numeric_array(value: Any, name: str) -> Any:
    """Return the argument `name` as a numeric array, unless it is sparse or an operator."""
    if not (
        type(value) is np.ndarray or sp.issparse(value) or (name == "A" and is_operator(value))
    ):
        if np.ma.is_masked(value):
            raise ValueError(f"{name} has masked entries. Fill them first.")
        type_name, value = type(value).__name__, np.asarray(value)
        if value.dtype == object:
            raise ValueError(
                f"{name} must be a sparse matrix or an array of numbers, not {type_name}."
            )
    if value.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers, not {value.dtype}.")
    return value


def get_working_dtype(*arrays: Any) -> np.dtype[Any]:
    """Return complex128 if any of `arrays` is complex, or else float64."""
    for array in arrays:
        if array.dtype.kind == "c":
            return COMPLEX
    return REAL


def as_contiguous(array: FloatArray, dtype: Any) -> FloatArray:
    """Return `array` as a writable, C-contiguous array of `dtype`, copied only if necessary."""
    return (
        array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")
    )


def _as_indices(indices: FloatArray) -> FloatArray:
    """Return `indices` as the kernels' index type. Invalid values stay out of range."""
    if indices.itemsize == 4 and indices.flags.carray:
        return indices.view(INDEX_DTYPE)
    return np.clip(indices, -1, MAX_ENTRY_COUNT).astype(INDEX)


def check_square(A: Any) -> int:
    """Return the order of `A`, or raise `ValueError` if it is not square or is too large."""
    shape = A.shape
    if len(shape) != 2 or shape[0] != shape[1]:
        description = (
            " × ".join(map(str, shape)) if len(shape) == 2 else f"{len(shape)}-dimensional"
        )
        raise ValueError(f"A must be a square matrix, but it is {description}.")
    if shape[0] > MAX_ENTRY_COUNT:
        raise ValueError(f"A has {shape[0]:,} rows. The limit is {MAX_ENTRY_COUNT:,}.")
    return shape[0]


def normalise_matrix(A: Any, dtype: np.dtype[Any]) -> tuple[Csr, int]:
    """Return the canonical CSR of `A` / 2**exponent, and the exponent. `A` is not changed."""
    sparse_format = getattr(A, "format", None)
    if sparse_format not in ("csr", "csc"):
        if is_operator(A):
            raise ValueError("A is an operator, but this needs its entries. `solve` takes one.")
        # Convert the type first: repeated entries must add up as numbers, not as booleans.
        A = sp.csr_array(A if A.dtype == dtype else A.astype(dtype))
    indptr, indices, data = A.indptr, A.indices, A.data
    if len(data) != (entry_count := int(indptr[-1])):
        indices, data = indices[:entry_count], data[:entry_count]
    if entry_count > MAX_ENTRY_COUNT:
        raise ValueError(f"A has {entry_count:,} entries. The limit is {MAX_ENTRY_COUNT:,}.")
    csr = Csr(_as_indices(indptr), _as_indices(indices), as_contiguous(data, dtype))
    is_valid, is_sorted, zero_count, magnitude_sum = validate_csr(*csr, A.shape[0])
    if not is_valid:
        raise ValueError(
            f"A is damaged: indptr or indices is out of range for its shape {A.shape}."
        )
    if not is_sorted:
        copy = type(A)((csr.data, indices, indptr), A.shape, copy=True)
        copy.sum_duplicates()
        return normalise_matrix(copy, dtype)
    if zero_count:
        entry_count -= zero_count
        arrays = (
            np.empty_like(csr.indptr),
            np.empty(entry_count + 1, INDEX),
            np.empty(entry_count + 1, dtype),
        )
        copy_nonzero_entries(*csr, *arrays)
        csr = Csr(arrays[0], arrays[1][:-1], arrays[2][:-1])
    if sparse_format == "csc":
        csr = transpose(csr)
    if MIN_SAFE_MAGNITUDE < magnitude_sum < MAX_SAFE_MAGNITUDE or not entry_count:
        return csr, 0
    if not (is_finite := np.isfinite(csr.data)).all():
        index = int(is_finite.argmin())
        row = np.searchsorted(csr.indptr, index, "right") - 1
        raise ValueError(
            f"A[{row}, {csr.indices[index]}] is {csr.data[index]}. Every entry must be finite."
        )
    exponent = choose_balancing_exponent(csr.data)
    return csr._replace(data=scale_by_power_of_two(csr.data, -exponent)), exponent


def choose_balancing_exponent(values: FloatArray) -> int:
    """Return the exponent that scales the largest of `values` towards 1 without underflow."""
    magnitudes = np.abs(values.view(REAL))
    max_exponent, min_exponent = (
        math.frexp(magnitudes.max())[1],
        math.frexp(magnitudes[magnitudes > 0].min())[1],
    )
    return min(max_exponent, max(min_exponent + 1000, 0))


def scale_by_power_of_two(values: FloatArray, exponent: int) -> FloatArray:
    """Return `values` * 2**`exponent`."""
    if not exponent:
        return values
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(values.view(REAL), exponent).view(values.dtype)


@kernel
def validate_csr(
    indptr: IndexArray, indices: IndexArray, data: FloatArray, n: int
) -> tuple[bool, bool, int, float]:
    """Return whether the indices are in range and increase in each row, the zeros, and Σ|data|."""
    if len(indptr) != n + 1 or indptr[0] != 0 or not indptr[n] == len(indices) == len(data):
        return False, False, 0, 0.0
    out_of_range_count, zero_count, descent_count, magnitude_sum = 0, 0, 0, 0.0
    for k in range(len(data)):
        out_of_range_count += 1 if indices[k] >= n else 0
        zero_count += 1 if data[k] == 0 else 0
        magnitude_sum += abs(data[k].real) + abs(data[k].imag)
    for k in range(len(data) - 1):
        descent_count += 1 if indices[k + 1] <= indices[k] else 0
    for i in range(n):
        start, end = indptr[i], indptr[i + 1]
        if start > end or end > len(data):
            return False, False, 0, 0.0
        # The column index may decrease at the start of a row.
        if 0 < start < end:
            descent_count -= 1 if indices[start] <= indices[start - 1] else 0
    return out_of_range_count == 0, descent_count == 0, zero_count, magnitude_sum


@kernel
def copy_nonzero_entries(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    new_indptr: IndexArray,
    new_indices: IndexArray,
    new_data: FloatArray,
) -> None:
    """Fill the `new_*` arrays, which need one spare entry, without the stored zeros."""
    count, new_indptr[0] = unsigned(0), 0
    for i in range(len(indptr) - 1):
        for k in range(indptr[i], indptr[i + 1]):
            new_indices[count], new_data[count] = indices[k], data[k]
            count += unsigned(data[k] != 0)
        new_indptr[i + 1] = count
