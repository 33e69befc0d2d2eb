"""Smoothed aggregation that interpolates given near-null vectors (Vaněk, Mandel and Brezina, 1996).

Whole nodes are aggregated. Each aggregate becomes a coarse node, with one unknown for each vector
that is linearly independent on it.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparsa_linear.actions.multigrid.coarsening import build_aggregates, compute_strength
from sparsa_linear.actions.multigrid.gapped_csr import (
    GappedCsr,
    convert_from_scipy,
    convert_to_scipy,
)
from sparsa_linear.kernels.csr import FloatArray, IndexArray

NODE_STRENGTH = 0.05
"""Large aggregates offset the several coarse unknowns that each has."""
MIN_RELATIVE_EIGENVALUE = 1e-12
POWER_STEP_COUNT = 8


class Candidates(NamedTuple):
    vectors: FloatArray
    """One near-null vector in each column."""
    node_indices: IndexArray
    """The node of each unknown."""


def build_candidate_prolongator(
    A: GappedCsr, candidates: Candidates
) -> tuple[sp.csr_array, Candidates]:
    """Return the smoothed prolongator of `A`, and the candidates of the coarse level."""
    matrix = convert_to_scipy(A, len(A.starts))
    T, coarse_candidates = fit_candidates(candidates.vectors, aggregate_nodes(matrix, candidates))
    inverse_diagonal = 1 / matrix.diagonal()
    x = np.random.default_rng(0).standard_normal(len(inverse_diagonal))
    for _ in range(POWER_STEP_COUNT):
        x = inverse_diagonal * (matrix @ (x / np.linalg.norm(x)))
    # The power method underestimates the spectral radius by about a tenth.
    weights = sp.diags_array(4 / 3 / (1.1 * np.linalg.norm(x)) * inverse_diagonal)
    return T - weights @ (matrix @ T), coarse_candidates


def aggregate_nodes(A: sp.csr_array, candidates: Candidates) -> sp.csr_array:
    """Return the matrix that is 1 where an unknown (row) belongs to an aggregate (column)."""
    nodes = build_indicator(candidates.node_indices, int(candidates.node_indices.max()) + 1)
    couplings = sp.csr_array(nodes.T) @ (abs(A) @ nodes)
    graph = convert_from_scipy(
        2 * sp.diags_array(couplings.diagonal(), format="csr") - couplings, float
    )
    connections = np.empty(len(graph.columns), np.uint8)
    compute_strength(graph, np.empty(0, np.uint8), NODE_STRENGTH, connections)
    aggregates, aggregate_count = build_aggregates(graph, connections)
    return build_indicator(aggregates[candidates.node_indices], aggregate_count)


def build_indicator(labels: IndexArray, label_count: int) -> sp.csr_array:
    """Return the matrix with a 1 in column `labels[i]` of each row i, if that column exists."""
    (rows,) = np.nonzero(labels < label_count)
    return sp.csr_array((np.ones(len(rows)), (rows, labels[rows])), (len(labels), label_count))


def fit_candidates(B: FloatArray, membership: sp.csr_array) -> tuple[sp.csr_array, Candidates]:
    """Return T with orthonormal columns, each within one aggregate, and the C with TC = `B`."""
    (n, aggregate_count), vector_count = membership.shape, B.shape[1]
    B = B / np.maximum(np.linalg.norm(B, axis=0), 1e-300)
    grams = np.stack([membership.T @ (column.conj()[:, None] * B) for column in B.T], axis=1)
    eigenvalues, bases = np.linalg.eigh(grams)
    is_independent = eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues[:, -1:]
    norms = np.sqrt(np.where(is_independent, eigenvalues, 1.0))[:, None, :]
    rows, aggregates = membership.nonzero()
    blocks = B[rows, None, :] @ (bases / norms)[aggregates]
    T = sp.bsr_array((blocks, aggregates, membership.indptr), (n, aggregate_count * vector_count))
    coarse_vectors = (bases * norms).conj().mT[is_independent]
    coarse_candidates = Candidates(coarse_vectors, np.nonzero(is_independent)[0])
    return T.tocsr()[:, is_independent.ravel()], coarse_candidates
