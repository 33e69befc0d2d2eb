"""Nested dissection by multilevel separators, with minimum degree in the leaves.

A subgraph is bisected only while its separators cost enough to repay the search. Each leaf is then
ordered with its halo, the adjacent separator vertices (Pellegrini, Roman and Amestoy, 2000). A
subgraph is a range of `nodes`, and threads order the subgraphs of one depth in parallel.
"""

from typing import NamedTuple

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import fetch_and_increment, in_parts, parts_for
from sparsa_linear.actions.ordering.compression import (
    NodeGraph,
    build_node_graph,
    expand_node_order,
)
from sparsa_linear.actions.ordering.constraints import postpone_constraints
from sparsa_linear.actions.ordering.minimum_degree import (
    bound_ordering_work,
    eliminate_quotient_graph,
    get_dense_threshold,
    is_saddle_point,
)
from sparsa_linear.actions.ordering.separator import (
    EDGE_CAPACITY_FACTOR,
    VERTEX_CAPACITY_FACTOR,
    Hierarchy,
    find_separator,
)
from sparsa_linear.actions.ordering.separator_refinement import LEFT, RIGHT, SEPARATOR
from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import INDEX, FloatArray, IndexArray, signed
from sparsa_linear.operators.csr_matrix import Matrix

MIN_BISECTED_SIZE = 150
MIN_WORK_PER_EDGE = 100
"""A subgraph is bisected if the cube of its parent's separator is this multiple of its edges."""
LEAF_WORK_RATIO = 10
"""The work of a whole subgraph, relative to the cube of its separator or its halo."""
EDGES_PER_VERTEX = 10
"""The search takes as long for a vertex as for this many edges."""
MAX_SEPARATOR_FRACTION = 0.2
"""A heavier separator shows a graph that is no mesh, which minimum degree orders better."""
MIN_SIDE_COUNT_FRACTION = 0.1
"""This keeps the depth of the recursion logarithmic."""
MIN_EDGES_PER_THREAD = 5000
SEPARATOR_WORK, ENTRY_COUNT, WORK = range(3)
"""The columns of `Subgraphs.costs`."""


class Subgraphs(NamedTuple):
    bounds: IndexArray
    """The start, the end of the left side, the end of the right side and the end of each."""
    costs: FloatArray
    """The cubed weight of the parent's separator and then of its own, and the fill that it adds."""


def compute_multilevel_ordering(A: Matrix) -> Transform:
    """Return the ordering of A + Aᵀ, with estimates of the size and work of its factor."""
    A.limits.start_threads()
    graph = build_node_graph(A)
    A.limits.reserve(8.0 * EDGE_CAPACITY_FACTOR * len(graph.neighbours))
    degrees = np.diff(graph.starts).astype(np.int64)
    is_dense = degrees > get_dense_threshold(len(degrees))
    nodes, positions = (
        np.argsort(is_dense, kind="stable").astype(INDEX),
        np.empty_like(graph.weights),
    )
    edge_pool = np.empty((2, EDGE_CAPACITY_FACTOR * len(graph.neighbours)), INDEX)
    # Complex or unsymmetric factors cost more, so they repay more bisections.
    work_factor = (4 if A.dtype.kind == "c" else 1) * (1 if "equals_transpose" in A.facts else 2)
    settings = MIN_WORK_PER_EDGE / work_factor, is_saddle_point(A)
    dense_weight = float(graph.weights[is_dense].sum())
    fill, separators = np.array([dense_weight**2 / 2, dense_weight**3 / 3]), []
    ranges, parent_work = np.array([[0, len(nodes) - is_dense.sum()]]), np.array([np.inf])
    while len(ranges):
        positions[nodes] = np.arange(len(nodes), dtype=INDEX)
        subgraphs = Subgraphs(ranges[:, [0, 0, 0, 1]].copy(), np.zeros((len(ranges), 3)))
        subgraphs.costs[:, SEPARATOR_WORK] = parent_work
        edge_offsets = np.append(0, degrees[nodes].cumsum())
        arguments = nodes, positions, edge_offsets, edge_pool, subgraphs, settings
        A.limits.run_cancellable(bound_ordering_work(A), order_subgraphs, graph, *arguments)
        fill += subgraphs.costs[:, ENTRY_COUNT:].sum(axis=0)
        bounds = subgraphs.bounds[is_bisected := subgraphs.bounds[:, 1] > subgraphs.bounds[:, 0]]
        separators += bounds[:, 2:].tolist()
        ranges = np.stack([bounds[:, :2], bounds[:, 1:3]], axis=1).reshape(-1, 2)
        parent_work = subgraphs.costs[is_bisected, SEPARATOR_WORK].repeat(2)
    keys = np.empty(len(nodes), np.int64)
    for low, high in reversed(separators):
        compute_separator_keys(graph, nodes[low:high], positions, keys)
        nodes[low:high] = nodes[low:high][keys[: high - low].argsort(kind="stable")]
        positions[nodes[low:high]] = np.arange(low, high, dtype=INDEX)
    order = expand_node_order(graph, nodes)
    if is_saddle_point(A):
        order = postpone_constraints(A.csr, A.row_norms, order)
    return Transform(rows=order, columns=order, fill=(float(fill[0]), float(fill[1])))


