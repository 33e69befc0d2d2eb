"""Generate matrices with permuted equations or strongly coupled unknowns."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from sparsa_linear.training.generators.grids import build_laplacian, draw_grid_shape
from sparsa_linear.training.generators.networks import draw_graph


def _randomise_values(pattern: sp.sparray, rng: Generator, decades: float) -> sp.csr_array:
    """Return `pattern` with random values whose magnitudes span `decades`."""
    A = sp.csr_array(pattern, dtype=float)
    A.data = rng.standard_normal(A.nnz) * 10 ** (decades * rng.uniform(-1, 0, A.nnz))
    return A


def _regularise_and_scale(A: sp.sparray, rng: Generator) -> sp.csr_array:
    """Return `A` with an added diagonal and randomly scaled rows."""
    A = sp.csr_array(A + sp.diags_array(rng.uniform(0.3, 1) * (abs(A).sum(axis=1) + 0.1)))
    return sp.diags_array(10 ** (rng.uniform(0, 4) * rng.uniform(-1, 1, A.shape[0]))) @ A


def build_flowsheet(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a process flowsheet: units that are coupled by forward and recycle streams."""
    block_size, row_density = int(rng.integers(4, 40)), rng.uniform(1.5, 12)
    block_count = int(entry_count / (block_size * (1.6 * row_density + 1))) + 3
    unit_pattern, stream_pattern = (
        rng.random((block_size, block_size)) < density / block_size
        for density in (row_density, row_density / 4)
    )
    couplings = sp.eye_array(block_count, k=-1) + rng.choice([0, 1]) * sp.eye_array(
        block_count, k=1
    )
    couplings += sp.diags_array((rng.random(block_count) < 0.2).astype(float)) @ draw_graph(
        block_count, 1, rng
    )
    A = sp.kron(sp.eye_array(block_count), unit_pattern, "csr") + sp.kron(
        couplings, stream_pattern, "csr"
    )
    A.eliminate_zeros()
    order = (
        np.arange(block_count * block_size)
        .reshape(block_count, block_size)[:, rng.permutation(block_size)]
        .ravel()
    )
    return _regularise_and_scale(_randomise_values(A, rng, 3), rng)[
        np.roll(order, rng.integers(3 * block_size))
    ]


def build_simplex_basis(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a row-permuted matrix that is triangular except for a few spike columns."""
    degree = rng.uniform(1.5, 7)
    n = int(entry_count / (degree + 1)) + 30
    W = draw_graph(n, degree, rng)
    spikes = sp.diags_array((rng.random(n) < 10 ** rng.uniform(-2.3, -0.7)).astype(float))
    A = _regularise_and_scale(
        _randomise_values(sp.tril(W + W.T, -1) + sp.triu(W + W.T, 1) @ spikes, rng, 1), rng
    )
    return A[rng.permutation(n)]


def build_collocation(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the block-bidiagonal matrix of a boundary-value problem, optionally bordered."""
    block_size = int(np.exp(rng.uniform(0.7, 3)))
    block_count = int(entry_count / (2 * block_size * block_size)) + 3
    block_pattern = sp.eye_array(block_count) + sp.eye_array(block_count, k=rng.choice([-1, 1]))
    block_pattern += sp.eye_array(block_count, k=block_count - 1) * rng.choice([0, 1])
    A = _randomise_values(sp.kron(block_pattern, np.ones((block_size, block_size)), "csr"), rng, 1)
    n, border_width = A.shape[0], rng.choice([0, 0, 1, 4])
    border_selector = sp.diags_array((np.arange(n) < border_width).astype(float), format="csr")[
        :, :border_width
    ]
    border_rows = sp.csr_array(rng.standard_normal((border_width, n)) / np.sqrt(n))
    A = _regularise_and_scale(
        A + border_selector @ border_rows + rng.choice([0, 1]) * (border_selector @ border_rows).T,
        rng,
    )
    return A[np.roll(np.arange(n), rng.choice([0, block_size // 2]))]


def build_frame(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the stiffness matrix of a weakly supported frame."""
    block_size = int(rng.choice([2, 3, 6]))
    node_count = entry_count / (7 * block_size**2) + 10
    W = (
        build_laplacian(draw_grid_shape(node_count, rng))
        if rng.random() < 0.6
        else draw_graph(int(node_count), 2, rng)
    )
    edges, n = sp.triu(abs(W) + abs(W.T), 1).tocoo(), W.shape[0]
    identity = sp.eye_array(n, format="csr")
    D = sp.kron(identity[edges.row] - identity[edges.col], sp.eye_array(block_size), "csr")
    strains = rng.standard_normal((edges.nnz, block_size, block_size)) * 10 ** rng.uniform(
        -2, 0, (block_size, 1)
    )
    B = sp.bsr_array((strains, np.arange(edges.nnz), np.arange(edges.nnz + 1))) @ D
    supports = np.repeat(np.arange(n) < 0.03 * n, block_size).astype(float) + 10 ** rng.uniform(
        -7, -2
    )
    return sp.csr_array(B.T @ B + sp.diags_array(supports))


def build_coupled_fields(entry_count: float, rng: Generator) -> sp.sparray:
    """Return several coupled fields on a grid, with a weak diagonal."""
    field_count = int(rng.integers(2, 7))
    A = build_laplacian(
        draw_grid_shape(entry_count / (3 * field_count**2), rng, int(rng.choice([2, 2, 3])))
    )
    local_pattern, neighbour_pattern = rng.random((2, field_count, field_count)) < [
        [[0.6]],
        [[0.4]],
    ]
    couplings = sp.kron(A, neighbour_pattern, "csr") + sp.kron(
        sp.eye_array(A.shape[0]), local_pattern, "csr"
    )
    couplings.eliminate_zeros()
    diffusivities = sp.diags_array(10 ** rng.uniform(-1, 0.5, field_count))
    A = sp.csr_array(
        sp.kron(A, diffusivities, "csr")
        + 10 ** rng.uniform(-1, 0.5) * _randomise_values(couplings, rng, 1)
    )
    layout: Any = rng.choice(["C", "C", "F"])
    order = np.arange(A.shape[0]).reshape(-1, field_count).ravel(layout)
    return A[order][:, order]
