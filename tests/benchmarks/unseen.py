"""Simulations of kinds that no policy is trained on, and that no setting was chosen by.

Each builder takes a resolution and returns a square sparse matrix.
"""

import itertools
from functools import partial

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.ndimage import gaussian_filter
from scipy.spatial import ConvexHull, KDTree
from simulations import apply_dirichlet_condition, build_perturbed_mesh
from skfem.helpers import div
from skfem.models import laplace, mass
from skfem.models.elasticity import linear_elasticity


def build_incidence(pairs, n):
    rows = np.repeat(np.arange(len(pairs)), 2)
    return sp.csr_array((np.tile([1.0, -1.0], len(pairs)), (rows, pairs.ravel())), (len(pairs), n))


def build_cahn_hilliard(m):
    """Return a Newton step for a concentration and its chemical potential, ordered by field."""
    basis = skfem.Basis(build_perturbed_mesh(skfem.MeshTri, m, 2), skfem.ElementTriP1())
    M, K = m**2 * mass.assemble(basis), laplace.assemble(basis)
    noise = gaussian_filter(np.random.default_rng(m).standard_normal((m + 1, m + 1)), 6).ravel()
    curvature = sp.diags_array(3 * np.tanh(3 * noise / noise.std()) ** 2 - 1)
    return sp.block_array([[M, 0.5 * K], [-M @ curvature - 2 * K, M]])


def build_consolidation(m):
    """Return Biot's equations for a soil: displacement and pore pressure."""
    solid = skfem.Basis(
        build_perturbed_mesh(skfem.MeshTri, m, 2), skfem.ElementVector(skfem.ElementTriP2())
    )
    fluid = solid.with_element(skfem.ElementTriP1())
    coupling = skfem.BilinearForm(lambda u, q, _: div(u) * q).assemble(solid, fluid)
    flow = 1e-3 * laplace.assemble(fluid) + 1e-2 * mass.assemble(fluid)
    A = sp.block_array([[linear_elasticity(2, 1).assemble(solid), -coupling.T], [-coupling, -flow]])
    return apply_dirichlet_condition(A, solid, lambda x: x[1] == 0)


def build_option_price(m):
    """Return an implicit step of Heston's equation, which has a mixed derivative."""
    s, v = sp.diags_array(np.arange(1.0, 2 * m + 1)), sp.diags_array(np.arange(1.0, m + 1) / m)

    def build_differences(k):
        first = sp.diags_array([-0.5, 0.5], offsets=[-1, 1], shape=(k, k))
        return first, sp.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(k, k))

    (Ds, Dss), (Dv, Dvv), eye = build_differences(2 * m), build_differences(m), sp.eye_array(m)
    along_v = 0.045 * m**2 * v @ Dvv + 1.5 * m * (0.04 * eye - v) @ Dv
    L = sp.kron(v, 0.5 * s @ s @ Dss) + sp.kron(eye, 0.03 * s @ Ds)
    L += sp.kron(along_v, sp.eye_array(2 * m)) - 0.2 * m * sp.kron(v @ Dv, s @ Ds)
    return sp.eye_array(2 * m * m) - 0.01 * L


def build_master_equation(m):
    """Return an implicit step for the probabilities of three reacting species."""
    counts, states = np.indices((m, m, m)).reshape(3, -1), np.arange(m**3)
    a, b, c = counts
    reactions = [
        *[((1, 0, 0), 0.4 * m + 0 * a), ((-1, 0, 0), 1.0 * a), ((0, 1, 0), 1.0 * a)],
        *[((-1, -1, 1), a * b / m), ((0, -1, 0), 0.5 * b), ((0, 0, -1), 0.7 * c)],
    ]
    Q = sp.csr_array((m**3, m**3))
    for change, rate in reactions:
        next_counts = counts + np.array(change)[:, None]
        rate = np.where(((next_counts >= 0) & (next_counts < m)).all(axis=0), rate, 0.0)
        targets = np.ravel_multi_index(next_counts, (m, m, m), mode="clip")
        Q = Q + sp.csr_array((rate, (targets, states)), Q.shape) - sp.diags_array(rate)
    return sp.eye_array(m**3) - 2 * Q


def build_meshless(m):
    """Return Poisson's equation by least-squares differences on scattered points."""
    points = build_perturbed_mesh(skfem.MeshTri, m, 2).p.T * m
    neighbours = KDTree(points).query(points, 13)[1]
    x, y = (points[neighbours] - points[:, None]).transpose(2, 0, 1)
    weights = np.exp(-(x**2 + y**2) / 2)
    fit = np.linalg.pinv(weights[..., None] * np.stack([x**0, x, y, x * x, x * y, y * y], axis=2))
    stencils = -2 * (fit[:, 3] + fit[:, 5]) * weights
    A = sp.csr_array((stencils.ravel(), neighbours.ravel(), 13 * np.arange(len(points) + 1)))
    is_interior = ((points > 0) & (points < m)).all(axis=1)
    return A[is_interior][:, is_interior]


