"""The compressed sparse row format that kernels take, and its basic operations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsa import kernel, subkernel
from sparsa.threads import in_parts, parts_for, span

FloatArray = NDArray[Any]
"""float64 or complex128, contiguous."""
IndexArray = NDArray[Any]
"""uint32, because Numba omits the negative-index check for unsigned indices."""
Scalar = Any

INDEX: Any = np.uint32
# Casts for kernels. Numba types a variable as a float if it is assigned both signednesses.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
ONE: Any = np.uint64(1)

SINGLE_PRECISION_TYPES = {"f": np.float32, "c": np.complex64}

MIN_NONZEROS_PER_THREAD = 12_000
"""With fewer entries, a thread costs more than it saves."""


class Csr(NamedTuple):
    """A matrix in compressed sparse row format.

    Numba takes a microsecond to type this tuple, so the most frequently called kernels take the
    three arrays separately.
    """

    indptr: IndexArray
    indices: IndexArray
    data: FloatArray


@subkernel
def get_row_range(chunk_index: int, chunk_count: int, indptr: IndexArray) -> tuple[int, int]:
    """Return the row range of chunk `chunk_index`, such that all chunks have similar work."""
    return find_first_row(chunk_index, chunk_count, indptr), find_first_row(
        chunk_index + 1, chunk_count, indptr
    )


@subkernel
def find_first_row(chunk_index: int, chunk_count: int, indptr: IndexArray) -> int:
    """Return the first row of chunk `chunk_index`, counting a row as its entries plus three."""
    n = len(indptr) - 1
    low, high = (n, n) if chunk_index == chunk_count else (0, n if chunk_index else 0)
    target_work = (signed(indptr[n]) + 3 * n) * chunk_index // chunk_count
    while low < high:
        middle = (low + high) // 2
        low, high = (
            (middle + 1, high) if indptr[middle] + 3 * middle < target_work else (low, middle)
        )
    return unsigned(low)


@subkernel
def get_entry(indptr: IndexArray, indices: IndexArray, data: FloatArray, i: int, j: int) -> Scalar:
    """Return entry (`i`, `j`) by binary search in its sorted row, or zero if it is not stored."""
    low, high = signed(indptr[i]), signed(indptr[i + 1])
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indices[middle] < j else (low, middle)
    return data[low] if low < indptr[i + 1] and indices[low] == j else data.dtype.type(0)


@in_parts
def multiply_rows(
    chunk_index: int, chunk_count: int, A: Csr, x: FloatArray, y: FloatArray, with_dot: bool
) -> Scalar:
    """Compute this chunk's rows of y = Ax, and return its terms of xᴴy if `with_dot`."""
    indptr, indices, data = A
    product = x.dtype.type(0)
    for i in range(*get_row_range(chunk_index, chunk_count, indptr)):
        total = x.dtype.type(0)
        for k in range(indptr[i], indptr[i + unsigned(1)]):
            total += data[k] * x[indices[k]]
        y[i] = total
        if with_dot:
            product += x[i].conjugate() * total
    return product


@kernel
def multiply(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    x: FloatArray,
    y: FloatArray,
    with_dot: bool,
) -> Scalar:
    """Overwrite `y` with Ax. Return xᴴy if `with_dot`, which needs a square A, and otherwise 0."""
    return multiply_rows(
        parts_for(len(data), MIN_NONZEROS_PER_THREAD), Csr(indptr, indices, data), x, y, with_dot
    )


@kernel
def multiply_adjoint(A: Csr, x: FloatArray, y: FloatArray) -> None:
    """Overwrite y with Aᴴx."""
    indptr, indices, data = A
    for i in range(len(y)):
        y[i] = 0
    for i in range(len(x)):
        for k in range(indptr[i], indptr[i + 1]):
            y[indices[k]] += data[k].conjugate() * x[i]


@in_parts
def scatter_rows_by_column(
    chunk_index: int,
    chunk_count: int,
    A: Any,
    rows: IndexArray,
    cursors: IndexArray,
    B: Csr,
    is_counting_pass: bool,
) -> None:
    """Run one pass of a counting sort by column over this chunk of `rows`.

    The counting pass counts each column's entries in `cursors[chunk_index]`. The other pass copies
    the entries to the positions in `B` that the cursors hold.
    """
    (starts, ends, indices, data), (_, new_indices, new_data), cursor = A, B, cursors[chunk_index]
    for i in range(*span(chunk_index, chunk_count, len(rows))):
        if is_counting_pass:
            for k in range(starts[rows[i]], ends[rows[i]]):
                cursor[indices[k]] += 1
            continue
        for k in range(starts[rows[i]], ends[rows[i]]):
            position = cursor[indices[k]]
            new_indices[position], new_data[position] = i, data[k]
            cursor[indices[k]] = position + 1