@kernel
def order_subgraphs(
    graph: NodeGraph,
    nodes: IndexArray,
    positions: IndexArray,
    edge_offsets: IndexArray,
    edge_pool: IndexArray,
    subgraphs: Subgraphs,
    settings: tuple[float, bool],
    cancelled: IndexArray,
) -> None:
    """Bisect each of `subgraphs`, or order it as a leaf. `positions` is the inverse of `nodes`."""
    chunk_count = min(parts_for(len(graph.neighbours), MIN_EDGES_PER_THREAD), len(subgraphs.costs))
    arrays = nodes, positions, edge_offsets, edge_pool, np.zeros(1, np.int64), cancelled
    order_claimed_subgraphs(chunk_count, graph, arrays, subgraphs, settings)


@in_parts
def order_claimed_subgraphs(
    chunk_index: int,
    chunk_count: int,
    graph: NodeGraph,
    arrays: tuple[IndexArray, ...],
    subgraphs: Subgraphs,
    settings: tuple[float, bool],
) -> None:
    """Claim subgraphs through a counter, and reorder their ranges of `nodes`."""
    nodes, positions, edge_offsets, edge_pool, counter, cancelled = arrays
    min_work_per_edge, postpones_zero_diagonal = settings
    halo_indices = np.zeros(len(nodes), INDEX)
    while True:
        index = fetch_and_increment(counter)
        if index >= len(subgraphs.costs):
            break
        bounds, costs = subgraphs.bounds[index], subgraphs.costs[index]
        low, size = bounds[0], bounds[3] - bounds[0]
        members = nodes[low : low + size].copy()
        first_edge, edge_count = edge_offsets[low], edge_offsets[low + size] - edge_offsets[low]
        pool_range = slice(
            EDGE_CAPACITY_FACTOR * first_edge, EDGE_CAPACITY_FACTOR * (first_edge + edge_count)
        )
        capacity = max(VERTEX_CAPACITY_FACTOR * size, min(len(nodes), size + edge_count))
        subgraph = Hierarchy(
            np.empty(capacity + 2, INDEX),
            edge_pool[0][pool_range],
            edge_pool[1][pool_range],
            np.empty(capacity, INDEX),
        )
        halo = np.empty(capacity, INDEX)
        search_work = (edge_count + EDGES_PER_VERTEX * size) * min_work_per_edge
        is_leaf = size < MIN_BISECTED_SIZE or costs[SEPARATOR_WORK] < search_work
        for _ in range(2):
            halo_size, halo_weight = extract_subgraph(
                graph, members, positions, low, subgraph, halo, halo_indices, is_leaf
            )
            if is_leaf:
                order, costs[ENTRY_COUNT], costs[WORK] = order_leaf(
                    subgraph, size, halo_size, postpones_zero_diagonal, cancelled
                )
                for q in range(min(size, len(order))):
                    nodes[low + q] = members[order[q]]
                # A narrow parent separator can hide a subgraph that is expensive within.
                if costs[WORK] < LEAF_WORK_RATIO * (search_work + halo_weight**3):
                    break
            else:
                sides = find_separator(subgraph, size)
                weight = partition_nodes(graph.weights, members, sides, nodes, bounds)
                if weight:
                    costs[SEPARATOR_WORK] = weight**3
                    costs[ENTRY_COUNT] = weight * (weight / 2 + halo_weight)
                    costs[WORK] = ((weight + halo_weight) ** 3 - halo_weight**3) / 3
                    break
            is_leaf = not is_leaf


