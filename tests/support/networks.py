"""Matrices of conductances on grids."""

import numpy as np
import scipy.sparse as sp


def list_grid_edges(shape):
    """Return the two end nodes of each edge of a regular grid."""
    nodes = np.arange(np.prod(shape)).reshape(shape)
    ends = [[np.delete(nodes, end, axis).ravel() for axis in range(len(shape))] for end in (-1, 0)]
    return np.concatenate(ends[0]), np.concatenate(ends[1])


def build_network(tails, heads, conductances, ground, reverse_conductances=None):
    """Return the graph Laplacian of the edges, plus the diagonal `ground`."""
    forward = np.broadcast_to(conductances, len(tails)).astype(float)
    backward = forward if reverse_conductances is None else reverse_conductances
    entries = np.r_[forward, backward], (np.r_[tails, heads], np.r_[heads, tails])
    links = sp.csr_array(entries, shape=(len(ground),) * 2)
    return sp.csr_array(sp.diags_array(links.sum(axis=1) + ground) - links)


def build_neumann_matrix(shape, conductances=1.0):
    """Return the Laplacian of a grid. Constants are its null space."""
    return build_network(*list_grid_edges(shape), conductances, np.zeros(np.prod(shape)))


def build_coupled_grids(shape, chain_length, sink, conductance):
    """Return two grids that a chain joins. Only the first is grounded, by `sink` at each node."""
    n, (tails, heads) = np.prod(shape), list_grid_edges(shape)
    chain = np.r_[n - 1, 2 * n + np.arange(chain_length - 1), n]
    return build_network(
        np.r_[tails, n + tails, chain[:-1]],
        np.r_[heads, n + heads, chain[1:]],
        np.r_[np.ones(2 * len(tails)), np.full(chain_length, conductance)],
        np.r_[np.full(n, sink), np.zeros(n + chain_length - 1)],
    )
