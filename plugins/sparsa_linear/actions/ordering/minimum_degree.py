"""Approximate minimum degree (Amestoy, Davis and Duff, 1996), for A + Aᵀ or for AᵀA.

Elimination runs on a quotient graph. An eliminated variable becomes an *element*, which stands
for the clique of its neighbours. Each variable lists its elements, then its variables. Variables
with equal lists merge, and `weight` counts those that one stands for. The degree of i is bounded by

    |variables of i| + |Lₚ \\ i| + Σₑ |Lₑ \\ Lₚ|,   Lₑ being the variables of the element e.

The column order (COLAMD: Davis, Gilbert, Larimore and Ng, 2004) is the same elimination, started
with each row of A as an element, so that AᵀA is never formed.
"""

import math

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import is_flag_set
from sparsa_linear.actions.ordering.compression import build_node_graph, expand_node_order
from sparsa_linear.analysis.summary import FEATURE
from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import INDEX, IndexArray, signed, transpose, unsigned
from sparsa_linear.operators.csr_matrix import Matrix

MIN_SADDLE_PATTERN_SYMMETRY = 0.9
"""Below 1, since an entry that cancels in assembly may not cancel in the transpose."""


def compute_amd_ordering(A: Matrix) -> Transform:
    """Return the minimum degree ordering of A + Aᵀ, with the size and work of its factor."""
    graph = build_node_graph(A)
    starts, neighbours, weights, _ = graph
    arguments = starts, neighbours, starts[:1], neighbours[:0], weights, len(weights)
    nodes, factor_entries, work = A.limits.run_cancellable(
        bound_ordering_work(A), eliminate_quotient_graph, *arguments, is_saddle_point(A)
    )
    order = expand_node_order(graph, nodes)
    return Transform(rows=order, columns=order, fill=(factor_entries, work))


def compute_colamd_ordering(A: Matrix) -> Transform:
    """Return the minimum degree ordering of AᵀA, applied to the rows too to keep the diagonal."""
    arguments = *transpose(A.csr)[:2], *A.csr[:2], np.ones(A.n, INDEX), A.n
    order = A.limits.run_cancellable(A.n * A.nnz, eliminate_quotient_graph, *arguments, False)[0]
    return Transform(rows=order, columns=order)


def bound_ordering_work(A: Matrix) -> float:
    """Return the operations of an ordering that scans each entry once for each neighbour."""
    return A.nnz * (100 + 10 * math.sqrt(A.n))


def is_saddle_point(A: Matrix) -> bool:
    has_symmetric_pattern = A.features[FEATURE.pattern_symmetry] > MIN_SADDLE_PATTERN_SYMMETRY
    return "nonzero_diagonal" not in A.facts and bool(has_symmetric_pattern)


@kernel
def get_dense_threshold(vertex_count: int) -> int:
    """Return the degree above which a vertex is ordered last, as it would slow every step."""
    return 16 + int(10 * np.sqrt(vertex_count))