def build_surface_fairing(n):
    """Return a step of curvature flow on a closed surface, with cotangent weights."""
    k = np.arange(n) + 0.5
    z, angle = 1 - 2 * k / n, np.pi * (1 + 5**0.5) * k
    points = np.c_[np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z]
    faces, A = ConvexHull(points).simplices, sp.eye_array(n) / 300
    points *= 1 + 0.2 * np.sin(4 * points[:, :1])
    for corner in range(3):
        i, j, apex = np.roll(faces, corner, axis=1).T
        u, v = points[i] - points[apex], points[j] - points[apex]
        D = build_incidence(np.c_[i, j], n)
        cotangents = (u * v).sum(axis=1) / np.linalg.norm(np.cross(u, v), axis=1)
        A = A + D.T @ sp.diags_array(cotangents / 2) @ D
    return A


def build_space_truss(m):
    """Return a roof of pin-jointed bars, four layers deep, on columns."""
    shape = m, m, 4
    joints = np.indices(shape).reshape(3, -1).T
    pairs = KDTree(joints).query_pairs(1.5, output_type="ndarray")
    rng = np.random.default_rng(m)
    D = build_incidence(pairs, len(joints))
    bars = D @ (joints + rng.uniform(-0.1, 0.1, joints.shape))
    axes = (sp.kron(sp.diags_array(bars[:, k]) @ D, np.eye(3)[k : k + 1], "csr") for k in range(3))
    B = sum(axes)
    is_free = np.repeat(((joints[:, :2] % 12).any(axis=1)) | (joints[:, 2] > 0), 3)
    return sp.csr_array(B.T @ sp.diags_array(rng.uniform(1e6, 3e6, len(pairs))) @ B)[is_free][
        :, is_free
    ]


def build_matting(m):
    """Return closed-form image matting: a Laplacian of 3 × 3 windows, with scribbles."""
    rng = np.random.default_rng(m)
    image = gaussian_filter(rng.standard_normal((m, m, 3)), (4, 4, 0))
    image = np.tanh(3 * image / image.std()) / 2 + 0.02 * rng.standard_normal(image.shape)
    pixel_indices = np.arange(m * m).reshape(m, m)
    windows = np.lib.stride_tricks.sliding_window_view(pixel_indices, (3, 3)).reshape(-1, 9)
    colours = image.reshape(-1, 3)[windows]
    colours -= colours.mean(axis=1, keepdims=True)
    covariance = colours.transpose(0, 2, 1) @ colours / 9 + 1e-5 * np.eye(3)
    local = np.eye(9) - (1 + colours @ np.linalg.solve(covariance, colours.transpose(0, 2, 1))) / 9
    coordinates = np.repeat(windows, 9, axis=1).ravel(), np.tile(windows, 9).ravel()
    return sp.csr_array((local.ravel(), coordinates)) + sp.diags_array(
        np.where(rng.random(m * m) < 0.02, 100.0, 0.0)
    )


def build_radiation(m):
    """Return 2-D discrete-ordinates transport, with eight directions and scattering."""
    backward_difference, blocks = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(m, m)), []
    for sx, sy, (a, b) in itertools.product([1, -1], [1, -1], [(0.35, 0.87), (0.87, 0.35)]):
        blocks.append(
            sp.kronsum(
                a * (backward_difference if sx > 0 else backward_difference.T),
                b * (backward_difference if sy > 0 else backward_difference.T),
            )
        )
    collisions = 0.3 * (np.eye(8) - 0.9 / 8)
    return sp.block_diag(blocks) + sp.kron(collisions, sp.eye_array(m * m), "csr")


def build_lattice_quarks(m):
    """Return Wilson's Dirac operator in a plane, with a random gauge field."""
    rng, A = np.random.default_rng(m), 2.1 * sp.eye_array(2 * m * m)
    cyclic_shift = sp.csr_array(np.roll(np.eye(m), 1, axis=1))
    shifts = sp.kron(cyclic_shift, sp.eye_array(m)), sp.kron(sp.eye_array(m), cyclic_shift)
    for shift, spin in zip(shifts, np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]]]), strict=True):
        hop = sp.diags_array(np.exp(0.4j * rng.standard_normal(m * m))) @ shift
        A = A - (sp.kron(hop, np.eye(2) - spin) + sp.kron(hop.conj().T, np.eye(2) + spin)) / 2
    return A


# The keys are part of the system names, which seed the right-hand sides.
KINDS = {
    "cahn_hilliard": (build_cahn_hilliard, (100, 280)),
    "consolidation": (build_consolidation, (40, 90)),
    "option_price": (build_option_price, (110, 300)),
    "master_equation": (build_master_equation, (28, 54)),
    "meshless": (build_meshless, (130, 340)),
    "surface_fairing": (build_surface_fairing, (30_000, 200_000)),
    "space_truss": (build_space_truss, (30, 72)),
    "matting": (build_matting, (110, 300)),
    "radiation": (build_radiation, (55, 130)),
    "lattice_quarks": (build_lattice_quarks, (100, 250)),
}
SYSTEMS = {
    f"{kind}-{m}": partial(build, m)
    for kind, (build, resolutions) in KINDS.items()
    for m in resolutions
}
