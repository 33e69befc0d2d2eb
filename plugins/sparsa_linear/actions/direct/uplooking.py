"""Sparse LDLᵀ row by row, or LDU if A is not symmetric. No pivoting.

Row k of L solves a sparse triangular system. Its pattern is the reach of row k of A
in the elimination tree (Liu, 1986), and the columns of L grow by one entry at a time.
"""

from functools import partial

import numpy as np

from sparsa import Failure, Remedy, kernel
from sparsa_linear.actions.direct.static_pivots import estimate_pivot_scales, perturb_small_pivot
from sparsa_linear.core.limits import OPERATIONS_PER_TIME_CHECK, SPARSE_RATE
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import INDEX, Csr, FloatArray, IndexArray, signed, unsigned
from sparsa_linear.operators.csr_matrix import Matrix

MAX_FILL_RATIO = 100
"""Symbolic analysis visits each entry of L, so it stops where a supernodal method is far faster."""
MIN_ENTRY_LIMIT = 10**8
"""A factor with fewer entries is accepted at any fill ratio."""


def build_uplooking(
    A: Matrix, analysis: tuple[IndexArray, IndexArray, float] | None = None
) -> Preconditioner:
    """Return the exact factorisation of `A`. `analysis` is an earlier one of the same pattern."""
    csr, transpose_data = A.merge_with_transpose()
    is_symmetric = "equals_transpose" in A.facts
    max_entries = max(MAX_FILL_RATIO * A.pass_work, MIN_ENTRY_LIMIT)
    parent, starts, work = analysis = analysis or analyse_uplooking(
        csr.indptr, csr.indices, max_entries
    )
    if work == np.inf:
        raise Failure(
            f"the factors fill in too much: L has over {max_entries:,.0f} entries", Remedy.REFUSED
        )
    entry_count, triangle_count = int(starts[-1]), 1 if is_symmetric else 2
    A.limits.reserve(
        entry_count * (4 + triangle_count * A.dtype.itemsize), triangle_count * work / SPARSE_RATE
    )
    L = np.empty(entry_count, A.dtype)
    factors = (
        np.empty(entry_count, INDEX),
        L,
        L if is_symmetric else np.empty_like(L),
        np.empty(A.n, A.dtype),
    )
    tree = parent, starts, starts.copy()
    A.limits.run_in_slices(
        factorise_uplooking_numeric,
        A.n,
        csr,
        transpose_data,
        estimate_pivot_scales(A),
        *tree,
        *factors,
        is_symmetric,
    )
    apply = partial(solve_uplooking_factors, starts, *factors)
    refresh = partial(build_uplooking, analysis=analysis)
    return Preconditioner(apply, triangle_count * entry_count, exact=True, refresh=refresh)


@kernel
def analyse_uplooking(
    indptr: IndexArray, indices: IndexArray, entry_budget: int
) -> tuple[IndexArray, IndexArray, float]:
    """Return the elimination tree, the column pointers of L, and the operation count.

    The operation count is infinite if L has more than `entry_budget` entries.
    """
    n = len(indptr) - 1
    parent, mark, starts = np.empty(n, INDEX), np.empty(n, INDEX), np.zeros(n + 1, np.uint64)
    column_counts = starts[1:]
    for k in range(n):
        if entry_budget < 0:
            return parent, starts, np.inf
        parent[k], mark[k] = n, k
        for p in range(indptr[k], indptr[k + 1]):
            j = indices[p]
            if j >= k:
                break
            while mark[j] != k:
                if parent[j] == n:
                    parent[j] = k
                column_counts[j] += unsigned(1)
                mark[j], j, entry_budget = k, parent[j], entry_budget - 1
    work = 0.0
    for j in range(n):
        work += float(column_counts[j]) ** 2
        starts[j + 1] += starts[j]
    return parent, starts, work


@kernel
def factorise_uplooking_numeric(
    first_row: int,
    A: Csr,
    transpose_data: FloatArray,
    scales: FloatArray,
    parent: IndexArray,
    starts: IndexArray,
    ends: IndexArray,
    rows: IndexArray,
    L: FloatArray,
    U: FloatArray,
    inverse_pivots: FloatArray,
    is_symmetric: bool,
) -> int:
    """Compute L by columns, U by rows and D⁻¹ from `first_row` on. Return the next row.

    The call returns after a bounded amount of work, so that the caller can check the deadline.
    """
    indptr, indices, data = A
    n, work = len(parent), 0
    row_workspace = np.zeros(n, data.dtype)
    column_workspace = row_workspace if is_symmetric else np.zeros(n, data.dtype)
    mark, reach = np.zeros(n, INDEX), np.empty(n, INDEX)
    for k in range(first_row, n):
        if work > OPERATIONS_PER_TIME_CHECK + 10 * n:
            return k
        mark[k], top, diagonal = k, n, data.dtype.type(0)
        for p in range(indptr[k], indptr[k + 1]):
            j = indices[p]
            if j >= k:
                diagonal = data[p] if j == k else diagonal
                break
            column_workspace[j], row_workspace[j], length = transpose_data[p], data[p], 0
            while mark[j] != k:
                reach[unsigned(length)], mark[j], j = j, k, parent[j]
                length += 1
            while length > 0:
                length, top = length - 1, top - 1
                reach[unsigned(top)] = reach[unsigned(length)]
        pivot = diagonal
        for q in range(top, n):
            j = reach[unsigned(q)]
            row_entry, column_entry, end = row_workspace[j], column_workspace[j], ends[j]
            row_workspace[j] = column_workspace[j] = 0
            work += signed(end - starts[j])
            if is_symmetric:
                for p in range(starts[j], end):
                    row_workspace[rows[p]] -= L[p] * row_entry
            else:
                for p in range(starts[j], end):
                    row_workspace[rows[p]] -= U[p] * row_entry
                    column_workspace[rows[p]] -= L[p] * column_entry
            rows[end], L[end], U[end] = (
                k,
                row_entry * inverse_pivots[j],
                column_entry * inverse_pivots[j],
            )
            pivot -= row_entry * U[end]
            ends[j] = end + unsigned(1)
        inverse_pivots[k] = 1 / perturb_small_pivot(pivot, diagonal, scales[k])
    return n


@kernel
def solve_uplooking_factors(
    starts: IndexArray,
    rows: IndexArray,
    L: FloatArray,
    U: FloatArray,
    inverse_pivots: FloatArray,
    b: FloatArray,
) -> FloatArray:
    """Return (LDU)⁻¹`b`. The columns of `L` and the rows of `U` share `starts` and `rows`."""
    x = np.empty(len(b), b.dtype)
    for j in range(len(b)):
        x[j] = b[j]
    for j in range(len(b)):
        x_value = x[j]
        for p in range(starts[j], starts[j + 1]):
            x[rows[p]] -= L[p] * x_value
    for j in range(len(b) - 1, -1, -1):
        total = x[j] * inverse_pivots[j]
        for p in range(starts[j], starts[j + 1]):
            total -= U[p] * x[rows[p]]
        x[j] = total
    return x