@kernel
def order_leaf(
    subgraph: Hierarchy,
    size: int,
    halo_size: int,
    postpones_zero_diagonal: bool,
    cancelled: IndexArray,
) -> tuple[IndexArray, float, float]:
    """Return the minimum degree order of `size` vertices and their halo, and its fill."""
    starts, neighbours, _, weights = subgraph
    add_halo_rows(starts, neighbours, size, halo_size)
    return eliminate_quotient_graph(
        starts[: size + halo_size + 1],
        neighbours[: starts[size + halo_size]],
        starts[:1],
        neighbours[:0],
        weights[: size + halo_size],
        size,
        postpones_zero_diagonal,
        cancelled,
    )


@kernel
def extract_subgraph(
    graph: NodeGraph,
    members: IndexArray,
    positions: IndexArray,
    low: int,
    subgraph: Hierarchy,
    halo: IndexArray,
    halo_indices: IndexArray,
    is_leaf: bool,
) -> tuple[int, float]:
    """Copy the rows of `members` to `subgraph`, fill `halo`, and return its size and weight.

    Only a leaf keeps its self-loops and its edges to the halo, whose vertices follow the members.
    `halo_indices` is zero before and after the call.
    """
    starts, neighbours, edge_weights, weights = subgraph
    size, halo_size, edge_count, starts[0] = len(members), 0, 0, 0
    for q in range(size):
        v = members[q]
        for k in range(graph.starts[v], graph.starts[v + 1]):
            u = graph.neighbours[k]
            local_index = signed(positions[u]) - low
            if local_index >= size:
                if not halo_indices[u]:
                    halo_indices[u], halo[halo_size] = size + halo_size, u
                    weights[size + halo_size] = graph.weights[u]
                    halo_size += 1
                local_index = signed(halo_indices[u])
            neighbours[edge_count], edge_weights[edge_count] = local_index, 1
            edge_count += is_leaf | ((local_index < size) & (local_index != q))
        starts[q + 1], weights[q] = edge_count, graph.weights[v]
    halo_weight = 0.0
    for q in range(halo_size):
        halo_indices[halo[q]] = 0
        halo_weight += weights[size + q]
    return halo_size, halo_weight


@subkernel
def add_halo_rows(starts: IndexArray, neighbours: IndexArray, size: int, halo_size: int) -> None:
    """Append a row for each halo vertex, with its neighbours among the first `size` vertices."""
    for v in range(size + 1, size + halo_size + 2):
        starts[v] = starts[size] if v == size + 1 else 0
    for k in range(starts[size]):
        if neighbours[k] >= size:
            starts[neighbours[k] + 2] += 1
    for v in range(size + 2, size + halo_size + 1):
        starts[v] += starts[v - 1]
    for v in range(size):
        for k in range(starts[v], starts[v + 1]):
            u = neighbours[k]
            if u >= size:
                neighbours[starts[u + 1]] = v
                starts[u + 1] += 1


@subkernel
def partition_nodes(
    weights: IndexArray,
    members: IndexArray,
    sides: IndexArray,
    nodes: IndexArray,
    bounds: IndexArray,
) -> float:
    """Write `members` to `nodes` by side, and return the separator's weight, or at least ½.

    If the bisection is poor, change nothing and return 0.
    """
    left_count, right_count, separator_weight, total_weight = 0, 0, 0.0, 0.0
    for q in range(len(members)):
        left_count += sides[q] == LEFT
        right_count += sides[q] == RIGHT
        total_weight += weights[members[q]]
        separator_weight += weights[members[q]] if sides[q] == SEPARATOR else 0
    is_balanced = min(left_count, right_count) > MIN_SIDE_COUNT_FRACTION * len(members)
    if separator_weight > MAX_SEPARATOR_FRACTION * total_weight or not is_balanced:
        return 0.0
    bounds[1], bounds[2] = bounds[0] + left_count, bounds[0] + left_count + right_count
    for side in range(SEPARATOR + 1):
        position = bounds[side]
        for q in range(len(members)):
            if sides[q] == side:
                nodes[position] = members[q]
                position += 1
    return max(separator_weight, 0.5)


@kernel
def compute_separator_keys(
    graph: NodeGraph, members: IndexArray, positions: IndexArray, keys: IndexArray
) -> None:
    """Fill `keys` with the position of each member's first neighbour, which sorts a separator.

    The columns that one descendant updates are then adjacent. A node with no diagonal entry comes
    last, when its pivot has been filled.
    """
    for q in range(len(members)):
        v, first_position, has_diagonal = members[q], len(positions), False
        for k in range(graph.starts[v], graph.starts[v + 1]):
            first_position = min(first_position, signed(positions[graph.neighbours[k]]))
            has_diagonal |= graph.neighbours[k] == v
        keys[q] = first_position + (0 if has_diagonal else len(positions))
