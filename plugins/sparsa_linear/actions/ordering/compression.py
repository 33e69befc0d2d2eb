"""Merge the unknowns that have equal rows, such as those of one mesh node, in any numbering."""

from typing import NamedTuple

import numpy as np

from sparsa import kernel
from sparsa.threads import in_parts, parts_for
from sparsa_linear.kernels.csr import (
    INDEX,
    MIN_NONZEROS_PER_THREAD,
    Csr,
    IndexArray,
    get_row_range,
    merge_patterns,
    transpose,
)
from sparsa_linear.operators.csr_matrix import Matrix

MIN_COMPRESSED_ROW_LENGTH = 7
"""Shorter rows seldom belong to nodes of several unknowns, so the search would not repay."""


class NodeGraph(NamedTuple):
    """A symmetric graph, with a self-loop at each node whose diagonal entries are stored."""

    starts: IndexArray
    neighbours: IndexArray
    weights: IndexArray
    """The number of unknowns of each node."""
    node_indices: IndexArray
    """The node of each unknown."""


def build_node_graph(A: Matrix) -> NodeGraph:
    """Return the compressed graph of A + Aᵀ."""
    if A.nnz <= MIN_COMPRESSED_ROW_LENGTH * A.n:
        indptr, indices, _ = A.get_symmetric_pattern()
        return NodeGraph(indptr, indices, np.ones(A.n, INDEX), np.arange(A.n, dtype=INDEX))
    # If only negligible entries lack a transpose, it is cheaper to add those after compression.
    is_deferred = "equals_transpose" in A.facts and "symmetric_pattern" not in A.facts
    indptr, indices, _ = A.csr if is_deferred else A.get_symmetric_pattern()
    starts, neighbours, weights, node_indices = merge_equal_rows(indptr, indices)
    if is_deferred:
        pattern = Csr(starts, neighbours, A.csr.data[: len(neighbours)])
        starts, neighbours, _ = merge_patterns(pattern, transpose(pattern))[0]
    return NodeGraph(starts, neighbours, weights, node_indices)


def expand_node_order(graph: NodeGraph, nodes: IndexArray) -> IndexArray:
    """Return the unknowns of each of `nodes` in turn."""
    if len(nodes) == len(graph.node_indices):
        return nodes
    return list_unknowns(graph.weights, graph.node_indices, nodes)


@kernel
def list_unknowns(weights: IndexArray, node_indices: IndexArray, nodes: IndexArray) -> IndexArray:
    cursors, order, count = np.empty(len(nodes), INDEX), np.empty(len(node_indices), INDEX), 0
    for q in range(len(nodes)):
        cursors[nodes[q]], count = count, count + weights[nodes[q]]
    for i in range(len(order)):
        order[cursors[node_indices[i]]] = i
        cursors[node_indices[i]] += 1
    return order


@in_parts
def hash_rows(
    chunk_index: int, chunk_count: int, indptr: IndexArray, indices: IndexArray, hashes: IndexArray
) -> None:
    """Fill `hashes` from each row's columns. A row with no diagonal entry gets 0."""
    for i in range(*get_row_range(chunk_index, chunk_count, indptr)):
        total, diagonal_count = INDEX(0), INDEX(0)
        for k in range(indptr[i], indptr[i + INDEX(1)]):
            total = INDEX(total + INDEX(indices[k] * indices[k]))
            diagonal_count = INDEX(diagonal_count + INDEX(indices[k] == i))
        hashes[i] = INDEX(2) * total + INDEX(1) if diagonal_count else INDEX(0)


@kernel
def merge_equal_rows(
    indptr: IndexArray, indices: IndexArray
) -> tuple[IndexArray, IndexArray, IndexArray, IndexArray]:
    """Return the fields of a `NodeGraph`. The first unknown of a node supplies its sorted row."""
    n, node_count = len(indptr) - 1, 0
    hashes, node_indices = np.empty(n, INDEX), np.empty(n, INDEX)
    weights, is_merged = np.zeros(n, INDEX), np.zeros(n, np.uint8)
    hash_rows(parts_for(len(indices), MIN_NONZEROS_PER_THREAD), indptr, indices, hashes)
    for i in range(n):
        if is_merged[i]:
            continue
        node_indices[i], weights[node_count] = node_count, 1
        start, length = indptr[i], indptr[i + 1] - indptr[i]
        for k in range(start, indptr[i + 1] if hashes[i] else start):
            j = indices[k]
            if (hashes[j] == hashes[i]) & (j > i) and indptr[j + 1] - indptr[j] == length:
                difference_count = 0
                for offset in range(length):
                    difference_count += indices[start + offset] != indices[indptr[j] + offset]
                if not difference_count:
                    node_indices[j], is_merged[j] = node_count, 1
                    weights[node_count] += 1
        node_count += 1
    if node_count == n:
        return indptr, indices, weights, node_indices
    starts, neighbours = np.zeros(node_count + 1, INDEX), np.empty(len(indices) + 1, INDEX)
    edge_count = 0
    for i in range(n):
        if not is_merged[i]:
            for k in range(indptr[i], indptr[i + 1]):
                neighbours[edge_count] = node_indices[indices[k]]
                edge_count += 1 - is_merged[indices[k]]
            starts[node_indices[i] + 1] = edge_count
    return starts, neighbours[:edge_count], weights[:node_count], node_indices
