"""Generate matrices of graphs, circuits, optimisation problems and simple structures."""

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.spatial import KDTree


def draw_graph(n: int, degree: float, rng: Generator, is_local: bool = False) -> sp.csr_array:
    """Return a weighted nearest-neighbour, ring or (unless `is_local`) power-law graph."""
    sources, kind = np.repeat(np.arange(n), max(int(degree), 1)), rng.integers(2 if is_local else 4)
    if kind == 0:
        points = rng.random((n, rng.integers(2, 4)))
        points = points[np.argsort(points[:, 0])] if rng.random() < 0.5 else points
        targets = KDTree(points).query(points, len(sources) // n + 1)[1][:, 1:].ravel() % n
    elif kind == 1:
        targets = (sources + rng.geometric(10 ** rng.uniform(-2, -0.5), len(sources))) % n
    else:
        targets = rng.permutation(n)[
            (n * rng.random(len(sources)) ** rng.uniform(1, 4)).astype(int)
        ]
    weights = np.exp(rng.choice([0, 0, 1, 2]) * rng.standard_normal(len(sources)))
    return sp.csr_array((weights, (sources, targets)), (n, n))


def build_random_walk(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the matrix of a discounted Markov chain, as in PageRank."""
    degree = rng.uniform(3, 15)
    W = draw_graph(int(entry_count / (degree + 1)) + 20, degree, rng)
    P = sp.diags_array((1 - 10 ** rng.uniform(-3, -0.5)) / W.sum(axis=1)) @ W
    return sp.eye_array(P.shape[0]) - (P.T if rng.random() < 0.6 else P)


def build_graph_laplacian(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the shifted Laplacian of a random graph."""
    degree = rng.uniform(2, 10)
    W = draw_graph(int(entry_count / (2 * degree + 1)) + 20, degree, rng)
    W = W + W.T
    return sp.diags_array(W.sum(axis=1) + 10 ** rng.uniform(-4, 0)) - W


def build_circuit(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a modified nodal analysis matrix, with loops, gains and voltage sources."""
    n = int(entry_count / 4.5) + 20
    nodes = np.concatenate([np.arange(1, n), rng.integers(1, n, n // 4)])
    neighbours = np.maximum(nodes - rng.geometric(10 ** rng.uniform(-2, -0.5), len(nodes)), 0)
    W = sp.csr_array((10 ** rng.uniform(-3, 2, len(nodes)), (nodes, neighbours)), (n, n))
    G = sp.diags_array((W + W.T).sum(axis=1) + 1e-4) - W - rng.choice([1, 0.8]) * W.T
    sources = sp.eye_array(n, format="csr")[rng.choice(n, n // 50 + 1, replace=False)]
    return sp.block_array([[G, sources.T], [sources, None]])


def build_interior_point_step(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the KKT matrix or the normal equations of an interior-point step."""
    n = int(entry_count / 9) + 20
    m, geometric_probability = int(n * rng.uniform(0.2, 0.7)), 10 ** rng.uniform(-2, -0.5)
    rows = np.repeat(np.arange(m), 4)
    columns = (
        rows * n // m + rng.geometric(geometric_probability, len(rows)) * np.tile([0, 1, 1, -1], m)
    ) % n
    J = sp.csr_array((rng.standard_normal(len(rows)), (rows, columns)), (m, n))
    barrier = sp.diags_array(10 ** (rng.uniform(0, 4) * rng.uniform(-1, 1, n)))
    if rng.random() < 0.3:
        return J @ barrier @ J.T + 1e-6 * sp.eye_array(m)
    return sp.block_array([[barrier, J.T], [J, -rng.choice([0, 1e-8]) * sp.eye_array(m)]])


def build_structured_matrix(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a random diagonal, triangular, banded, block-diagonal or dense matrix."""
    kind = rng.choice(["diagonal", "triangular", "banded", "banded", "blocks", "full"])
    if kind == "diagonal":
        return sp.diags_array(rng.uniform(1, 2, int(entry_count / 3)))
    if kind == "triangular":
        W = sp.tril(draw_graph(int(entry_count / 4) + 20, 6, rng).T, -1)
        W = sp.diags_array(W.sum(axis=1) + 1.0) - W
        return W.T if rng.random() < 0.5 else W
    width = int(np.exp(rng.uniform(0, 3.5)))
    n = int(entry_count / (2 * width + 1)) + 2 * width
    if kind == "banded":
        offsets = range(-width, width + 1)
        A = sp.dia_array((rng.standard_normal((len(offsets), n)), offsets), (n, n))
    elif kind == "blocks":
        block_count, block_size = n // (2 * width), 2 * width
        blocks = rng.standard_normal((block_count, block_size, block_size))
        A = sp.bsr_array((blocks, np.arange(block_count), np.arange(block_count + 1)))
    else:
        width = int(np.sqrt(entry_count))
        A = sp.csr_array(rng.standard_normal((width, width)))
    A = A + A.T if rng.random() < 0.4 else A
    return A + rng.choice([0.3, 2, 5]) * np.sqrt(2 * width) * sp.eye_array(A.shape[0])
