"""Generate the matrices of estimation, control and power networks."""

import math

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from sparsa_linear.training.generators.grids import build_laplacian, draw_grid_shape
from sparsa_linear.training.generators.networks import draw_graph


def build_incidence(sources: np.ndarray, targets: np.ndarray, n: int) -> sp.csr_array:
    """Return the edge-to-node differences of a graph on `n` nodes."""
    identity = sp.eye_array(n, format="csr")
    return identity[sources] - identity[targets]


def build_factor_graph(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the normal equations of a trajectory with loop closures, or with shared landmarks."""
    block_size = int(rng.choice([2, 3, 3, 6]))
    n = int(entry_count / (4 * block_size**2)) + 10
    closures = rng.integers(n, size=int(n * 10 ** rng.uniform(-1.5, 0)))
    partners = (closures + rng.geometric(10 ** rng.uniform(-2.5, -1), len(closures))) % n
    if rng.random() < 0.3:
        partners = rng.integers(max(n // 200, 3), size=len(closures))
    sources, targets = np.r_[np.arange(1, n), closures], np.r_[np.arange(n - 1), partners]
    J = sp.kron(build_incidence(sources, targets, n), np.ones((block_size, block_size)), "csr")
    J.data *= rng.standard_normal(J.nnz)
    return J.T @ J + 10 ** rng.uniform(-6, 0) * sp.eye_array(J.shape[1])


def build_optimal_control(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the KKT matrix of a problem that is constrained by Poisson's equation."""
    K = build_laplacian(draw_grid_shape(entry_count / 17, rng, 2 if rng.random() < 0.8 else 3))
    n = K.shape[0]
    controls = sp.eye_array(n, format="csc")[:, rng.random(n) < rng.choice([0.05, 1.0])]
    weights = 10 ** (
        rng.uniform(-4, 0) + rng.uniform(0, 3) * rng.uniform(-1, 1, n + controls.shape[1])
    )
    J = sp.hstack([K, controls])
    regularisation = -rng.choice([0, 1e-8]) * sp.eye_array(n)
    return sp.block_array([[sp.diags_array(weights), J.T], [J, regularisation]])


def build_integrated_circuit(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the matrix of small cells with local wiring, one-way gains and a few supply rails."""
    n = int(entry_count / 5.5) + 40
    cell_size = int(rng.integers(4, 40))
    nodes = np.tile(np.arange(n), 2)[: int(n * rng.uniform(1, 2))]
    partners = np.minimum(
        nodes // cell_size * cell_size + rng.integers(cell_size, size=len(nodes)), n - 1
    )
    rails = rng.integers(n, size=int(rng.integers(1, 6)))
    supplied = rng.integers(n, size=int(n * 10 ** rng.uniform(-2, -0.5)))
    edges = build_incidence(
        np.r_[nodes, supplied], np.r_[partners, rng.choice(rails, len(supplied))], n
    )
    conductances = sp.diags_array(10 ** (rng.uniform(1, 4) * rng.uniform(-1, 1, edges.shape[0])))
    drivers = rng.integers(n, size=n // cell_size * int(rng.integers(1, 4)))
    loads = (drivers + rng.geometric(3 / (cell_size * math.sqrt(n)), len(drivers))) % n
    gains = sp.csr_array((rng.standard_normal(len(drivers)), (loads, drivers)), (n, n))
    return edges.T @ conductances @ edges + gains + 10 ** rng.uniform(-4, -1) * sp.eye_array(n)


def build_power_flow(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the admittance matrix of a nearly planar network, or its real Jacobian."""
    W = draw_graph(int(entry_count / 12) + 20, 2, rng, is_local=True)
    W = W + W.T
    Y = (rng.uniform(0.05, 0.5) - 1j) * (sp.diags_array(W.sum(axis=1) + 1e-3) - W)
    return Y if rng.random() < 0.3 else sp.block_array([[-Y.imag, Y.real], [-Y.real, -Y.imag]])
