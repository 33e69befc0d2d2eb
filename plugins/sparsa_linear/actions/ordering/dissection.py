"""Nested dissection (George, 1973) by the level sets of a few breadth-first searches.

A level separates the earlier levels from the later ones, in the graph and in any subgraph. The
levels from a few distant landmark vertices therefore serve as coordinates, and the recursive
bisection reads no edges. A separator needs only the vertices of a level that are adjacent to the
next: they get the odd coordinate 2·level + 1, and the others 2·level. On meshes the quality is near
that of a multilevel partitioner, at a small fraction of its cost. On graphs of small diameter the
separators are large, and minimum degree is used instead.
"""

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import fetch_and_increment, in_parts, parts_for
from sparsa_linear.actions.ordering.compression import build_node_graph, expand_node_order
from sparsa_linear.actions.ordering.minimum_degree import compute_amd_ordering, get_dense_threshold
from sparsa_linear.analysis.cost_model import estimate_factor_entries
from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import INDEX, IndexArray, signed, unsigned
from sparsa_linear.operators.csr_matrix import Matrix

LANDMARK_COUNT = 6
MAX_LEAF_SIZE = 10
"""A subgraph with at most this many nodes keeps its order."""
MIN_SIDE_FRACTION = 0.2
"""A separator is penalised if either side has less than this fraction of the subgraph."""
MIN_NODES_PER_THREAD = 1500
TOTAL_WORK_RATIO = 12
"""The whole factorisation of a mesh takes about this multiple of its separators' own work."""
MAX_MESH_WORK_FACTOR = 2
"""Factorising the separators of a mesh takes less than this times n² operations, even in 3-D."""
MIN_AMD_WORK_RATIO = 300
"""A second ordering is cheap if the separators cost more than this many passes over A."""


def compute_dissection_ordering(A: Matrix) -> Transform:
    """Return the dissection ordering of A + Aᵀ, or minimum degree if the separators are poor."""
    A.limits.start_threads()
    graph = build_node_graph(A)
    nodes, separator_work = dissect_graph(*graph[:3])
    work = separator_work / 3 * (A.n / len(nodes)) ** 3
    if work > max(MAX_MESH_WORK_FACTOR * A.n**2, MIN_AMD_WORK_RATIO * A.pass_work):
        amd_ordering = compute_amd_ordering(A)
        if amd_ordering.fill and amd_ordering.fill[1] < 2 * work:
            return amd_ordering
    order = expand_node_order(graph, nodes)
    total_work = max(TOTAL_WORK_RATIO * work, A.nnz**2 / A.n)
    fill = estimate_factor_entries(float(A.n), float(A.nnz), total_work), total_work
    return Transform(rows=order, columns=order, fill=fill)


@kernel
def dissect_graph(
    starts: IndexArray, neighbours: IndexArray, weights: IndexArray
) -> tuple[IndexArray, float]:
    """Return the order of the nodes, and the sum of the cubed sizes of its separators.

    A subgraph that is not bisected counts as a separator. Each row of `records` holds a node's
    coordinates, its index and its weight.
    """
    node_count = len(weights)
    coordinates = np.empty((LANDMARK_COUNT, node_count), np.int32)
    nodes = np.empty(node_count, INDEX)
    subgraphs = compute_coordinates(starts, neighbours, coordinates, nodes)
    records = np.empty((node_count, LANDMARK_COUNT + 2), np.int32)
    for q in range(node_count):
        for axis in range(LANDMARK_COUNT):
            records[q, axis] = coordinates[axis, nodes[q]]
        records[q, LANDMARK_COUNT], records[q, LANDMARK_COUNT + 1] = nodes[q], weights[nodes[q]]
    workspace = np.empty_like(records)
    chunk_count = parts_for(node_count, MIN_NODES_PER_THREAD)
    work = 0.0
    # Bisect until there are two subgraphs per thread, and then dissect each one recursively.
    while chunk_count > 1 and 0 < len(subgraphs) < 2 * chunk_count:
        halves = np.empty((2 * len(subgraphs), 2), np.int64)
        work += bisect_subgraphs(
            chunk_count, records, workspace, subgraphs, halves, np.zeros(1, np.int64)
        )
        subgraphs = halves
    work += bisect_subgraphs(
        chunk_count, records, workspace, subgraphs, subgraphs[:0], np.zeros(1, np.int64)
    )
    for q in range(node_count):
        nodes[q] = records[q, LANDMARK_COUNT]
    return nodes, work


