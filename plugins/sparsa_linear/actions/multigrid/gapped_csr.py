"""CSR with gaps between rows, which threads can write in parallel without a symbolic pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparsa import kernel
from sparsa.threads import in_parts, parts_for, span
from sparsa_linear.kernels.csr import (
    INDEX,
    MIN_NONZEROS_PER_THREAD,
    FloatArray,
    IndexArray,
    signed,
    transpose_into,
    unsigned,
)

MAX_CAPACITY = 2**32 - 1


class GappedCsr(NamedTuple):
    """A sparse matrix whose row i is stored, unsorted, from starts[i] to ends[i]."""

    starts: IndexArray
    ends: IndexArray
    columns: IndexArray
    values: FloatArray


def allocate_gapped_csr(row_count: int, capacity: int, dtype: Any) -> GappedCsr:
    """Return an uninitialised matrix. Unwritten `capacity` occupies no physical memory."""
    starts, ends = np.empty((2, row_count), INDEX)
    return GappedCsr(starts, ends, np.empty(capacity, INDEX), np.empty(capacity, dtype))


def count_entries(A: GappedCsr) -> int:
    """Return the number of entries of `A`, excluding the gaps."""
    return int(A.ends.sum(dtype=np.int64) - A.starts.sum(dtype=np.int64))


def multiply_matrices(
    A: GappedCsr,
    B: GappedCsr,
    column_count: int,
    dtype: Any,
    estimated_entries: int,
    reserve: Callable[[int], object],
) -> GappedCsr:
    """Return AB, doubling `estimated_entries` until the product fits.

    `reserve` is called with each increased estimate before it is allocated.
    """
    chunk_count = parts_for(len(A.columns), MIN_NONZEROS_PER_THREAD // 4)
    while True:
        C = allocate_gapped_csr(
            len(A.starts),
            min(estimated_entries + chunk_count * (column_count + 1), MAX_CAPACITY),
            dtype,
        )
        if not multiply_into(chunk_count, A, B, column_count, C):
            return C
        reserve(estimated_entries := 2 * estimated_entries)


@kernel
def multiply_into(
    chunk_count: int, A: GappedCsr, B: GappedCsr, column_count: int, C: GappedCsr
) -> int:
    """Write AB to `C`, and return the number of chunks that exceeded their capacity."""
    return multiply_chunk(chunk_count, A, B, column_count, C)


@in_parts
def multiply_chunk(
    chunk_index: int, chunk_count: int, A: GappedCsr, B: GappedCsr, column_count: int, C: GappedCsr
) -> int:
    """Write this chunk's rows of AB to its range of `C` (Gustavson, 1978).

    Return 1 if that range is too small, and otherwise 0.
    """
    a_starts, a_ends, a_columns, a_values = A
    b_starts, b_ends, b_columns, b_values = B
    starts, ends, columns, values = C
    row, mark = np.zeros(column_count, values.dtype), np.zeros(column_count, INDEX)
    position, limit = span(chunk_index, chunk_count, len(columns))
    for i in range(*span(chunk_index, chunk_count, len(starts))):
        if signed(position) + column_count >= signed(limit):
            return 1
        starts[i], stamp = position, INDEX(i + unsigned(1))
        for k in range(a_starts[i], a_ends[i]):
            weight = values.dtype.type(a_values[k])
            for q in range(b_starts[a_columns[k]], b_ends[a_columns[k]]):
                j = columns[position] = b_columns[q]
                row[j] += weight * b_values[q]
                position += unsigned(mark[j] != stamp)
                mark[j] = stamp
        for q in range(unsigned(starts[i]), position):
            values[q], row[columns[q]] = row[columns[q]], 0
        ends[i] = position
    return 0


def build_adjoint(A: GappedCsr, column_count: int) -> GappedCsr:
    """Return Aᴴ, where `A` has `column_count` columns."""
    entry_count, indptr = count_entries(A), np.empty(column_count + 1, INDEX)
    columns, values = np.empty(entry_count, INDEX), np.empty(entry_count, A.values.dtype)
    order = np.arange(max(len(A.starts), column_count), dtype=INDEX)
    transpose_into(*A, order[: len(A.starts)], order[:column_count], indptr, columns, values)
    return GappedCsr(indptr[:-1], indptr[1:], columns, values.conj())


def convert_from_scipy(A: sp.csr_array, dtype: Any) -> GappedCsr:
    indptr = A.indptr.astype(INDEX)
    return GappedCsr(indptr[:-1], indptr[1:], A.indices.astype(INDEX), A.data.astype(dtype))


def convert_to_scipy(A: GappedCsr, column_count: int) -> sp.csr_array:
    """Return a copy of `A` without its gaps."""
    adjoint = build_adjoint(A, column_count)
    indptr = np.append(adjoint.starts, adjoint.ends[-1:]).view(np.int32)
    arrays = adjoint.values.conj(), adjoint.columns.view(np.int32), indptr
    return sp.csc_array(arrays, (len(A.starts), column_count)).tocsr()
