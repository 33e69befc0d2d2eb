"""Threshold ILU with column pivoting, within a memory budget: ILUTP_Mem (Chen, 2004).

Row by row, entries below `droptol` times the row's mean magnitude are dropped, and the largest of
the rest are kept. The factors share a budget of `lfil` × nnz(A) entries off the diagonal. A row may
use the remaining budget divided by the number of remaining rows, and L at most half of that.
With `lfil` = 0 only the diagonal is kept.

The pivot is swapped for the row's largest entry in U when it is less than `pivtol` times that.
"""

import numpy as np

from sparsa import Failure, kernel, subkernel
from sparsa_linear.actions.preconditioners.factors import (
    BreakdownFailure,
    build_ldu_preconditioner,
    factorise_with_shift,
)
from sparsa_linear.core.limits import OPERATIONS_PER_TIME_CHECK
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import INDEX, Csr, FloatArray, IndexArray, signed, unsigned
from sparsa_linear.kernels.heap import pop_heap, push_heap
from sparsa_linear.kernels.permutation import gather, scatter
from sparsa_linear.kernels.vectors import fast_abs
from sparsa_linear.operators.csr_matrix import Matrix


def build_ilutp(A: Matrix, lfil: float, droptol: float, pivtol: float) -> Preconditioner:
    """Return ILUTP_Mem of `A` as published, in which a breakdown fails the route."""
    return factorise_ilutp(A, A.csr, lfil, droptol, pivtol)


def build_ilut(A: Matrix, lfil: float, droptol: float, pivtol: float = 0.0) -> Preconditioner:
    """Return ILUTP_Mem of `A`, with a diagonal shift after a breakdown."""
    return factorise_with_shift(A, lambda csr: factorise_ilutp(A, csr, lfil, droptol, pivtol))


def factorise_ilutp(
    A: Matrix, csr: Csr, lfil: float, droptol: float, pivtol: float
) -> Preconditioner:
    """Factorise `csr`, which is `A` or a shifted copy. Raise `BreakdownFailure` at a bad pivot."""
    if not (lfil >= 0 and droptol >= 0 and 0 <= pivtol <= 1):
        raise Failure(
            "lfil and droptol must be at least 0, and pivtol between 0 and 1, "
            f"but lfil={lfil}, droptol={droptol} and pivtol={pivtol}"
        )
    capacity = int(min(lfil * A.nnz, A.n * A.n, 2**31 - 1 - A.n)) + A.n
    A.limits.reserve(2 * capacity * (A.dtype.itemsize + 4))
    rows = Csr(np.zeros(A.n + 1, INDEX), np.empty(capacity, INDEX), np.empty(capacity, A.dtype))
    order, rank, pivot_positions = (np.arange(A.n, dtype=INDEX) for _ in range(3))
    settings = float(lfil * A.nnz), float(droptol), float(pivtol)
    if (
        next_row := A.limits.run_in_slices(
            factorise_ilutp_numeric, A.n, csr, rows, order, rank, pivot_positions, *settings
        )
    ) < 0:
        raise BreakdownFailure(-1 - next_row)
    entry_count = rows.indptr[-1]
    rows = Csr(rows.indptr, rank[rows.indices[:entry_count]], rows.data[:entry_count])
    # Pivoting may couple the subdomains, so the factors form a single one.
    M = build_ldu_preconditioner(
        rows, np.array([0, len(rank), len(rank)]), use_single_precision=False
    )
    adjoint = M.adjoint
    if not pivtol or adjoint is None:
        return M
    return M._replace(
        apply=lambda r: scatter(M.apply(r), order), adjoint=lambda r: adjoint(gather(r, order))
    )


