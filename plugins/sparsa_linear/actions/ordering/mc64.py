"""Permute to maximise the product of the diagonal, and scale (Duff and Koster, 2001).

With costs cᵢⱼ = −log|aᵢⱼ| this is an assignment problem, solved by one shortest augmenting path
per row. The duals keep cᵢⱼ − uᵢ − vⱼ ≥ 0, with equality on the matching. So exp(uᵢ)|aᵢⱼ|exp(vⱼ) is
1 on the new diagonal, and at most 1 elsewhere.
"""

import numpy as np

from sparsa import Failure, Remedy, kernel
from sparsa.threads import is_flag_set
from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import INDEX, FloatArray, IndexArray
from sparsa_linear.kernels.heap import pop_heap, push_heap
from sparsa_linear.kernels.vectors import fast_max, fast_min
from sparsa_linear.operators.csr_matrix import Matrix


def compute_mc64_ordering(A: Matrix) -> Transform:
    """Return the row permutation and scaling of `A`. Omit a scaling that could overflow."""
    indptr, indices, data = A.csr
    cost = -np.log(np.abs(data))
    unmatched_row, row_of, u, v = A.limits.run_cancellable(
        A.n * A.nnz, solve_assignment, indptr, indices, cost
    )
    if unmatched_row >= 0:
        cause = f"A is structurally singular: row {unmatched_row} has no column left to match"
        raise Failure(cause, Remedy.LAST_RESORT)
    # The duals are unique only up to a constant. Centring them minimises the risk of overflow.
    shift = (u.max() + u.min() - v.max() - v.min()) / 4
    if max(np.abs(u - shift).max(), np.abs(v + shift).max()) > 300:
        return Transform(rows=row_of, columns=np.arange(A.n, dtype=INDEX))
    return Transform(np.exp(u - shift), np.exp(v + shift), row_of, np.arange(A.n, dtype=INDEX))


@kernel
def solve_assignment(
    indptr: IndexArray, indices: IndexArray, cost: FloatArray, cancelled: IndexArray
) -> tuple[int, IndexArray, FloatArray, FloatArray]:
    """Return a row that cannot be matched or −1, the row matched to each column, and the duals."""
    n = len(indptr) - 1
    u, v, distance = np.empty(n, np.float64), np.empty(n, np.float64), np.empty(n, np.float64)
    row_of, column_of, predecessor = np.empty(n, INDEX), np.empty(n, INDEX), np.empty(n, INDEX)
    for j in range(n):
        v[j] = distance[j] = np.inf
        row_of[j] = column_of[j] = n
    for i in range(n):
        u[i] = np.inf
        for k in range(indptr[i], indptr[i + 1]):
            u[i] = fast_min(u[i], cost[k])
        for k in range(indptr[i], indptr[i + 1]):
            v[indices[k]] = fast_min(v[indices[k]], cost[k] - u[i])
    # Greedily match entries of zero reduced cost, those on the diagonal first.
    for matching_pass in range(2):
        for i in range(n):
            for k in range(indptr[i], indptr[i + 1]):
                j = indices[k]
                is_unmatched = column_of[i] == n and row_of[j] == n
                if (
                    is_unmatched
                    and (matching_pass > 0 or j == i)
                    and cost[k] - u[i] <= v[j] + 1e-14
                ):
                    row_of[j], column_of[i] = i, j

    keys, items = np.empty(len(cost) + 1, np.float64), np.empty(len(cost) + 1, INDEX)
    reached, is_settled = np.empty(n, INDEX), np.zeros(n, np.uint8)
    for root in range(n):
        if column_of[root] != n:
            continue
        if is_flag_set(cancelled, 0):
            break
        # Dijkstra's search, pruned by the shortest path to an unmatched column so far.
        i = root
        row_distance = 0.0
        min_length = np.inf
        end_column = n
        heap_size = 0
        reached_count = 0
        while row_distance < min_length:
            for k in range(indptr[i], indptr[i + 1]):
                j = indices[k]
                length = row_distance + fast_max(cost[k] - u[i] - v[j], 0.0)
                if length < min_length and length < distance[j] and not is_settled[j]:
                    if distance[j] == np.inf:
                        reached[reached_count] = j
                        reached_count += 1
                    distance[j], predecessor[j] = length, i
                    if row_of[j] == n:
                        min_length, end_column = length, j
                    else:
                        heap_size = push_heap(keys, items, heap_size, length, j)
            row_distance = np.inf
            while heap_size and row_distance == np.inf and keys[0] < min_length:
                j = items[0]
                heap_size = pop_heap(keys, items, heap_size)
                if not is_settled[j]:
                    is_settled[j], row_distance, i = 1, distance[j], row_of[j]
        if end_column == n:
            return root, row_of, u, v
        u[root] += min_length
        for q in range(reached_count):
            j = reached[q]
            if is_settled[j]:
                v[j] -= min_length - distance[j]
                u[row_of[j]] += min_length - distance[j]
            distance[j], is_settled[j] = np.inf, 0
        while end_column != n:
            i = predecessor[end_column]
            row_of[end_column], column_of[i], end_column = i, end_column, column_of[i]
    return -1, row_of, u, v
