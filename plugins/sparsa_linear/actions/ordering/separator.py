"""A vertex separator, by multilevel bisection (Karypis and Kumar, 1998).

Vertices are clustered until the graph is small. The best of a few separators of that graph is then
projected to each finer level, and improved there. All levels share one `Hierarchy`, in which each
is a range of vertices.
"""

from typing import NamedTuple

import numpy as np

from sparsa import kernel, subkernel
from sparsa_linear.actions.ordering.separator_refinement import (
    LEFT,
    RIGHT,
    SEPARATOR,
    refine_separator,
)
from sparsa_linear.kernels.csr import INDEX, IndexArray, signed, unsigned

MAX_COARSEST_SIZE = 100
MAX_CLUSTER_SIZE = 4
"""Larger clusters make the hierarchy cheaper, and leave more to the refinement."""
MAX_CLUSTER_FRACTION = 0.03
"""A heavier cluster would prevent a balanced separator."""
MIN_SHRINK_RATIO = 1.3
MAX_LEVEL_COUNT = 40
TRIAL_COUNT = 6
VERTEX_CAPACITY_FACTOR, EDGE_CAPACITY_FACTOR = 3, 3
"""The storage of a hierarchy, as multiples of that of its finest level."""


class Hierarchy(NamedTuple):
    """Graphs without self-loops, in one CSR structure."""

    starts: IndexArray
    neighbours: IndexArray
    edge_weights: IndexArray
    vertex_weights: IndexArray


@kernel
def find_separator(graph: Hierarchy, vertex_count: int) -> IndexArray:
    """Return LEFT, RIGHT or SEPARATOR for each of the first `vertex_count` vertices of `graph`.

    The rest of the arrays of `graph` is overwritten with the coarser levels.
    """
    starts, neighbours, _, vertex_weights = graph
    capacity, total_weight = len(vertex_weights), 0
    for v in range(vertex_count):
        total_weight += vertex_weights[v]
    clusters, members = np.empty(capacity, INDEX), np.empty(vertex_count + 1, INDEX)
    bounds, level = np.zeros(MAX_LEVEL_COUNT + 2, np.int64), 0
    bounds[1], slots = vertex_count, np.zeros(capacity, INDEX)
    while level < MAX_LEVEL_COUNT:
        low, high = bounds[level], bounds[level + 1]
        has_capacity = 2 * high - low <= capacity and (
            2 * signed(starts[high]) - signed(starts[low]) < len(neighbours)
        )
        if high - low <= MAX_COARSEST_SIZE or not has_capacity:
            break
        max_weight = MAX_CLUSTER_FRACTION * total_weight
        end = form_clusters(graph, low, high, max_weight, clusters, members)
        if MIN_SHRINK_RATIO * (end - high) > high - low:
            break
        contract_clusters(graph, high - low, clusters, members, slots)
        level += 1
        bounds[level + 1] = end

    sides, best_sides = np.empty(bounds[level + 1], np.uint8), np.empty(len(clusters), np.uint8)
    workspace = np.empty((6, bounds[level + 1] + 1), np.int32)
    low, high, min_cost = bounds[level], bounds[level + 1], np.inf
    # The first steps are trials on the coarsest level, and each later one refines a finer level.
    for step in range(TRIAL_COUNT + level):
        if step < TRIAL_COUNT:
            root = low + (high - low) * step // TRIAL_COUNT
            grow_side(graph, low, high, root, total_weight, sides, members)
        else:
            level, min_cost = level - 1, np.inf
            low, high = bounds[level], bounds[level + 1]
            for v in range(low, high):
                sides[v] = best_sides[clusters[v]]
        cost = refine_separator(starts, neighbours, vertex_weights, low, high, sides, workspace)
        if cost < min_cost:
            min_cost = cost
            for v in range(low, high):
                best_sides[v] = sides[v]
    return best_sides[:vertex_count]


@subkernel
def form_clusters(
    graph: Hierarchy,
    low: int,
    high: int,
    max_weight: float,
    clusters: IndexArray,
    members: IndexArray,
) -> int:
    """Join each free vertex of `low`:`high` with its most strongly connected free neighbours.

    Clusters are the vertices from `high` on, and the return value is their end. `clusters` receives
    each vertex's cluster, and `members` the vertices in the order of their clusters.
    """
    starts, neighbours, edge_weights, vertex_weights = graph
    for v in range(low, high):
        clusters[v] = 0
    cluster, member_count = high, 0
    for v in range(low, high):
        if clusters[v]:
            continue
        member, weight = v, 0
        for size in range(1, MAX_CLUSTER_SIZE + 1):
            clusters[member], members[member_count] = cluster, member
            weight, member_count = weight + vertex_weights[member], member_count + 1
            member, best_edge, best_weight = -1, 0, 1
            for k in range(starts[v], starts[v + 1] if size < MAX_CLUSTER_SIZE else starts[v]):
                u = neighbours[k]
                if (not clusters[u]) & (
                    signed(edge_weights[k]) * best_weight > best_edge * signed(vertex_weights[u])
                ):
                    member = signed(u)
                    best_edge, best_weight = signed(edge_weights[k]), signed(vertex_weights[u])
            if member < 0 or weight + best_weight > max_weight:
                break
        vertex_weights[cluster] = weight
        cluster += 1
    return cluster


@subkernel
def contract_clusters(
    graph: Hierarchy,
    member_count: int,
    clusters: IndexArray,
    members: IndexArray,
    slots: IndexArray,
) -> None:
    """Append the edges between the clusters of `members` to `graph`.

    `slots[c]` is one more than the position of the last edge to cluster c.
    """
    starts, neighbours, edge_weights, _ = graph
    position = unsigned(starts[clusters[members[0]]])
    for q in range(member_count):
        v = members[q]
        cluster = clusters[v]
        row_start = starts[cluster]
        for k in range(starts[v], starts[v + 1]):
            other = clusters[neighbours[k]]
            is_new = slots[other] <= row_start
            slot = position if is_new else unsigned(slots[other]) - unsigned(1)
            neighbours[position], edge_weights[position] = other, 0
            edge_weights[slot] += edge_weights[k]
            # An edge within the cluster is overwritten by the next.
            is_kept = other != cluster
            slots[other] = slot + unsigned(1) if is_kept else unsigned(0)
            position += unsigned(is_new & is_kept)
        starts[cluster + 1] = position


@subkernel
def grow_side(
    graph: Hierarchy,
    low: int,
    high: int,
    root: int,
    total_weight: int,
    sides: IndexArray,
    queue: IndexArray,
) -> None:
    """Grow LEFT by breadth-first search from `root`, until it is as heavy as RIGHT.

    The vertices that remain in the queue are the separator.
    """
    starts, neighbours, _, vertex_weights = graph
    for v in range(low, high):
        sides[v] = RIGHT
    head, tail, left_weight, right_weight = 0, 0, 0, signed(total_weight)
    while left_weight < right_weight:
        if head == tail:  # The component is exhausted.
            while sides[root] != RIGHT:
                root = root + 1 if root + 1 < high else low
            queue[tail] = root
            tail += 1
            right_weight -= vertex_weights[root]
        v = queue[head]
        head += 1
        sides[v] = LEFT
        left_weight += vertex_weights[v]
        for k in range(starts[v], starts[v + 1]):
            u = neighbours[k]
            if sides[u] == RIGHT:
                sides[u], queue[tail] = SEPARATOR, u
                tail += 1
                right_weight -= vertex_weights[u]