@kernel
def factorise_ilutp_numeric(
    start: int,
    A: Csr,
    factors: Csr,
    order: IndexArray,
    rank: IndexArray,
    pivot_positions: IndexArray,
    budget: float,
    droptol: float,
    pivtol: float,
) -> int:
    """Factorise rows from `start` until a time check is due.

    Return the next row, or −1 − row on a breakdown. `factors` keeps the column indices of `A`.
    `order` and its inverse `rank` record the column swaps.
    """
    indptr, indices, data = A
    starts, columns, values = factors
    n, work = len(order), 0
    row, pattern_marks = np.empty(n, data.dtype), np.zeros(n, INDEX)
    keys, queue = np.empty(n, np.float64), np.empty(n, INDEX)
    lower, upper, magnitudes = np.empty(n, INDEX), np.empty(n, INDEX), np.empty(n, np.float64)
    for i in range(start, n):
        if work > OPERATIONS_PER_TIME_CHECK + 10 * n:
            return i
        heap_size, lower_count, upper_count, threshold = 0, 0, 0, 0.0
        row[order[i]], pattern_marks[order[i]] = 0, i + 1
        for k in range(indptr[i], indptr[i + 1]):
            j = indices[k]
            row[j], pattern_marks[j] = data[k], i + 1
            threshold += droptol * fast_abs(data[k]) / (indptr[i + 1] - indptr[i])
            if rank[j] < i:
                heap_size = push_heap(keys, queue, heap_size, float(rank[j]), j)
            elif rank[j] > i:
                upper[upper_count] = j
                upper_count += 1
        while heap_size:
            j = queue[0]
            heap_size = pop_heap(keys, queue, heap_size)
            # The drop test precedes the division by the pivot, so it is invariant to scaling A.
            if fast_abs(row[j]) <= threshold:
                continue
            lower[lower_count], magnitudes[lower_count] = j, fast_abs(row[j])
            lower_count += 1
            first, last = pivot_positions[rank[j]], starts[rank[j] + 1]
            row[j] = multiplier = row[j] / values[first]
            work += signed(last) - signed(first)
            for k in range(first + unsigned(1), unsigned(last)):
                c = columns[k]
                if pattern_marks[c] != i + 1:
                    row[c], pattern_marks[c] = 0, i + 1
                    if rank[c] < i:
                        heap_size = push_heap(keys, queue, heap_size, float(rank[c]), c)
                    else:
                        upper[upper_count] = c
                        upper_count += 1
                row[c] -= multiplier * values[k]

        entry_count = signed(starts[i])
        row_budget = int(min((budget - (entry_count - i)) / (n - i), 2.0 * n))
        kept_count = select_largest(lower, magnitudes, lower_count, row_budget // 2)
        for q in range(kept_count):
            columns[entry_count + q], values[entry_count + q] = lower[q], row[lower[q]]
        entry_count += kept_count

        largest = 0
        for q in range(upper_count):
            magnitudes[q] = fast_abs(row[upper[q]])
            largest = q if magnitudes[q] > magnitudes[largest] else largest
        if upper_count and fast_abs(row[order[i]]) < pivtol * magnitudes[largest]:
            old_pivot, new_pivot = order[i], upper[largest]
            order[rank[new_pivot]], rank[old_pivot] = old_pivot, rank[new_pivot]
            order[i], rank[new_pivot] = new_pivot, i
            upper[largest], magnitudes[largest] = old_pivot, fast_abs(row[old_pivot])
        if not 0 < fast_abs(row[order[i]]) < np.inf:
            return -1 - i
        pivot_positions[i] = entry_count
        columns[entry_count] = order[i]
        values[entry_count] = row[order[i]]
        entry_count += 1
        candidate_count = 0
        for q in range(upper_count):
            upper[candidate_count], magnitudes[candidate_count] = upper[q], magnitudes[q]
            candidate_count += magnitudes[q] > threshold
        kept_count = select_largest(upper, magnitudes, candidate_count, row_budget - kept_count)
        for q in range(kept_count):
            columns[entry_count + q], values[entry_count + q] = upper[q], row[upper[q]]
        starts[i + 1] = entry_count + kept_count
    return n


@subkernel
def select_largest(items: IndexArray, magnitudes: FloatArray, count: int, max_count: int) -> int:
    """Move the `max_count` largest of the first `count` items to the front (Hoare's selection).

    Return the number selected.
    """
    if count <= max_count:
        return count
    low, high = 0, count - 1
    while low < high and max_count > 0:
        pivot, i, j = magnitudes[max_count], low, high
        while i <= j:
            while magnitudes[i] > pivot:
                i += 1
            while magnitudes[j] < pivot:
                j -= 1
            if i <= j:
                magnitudes[i], magnitudes[j], items[i], items[j] = (
                    magnitudes[j],
                    magnitudes[i],
                    items[j],
                    items[i],
                )
                i, j = i + 1, j - 1
        low, high = i if j < max_count else low, j if max_count < i else high
    return max_count