@kernel
def eliminate_quotient_graph(
    indptr: IndexArray,
    indices: IndexArray,
    clique_ptr: IndexArray,
    clique_members: IndexArray,
    initial_weights: IndexArray,
    halo_start: int,
    postpones_zero_diagonal: bool,
    cancelled: IndexArray,
) -> tuple[IndexArray, float, float]:
    """Return the permutation, and the entry and operation counts of its Cholesky factor.

    Row i of `indptr` and `indices` lists the neighbours of variable i or, if `clique_ptr` defines
    cliques, the cliques that contain it. The variables from `halo_start` on count in the degrees,
    but are not eliminated, and come last. With `postpones_zero_diagonal`, a variable with no
    diagonal entry waits until the elimination of a neighbour fills that entry.
    """
    n, clique_count, total_weight = len(indptr) - 1, len(clique_ptr) - 1, 0
    dense_threshold = get_dense_threshold(n)
    for i in range(n):
        total_weight += initial_weights[i]
    # Elements are numbered in order of creation, after the cliques. Vertex n is the null index.
    adjacency, pool = np.empty(len(indices), INDEX), np.empty(2 * len(indices) + 2 * n, INDEX)
    ends, element_ends = np.empty(n, INDEX), np.empty(n, INDEX)
    weight, degree = np.empty(n + 1, np.int32), np.empty(n, np.int32)
    heads, buckets = np.empty(total_weight + 1, INDEX), np.empty(n + 1, INDEX)
    successor, predecessor = np.empty(n + 1, INDEX), np.empty(n + 1, INDEX)
    owner = np.empty(n, np.int32)
    pool_starts = np.empty(clique_count + n + 1, np.int64)
    pool_ends = np.empty(clique_count + n + 1, np.int64)
    element_size = np.empty(clique_count + n + 1, np.int32)
    parent = np.empty(clique_count + n + 1, np.int32)
    external_size = np.zeros(clique_count + n + 1, np.int64)
    marks = np.zeros(clique_count + 2 * n, np.int64)

    pool_size, factor_entries, work, dense_count, halo_weight = 0, 0.0, 0.0, 0, 0
    for i in range(total_weight + 1):
        heads[i] = n
    for i in range(n):
        is_dense = indptr[i + 1] - indptr[i] > dense_threshold
        weight[i], owner[i], buckets[i] = 0 if is_dense else initial_weights[i], clique_count + n, n
        dense_count += initial_weights[i] if is_dense else 0
        halo_weight += weight[i] if i >= halo_start else 0
    remaining = total_weight - dense_count
    for e in range(clique_count):
        pool_starts[e], parent[e] = pool_size, -1
        if clique_ptr[e + 1] - clique_ptr[e] <= dense_threshold:
            external_size[e] = 1
            for k in range(clique_ptr[e], clique_ptr[e + 1]):
                pool[pool_size] = clique_members[k]
                pool_size += weight[clique_members[k]]
        pool_ends[e], element_size[e] = pool_size, pool_size - pool_starts[e]
    zero_diagonal_penalty = total_weight if postpones_zero_diagonal else 0
    for i in range(n - 1, -1, -1):
        end, bound = signed(indptr[i]), zero_diagonal_penalty
        for k in range(indptr[i], indptr[i + 1] if weight[i] else indptr[i]):
            v = indices[k]
            bound -= zero_diagonal_penalty if v == i else 0
            if external_size[v] if clique_count else v != i and weight[v]:
                adjacency[end] = v
                end += 1
                bound += element_size[v] - 1 if clique_count else weight[v]
        ends[i], element_ends[i] = end, end if clique_count else indptr[i]
        if weight[i]:
            # The halo has the last degree list, which is never reached.
            degree[i] = bound = min(bound, total_weight - 1) if i < halo_start else total_weight
            successor[i] = heads[bound]
            predecessor[i] = n
            predecessor[heads[bound]] = i
            heads[bound] = i

    min_degree, stamp, mark, element = 0, 2, 0, clique_count
    while remaining > halo_weight:
        if is_flag_set(cancelled, 0):
            return ends[:0], factor_entries, work
        while heads[min_degree] == n:
            min_degree += 1
        p = heads[min_degree]
        heads[min_degree], predecessor[successor[p]] = successor[p], n
        if pool_size + n > len(pool):
            pool_size = compact_pool(pool, pool_starts, pool_ends, external_size, element)

        # Gather Lₚ. A negative weight marks its members.
        pivot_count, begin, new_size = signed(weight[p]), pool_size, 0
        weight[p], owner[p] = 0, element
        for k in range(signed(indptr[p]), element_ends[p] + 1):
            source, low, high = adjacency, signed(element_ends[p]), signed(ends[p])
            if k < element_ends[p]:
                e = adjacency[k]
                source = pool
                low = pool_starts[e]
                high = pool_ends[e] if external_size[e] else pool_starts[e]
                parent[e], external_size[e] = element if external_size[e] else parent[e], 0
            for q in range(low, high):
                v = source[unsigned(q)]
                if weight[v] > 0:
                    new_size += weight[v]
                    weight[v], pool[pool_size] = -weight[v], v
                    pool_size += 1
                    predecessor[successor[v]] = predecessor[v]
                    if predecessor[v] == n:
                        heads[degree[v]] = successor[v]
                    else:
                        successor[predecessor[v]] = successor[v]

        # external_size[e] − stamp becomes |Lₑ \ Lₚ|. Zero marks an absorbed element.
        stamp += total_weight + 1
        for q in range(begin, pool_size):
            v = pool[unsigned(q)]
            for k in range(indptr[v], element_ends[v]):
                e = adjacency[k]
                if external_size[e] >= stamp:
                    external_size[e] += weight[v]
                elif external_size[e]:
                    external_size[e] = stamp + element_size[e] + weight[v]

        # Prune each member's list, bound its degree, and hash it.
        for q in range(begin, pool_size):
            v = pool[unsigned(q)]
            end, bound, hash_value = signed(indptr[v]), 0, 0
            for k in range(indptr[v], element_ends[v]):
                e = adjacency[k]
                if external_size[e] > stamp:
                    bound, hash_value = bound + external_size[e] - stamp, hash_value + e
                    adjacency[unsigned(end)] = e
                    end += 1
                elif external_size[e]:
                    parent[e], external_size[e] = element, 0
            middle = end
            for k in range(element_ends[v], ends[v]):
                u = adjacency[k]
                if weight[u] > 0:
                    bound, hash_value = bound + weight[u], hash_value + u
                    adjacency[unsigned(end)] = u
                    end += 1
            if bound == 0 and v < halo_start:  # Mass elimination: v has no neighbour outside Lₚ.
                pivot_count, new_size = pivot_count - weight[v], new_size + weight[v]
                weight[v], owner[v] = 0, element
                continue
            degree[v] = bound if bound < degree[v] else degree[v]
            # The new element fits in the list, because v lost p or one of its elements.
            adjacency[end], adjacency[middle] = adjacency[middle], element
            element_ends[v], ends[v] = middle + 1, end + 1
            slot = INDEX(hash_value) % INDEX(n)
            successor[v], predecessor[v], buckets[slot] = buckets[slot], slot, v

        # Merge members whose lists are equal.
        for q in range(begin, pool_size):
            v = pool[unsigned(q)]
            if weight[v] == 0:
                continue
            v, buckets[predecessor[v]] = buckets[predecessor[v]], n
            while v != n and successor[v] != n:
                mark += 1
                for k in range(indptr[v], ends[v]):
                    marks[adjacency[k] + (n if k < element_ends[v] else 0)] = mark
                previous, u = v, successor[v]
                while u != n:
                    is_equal = ends[u] - indptr[u] == ends[v] - indptr[v]
                    is_equal &= (u < halo_start) == (v < halo_start)
                    for k in range(indptr[u], ends[u]):
                        if not is_equal:
                            break
                        is_equal = marks[adjacency[k] + (n if k < element_ends[u] else 0)] == mark
                    if is_equal:
                        weight[v] += weight[u]
                        weight[u], owner[u], successor[previous] = 0, -1 - v, successor[u]
                    else:
                        previous = u
                    u = successor[u]
                v = successor[v]

        remaining -= pivot_count
        stop, pool_size = pool_size, begin
        for q in range(begin, stop):
            v = pool[unsigned(q)]
            if weight[v]:
                weight[v], pool[pool_size] = -weight[v], v
                pool_size += 1
                bound = degree[v] + new_size
                bound = (bound if bound < remaining else remaining) - weight[v]
                degree[v] = bound = bound if v < halo_start else total_weight
                successor[v] = heads[bound]
                predecessor[v] = n
                predecessor[heads[bound]] = v
                heads[bound] = v
                min_degree = bound if bound < min_degree else min_degree
        pool_starts[element], pool_ends[element], element_size[element] = begin, pool_size, new_size
        external_size[element], parent[element] = 1, -1
        element += 1
        for k in range(pivot_count):
            column_length = float(new_size + dense_count + k + 1)
            factor_entries = factor_entries + column_length
            work = work + column_length * column_length
    order = compute_postorder(owner, parent, clique_count, element)
    return order, factor_entries + dense_count**2 / 2, work + float(dense_count) ** 3 / 3