@kernel
def compute_coordinates(
    starts: IndexArray, neighbours: IndexArray, coordinates: IndexArray, nodes: IndexArray
) -> IndexArray:
    """Fill `coordinates`, and list the nodes by connected component in `nodes`.

    Return the bounds of the components larger than a leaf. Dense nodes would make every distance
    short, so they are excluded from the searches and ordered last.
    """
    node_count = len(nodes)
    dense_threshold, sparse_count = get_dense_threshold(node_count), node_count
    queue, min_level = np.empty(node_count + 1, INDEX), np.empty(node_count, np.int32)
    for v in range(node_count):
        is_dense = starts[v + 1] - starts[v] > dense_threshold
        for axis in range(LANDMARK_COUNT):
            coordinates[axis, v] = -2 if is_dense else -1
        min_level[v] = -1
        if is_dense:
            sparse_count -= 1
            nodes[sparse_count] = v
    subgraphs = np.empty((node_count // MAX_LEAF_SIZE + 1, 2), np.int64)
    subgraph_count = 0
    listed_count = 0
    for root in range(node_count):
        if coordinates[0, root] != -1:
            continue
        size = assign_levels(starts, neighbours, root, coordinates[0], queue)
        members = nodes[listed_count : listed_count + size]
        for q in range(size):
            members[q] = queue[q]
        if size == sparse_count:  # The original order has better cache locality.
            q = 0
            for v in range(node_count):
                if coordinates[0, v] >= 0:
                    members[q] = v
                    q += 1
        for axis in range(1, LANDMARK_COUNT if size > MAX_LEAF_SIZE else 0):
            # The next landmark is farthest from the others. Ties go to minimum degree: a corner.
            best_score, landmark = -1, root
            for q in range(size):
                v = members[q]
                level = coordinates[axis - 1, v] >> 1
                min_level[v] = level if axis == 1 or level < min_level[v] else min_level[v]
                score = (signed(min_level[v]) + 1 << 32) - signed(starts[v + 1] - starts[v])
                best_score, landmark = (
                    (score, signed(v)) if score > best_score else (best_score, landmark)
                )
            assign_levels(starts, neighbours, landmark, coordinates[axis], queue)
        if size > MAX_LEAF_SIZE:
            subgraphs[subgraph_count, 0] = listed_count
            subgraphs[subgraph_count, 1] = listed_count + size
            subgraph_count += 1
        listed_count += size
    return subgraphs[:subgraph_count]


@subkernel
def assign_levels(
    starts: IndexArray, neighbours: IndexArray, root: int, coordinate: IndexArray, queue: IndexArray
) -> int:
    """Set `coordinate` for each node reachable from `root`, and return their number.

    The coordinate −1 marks an unvisited node.
    """
    queue[0], coordinate[root] = root, 0
    head, tail = unsigned(0), unsigned(1)
    while head < tail:
        v = queue[head]
        next_coordinate, touches_next = coordinate[v] + 2, 0
        for k in range(starts[v], starts[v + unsigned(1)]):
            u = neighbours[k]
            neighbour_coordinate = coordinate[u]
            if neighbour_coordinate == -1:
                coordinate[u], queue[tail] = next_coordinate, u
                tail += unsigned(1)
            touches_next |= (neighbour_coordinate == next_coordinate) | (neighbour_coordinate == -1)
        coordinate[v] += touches_next
        head += unsigned(1)
    return signed(tail)


@in_parts
def bisect_subgraphs(
    chunk_index: int,
    chunk_count: int,
    records: IndexArray,
    workspace: IndexArray,
    subgraphs: IndexArray,
    halves: IndexArray,
    counter: IndexArray,
) -> float:
    """Bisect each of `subgraphs` once into `halves`, or recursively if `halves` is empty.

    Threads claim subgraphs through `counter`. Return the sum of the cubed separator sizes.
    """
    work = 0.0
    stack = np.empty((len(records) // MAX_LEAF_SIZE + 2, 2), np.int64)
    counts = np.empty(LANDMARK_COUNT * (2 * len(records) + 6), np.int32)
    while True:
        subgraph = fetch_and_increment(counter)
        if subgraph >= len(subgraphs):
            break
        stack[0, 0], stack[0, 1], depth = subgraphs[subgraph, 0], subgraphs[subgraph, 1], 1
        while depth:
            depth -= 1
            low, high = stack[depth, 0], stack[depth, 1]
            middle, end = bisect_subgraph(records[low:high], workspace[low:high], counts)
            work += float(high - low - end) ** 3  # Integers sum exactly in any order.
            for side in range(2):
                start, stop = (low + middle, low + end) if side == 1 else (low, low + middle)
                if len(halves):
                    halves[2 * subgraph + side, 0], halves[2 * subgraph + side, 1] = start, stop
                elif stop - start > MAX_LEAF_SIZE:
                    stack[depth, 0], stack[depth, 1] = start, stop
                    depth += 1
    return work


@subkernel
def bisect_subgraph(
    records: IndexArray, workspace: IndexArray, counts: IndexArray
) -> tuple[int, int]:
    """Reorder `records` as left side, right side and separator. Return where the two sides end."""
    size, total_weight = len(records), 0
    if size <= MAX_LEAF_SIZE:
        return 0, 0
    # One pass builds all histograms. `counts` begins with each axis's range and histogram offset.
    lows = counts[:LANDMARK_COUNT]
    highs = counts[LANDMARK_COUNT:]
    bases = counts[2 * LANDMARK_COUNT :]
    for axis in range(0, LANDMARK_COUNT, 3):
        a = d = records[0, axis]
        b = e = records[0, axis + 1]
        c = g = records[0, axis + 2]
        for q in range(size):
            x, y, z = records[q, axis], records[q, axis + 1], records[q, axis + 2]
            a, b, c, d, e, g = min(a, x), min(b, y), min(c, z), max(d, x), max(e, y), max(g, z)
        lows[axis] = a
        lows[axis + 1] = b
        lows[axis + 2] = c
        highs[axis] = d
        highs[axis + 1] = e
        highs[axis + 2] = g
    bin_count = 3 * LANDMARK_COUNT
    for axis in range(LANDMARK_COUNT):
        bases[axis], bin_count = bin_count - lows[axis], bin_count + highs[axis] - lows[axis] + 1
    for k in range(3 * LANDMARK_COUNT, bin_count):
        counts[k] = 0
    for q in range(size):
        weight = records[q, LANDMARK_COUNT + 1]
        total_weight += weight
        for axis in range(LANDMARK_COUNT):
            counts[unsigned(bases[axis] + records[q, axis])] += weight
    min_cost, best_axis, level = np.inf, -1, 0
    for axis in range(LANDMARK_COUNT):
        left_weight = counts[bases[axis] + lows[axis]]
        for value in range(lows[axis] + 1, highs[axis]):
            level_weight = counts[unsigned(bases[axis] + value)]
            right_weight = total_weight - left_weight - level_weight
            cost = (level_weight + 0.5) * (
                1 if min(left_weight, right_weight) >= MIN_SIDE_FRACTION * total_weight else 4
            )
            if value & 1 and cost < min_cost * left_weight * right_weight:
                min_cost, best_axis, level = cost / left_weight / right_weight, axis, value
            left_weight += level_weight
    if best_axis < 0:
        return 0, 0
    left, right, separator_start = 0, 0, size
    for q in range(size):
        value = records[q, best_axis]
        target, position = (
            (records, left)
            if value < level
            else (workspace, right if value > level else separator_start - 1)
        )
        for k in range(LANDMARK_COUNT + 2):
            target[unsigned(position), k] = records[q, k]
        left, right = left + (value < level), right + (value > level)
        separator_start -= value == level
    for q in range(size - left):
        source = q if q < right else size - 1 - (q - right)
        for k in range(LANDMARK_COUNT + 2):
            records[left + q, k] = workspace[source, k]
    return left, left + right