@kernel
def transpose_into(
    starts: IndexArray,
    ends: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    rows: IndexArray,
    columns: IndexArray,
    new_indptr: IndexArray,
    new_indices: IndexArray,
    new_data: FloatArray,
) -> None:
    """Write A[rows][:, columns]ᵀ to the `new_*` arrays. Row i of A is starts[i]:ends[i]."""
    A, B = (starts, ends, indices, data), Csr(new_indptr, new_indices, new_data)
    chunk_count = parts_for(len(new_data), 2 * MIN_NONZEROS_PER_THREAD)
    cursors, entry_count = np.zeros((chunk_count, len(columns)), INDEX), 0
    scatter_rows_by_column(chunk_count, A, rows, cursors, B, True)
    for j in range(len(columns)):
        B.indptr[j] = entry_count
        for chunk_index in range(chunk_count):
            cursors[chunk_index, columns[j]], entry_count = (
                entry_count,
                entry_count + cursors[chunk_index, columns[j]],
            )
    B.indptr[len(columns)] = entry_count
    scatter_rows_by_column(chunk_count, A, rows, cursors, B, False)


def permute_and_transpose(A: Csr, rows: IndexArray, columns: IndexArray) -> Csr:
    """Return A[rows][:, columns]ᵀ with sorted rows. `rows` and `columns` are permutations."""
    # NumPy allocates with huge pages, and Numba does not.
    indptr, indices, data = A
    B = np.empty(len(indptr), INDEX), np.empty(len(data), INDEX), np.empty(len(data), data.dtype)
    transpose_into(indptr, indptr[1:], indices, data, rows, columns, *B)
    return Csr(*B)


def transpose(A: Csr) -> Csr:
    """Return Aᵀ with sorted rows, for a square `A`."""
    order = np.arange(len(A.indptr) - 1, dtype=INDEX)
    return permute_and_transpose(A, order, order)


def merge_patterns(A: Csr, B: Csr) -> tuple[Csr, FloatArray]:
    """Return `A` on the union of the two sorted patterns, and the values of `B` on that union."""
    capacity = len(A.indices) + len(B.indices)
    indptr, indices = np.empty(len(A.indptr), INDEX), np.empty(capacity, INDEX)
    a_values, b_values = np.empty(capacity, A.data.dtype), np.empty(capacity, A.data.dtype)
    count = merge_rows(A, B, indptr, indices, a_values, b_values)
    return Csr(indptr, indices[:count], a_values[:count]), b_values[:count]


@kernel
def merge_rows(
    A: Csr,
    B: Csr,
    indptr: IndexArray,
    indices: IndexArray,
    a_values: FloatArray,
    b_values: FloatArray,
) -> int:
    """Fill the output arrays of `merge_patterns`, and return the number of entries."""
    n, count, indptr[0] = len(indptr) - 1, 0, 0
    for i in range(n):
        p, q = signed(A.indptr[i]), signed(B.indptr[i])
        while p < A.indptr[i + 1] or q < B.indptr[i + 1]:
            a_column = A.indices[p] if p < A.indptr[i + 1] else n
            b_column = B.indices[q] if q < B.indptr[i + 1] else n
            indices[count] = a_column if a_column < b_column else b_column
            a_values[count] = A.data[p] if a_column <= b_column else 0
            b_values[count] = B.data[q] if b_column <= a_column else 0
            p += a_column <= b_column
            q += b_column <= a_column
            count += 1
        indptr[i + 1] = count
    return count


@kernel
def scale_csr(A: Csr, rows: FloatArray, columns: FloatArray) -> Csr:
    """Return diag(rows) A diag(columns)."""
    indptr, indices, data = A
    result = np.empty(len(data), data.dtype)
    for i in range(len(rows)):
        for k in range(indptr[i], indptr[i + 1]):
            result[k] = data[k] * rows[i] * columns[indices[k]]
    return Csr(indptr, indices, result)


@kernel
def get_diagonal(A: Csr) -> FloatArray:
    """Return the diagonal of `A`, with zero where no entry is stored."""
    indptr, indices, data = A
    diagonal = np.zeros(len(indptr) - 1, data.dtype)
    for i in range(len(diagonal)):
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] == i:
                diagonal[i] = data[k]
    return diagonal


@kernel
def grow_array(array: FloatArray, extra_capacity: int) -> FloatArray:
    """Return a copy of `array` followed by `extra_capacity` uninitialised elements."""
    grown = np.empty(extra_capacity + len(array), array.dtype)
    for k in range(len(array)):
        grown[k] = array[k]
    return grown