@subkernel
def compact_pool(
    pool: IndexArray,
    pool_starts: IndexArray,
    pool_ends: IndexArray,
    external_size: IndexArray,
    element_count: int,
) -> int:
    """Remove the absorbed elements from `pool`, and return its new size.

    The remaining elements never have more entries than the matrix.
    """
    pool_size = 0
    for e in range(element_count):
        if external_size[e]:
            begin = pool_size
            for q in range(pool_starts[e], pool_ends[e]):
                pool[pool_size] = pool[q]
                pool_size += 1
            pool_starts[e], pool_ends[e] = begin, pool_size
    return pool_size


@kernel
def compute_postorder(owner: IndexArray, parent: IndexArray, start: int, stop: int) -> IndexArray:
    """Return the variables in an order where each subtree of elements is contiguous, root last.

    `owner` is a variable's element, or −1 − v if it merged into v. The elements are `start` to
    `stop` − 1. Variables that were not eliminated belong to the last slot of `parent`, and follow
    the others in their original order.
    """
    pivot_counts = np.zeros(len(parent), np.int64)
    for i in range(len(owner)):
        v = i
        while owner[v] < 0:
            v = -1 - owner[v]
        e, v = owner[v], i
        while owner[v] < 0:
            owner[v], v = e, -1 - owner[v]
        pivot_counts[e] += 1
    subtree_size = np.zeros(len(parent), np.int64)
    for e in range(start, stop):
        subtree_size[e] += pivot_counts[e]
        if parent[e] >= 0:
            subtree_size[parent[e]] += subtree_size[e]
    cursor, free_end = np.empty(len(parent), np.int64), np.empty(len(parent), np.int64)
    cursor[-1] = free_end[-1] = len(owner) - pivot_counts[-1]
    for e in range(stop - 1, start - 1, -1):
        cursor[e] = free_end[e] = free_end[parent[e]] - pivot_counts[e]
        free_end[parent[e]] -= subtree_size[e]
    order = np.empty(len(owner), INDEX)
    for i in range(len(owner)):
        order[cursor[owner[i]]] = i
        cursor[owner[i]] += 1
    return order
