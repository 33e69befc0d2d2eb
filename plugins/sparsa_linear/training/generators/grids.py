"""Generate finite-difference and finite-volume matrices on rectangular grids."""

from functools import reduce

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

Shape = tuple[int, ...]


def draw_grid_shape(cell_count: float, rng: Generator, dimensions: int | None = None) -> Shape:
    """Return a random grid shape with about `cell_count` cells."""
    dimensions = dimensions or int(rng.choice([2, 3]))
    sides = np.exp(rng.choice([0.05, 0.05, 0.3, 1.0]) * rng.standard_normal(dimensions))
    sides *= (cell_count / sides.prod()) ** (1 / dimensions)
    return tuple(max(int(side), 3) for side in sides)


def _extend_along_axis(shape: Shape, axis: int, operator: sp.sparray) -> sp.csr_array:
    """Return the 1-D `operator` applied along `axis` of a grid of `shape`."""
    factors = [operator if k == axis else sp.eye_array(m) for k, m in enumerate(shape)]
    return sp.csr_array(reduce(lambda a, b: sp.kron(a, b, format="csr"), factors))


def _build_difference(shape: Shape, axis: int, is_dirichlet: bool = True) -> sp.csr_array:
    """Return the cell-to-face difference along `axis`, with boundary faces if `is_dirichlet`."""
    m = shape[axis]
    difference = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(m + 1, m), format="csr")
    return _extend_along_axis(shape, axis, difference if is_dirichlet else difference[1:-1])


def build_laplacian(shape: Shape) -> sp.csr_array:
    """Return the Dirichlet Laplacian on a grid of `shape`."""
    return sum(D.T @ D for D in (_build_difference(shape, axis) for axis in range(len(shape))))


def _draw_random_field(shape: Shape, rng: Generator) -> NDArray[np.float64]:
    """Return correlated noise of unit variance on a grid of `shape`."""
    field = gaussian_filter(rng.standard_normal(shape), rng.uniform(0.3, 5, len(shape)))
    return (field / field.std()).ravel()


def build_plain_diffusion(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a constant-coefficient Laplacian with an optional diagonal shift."""
    A = build_laplacian(draw_grid_shape(entry_count / 6, rng))
    return A + rng.choice([0, 0, 0, 10 ** rng.uniform(-4, 1)]) * sp.eye_array(A.shape[0])


def build_diffusion(entry_count: float, rng: Generator) -> sp.sparray:
    """Return diffusion with a rough, discontinuous or anisotropic conductivity."""
    shape = draw_grid_shape(entry_count / 6, rng)
    field = _draw_random_field(shape, rng)
    field = np.sign(field - 0.5) if rng.random() < 0.3 else field
    conductivity = np.exp(rng.uniform(0, 3.5) * field)
    is_dirichlet, anisotropy = rng.random() < 0.5, rng.choice([0, 0, 2])
    sinks = (rng.random(len(field)) < 10 ** rng.uniform(-3.5, -1)) & (not is_dirichlet)
    sinks[0] = True
    A = sp.diags_array(np.where(sinks, conductivity, 0.0))
    for axis in range(len(shape)):
        D = _build_difference(shape, axis, is_dirichlet)
        flux = 10 ** rng.uniform(-anisotropy, 0) / (abs(D) @ (1 / conductivity))
        A = A + D.T @ sp.diags_array(flux) @ D
    return A


def build_convection(entry_count: float, rng: Generator) -> sp.sparray:
    """Return convection-diffusion, with upwind or central differences."""
    shape = draw_grid_shape(entry_count / 6, rng)
    speed, is_upwind = 10 ** rng.uniform(-1.3, 1.5), rng.random() < 0.75
    coordinates = np.meshgrid(*(np.linspace(-1, 1, m) for m in shape), indexing="ij")
    x, y = coordinates[0].ravel(), coordinates[1].ravel()
    velocities = [np.full(len(x), velocity) for velocity in rng.standard_normal(3)]
    if rng.random() < 0.4:
        velocities[:2] = y * (1 - x**2), -x * (1 - y**2)
    A = build_laplacian(shape)
    for axis, m in enumerate(shape):
        backward_difference = _extend_along_axis(
            shape, axis, sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(m, m))
        )
        velocity = speed * velocities[axis]
        backward_weight = np.maximum(velocity, 0) if is_upwind else velocity / 2
        A = (
            A
            + sp.diags_array(backward_weight) @ backward_difference
            + sp.diags_array(backward_weight - velocity) @ backward_difference.T
        )
    return A + rng.choice([0, 0, 0.1]) * sp.eye_array(len(x))


def build_helmholtz(entry_count: float, rng: Generator) -> sp.sparray:
    """Return an undamped or damped Helmholtz operator."""
    shape = draw_grid_shape(entry_count / 7, rng, int(rng.choice([2, 2, 3])))
    wavenumber = (
        2
        * np.pi
        / rng.uniform(8, 60)
        * np.exp(rng.choice([0, 0.1]) * _draw_random_field(shape, rng))
    )
    damping = 1j * 10 ** rng.uniform(-3, 0) if rng.random() < 0.7 else 0
    return build_laplacian(shape) - sp.diags_array(wavenumber**2 * (1 + damping))


def build_schroedinger(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a Hamiltonian with a magnetic field, or its Crank-Nicolson step."""
    A = build_laplacian(draw_grid_shape(entry_count / 8, rng))
    couplings = sp.triu(A, 1, format="csr")
    couplings = couplings.astype(complex)
    couplings.data *= np.exp(1j * rng.uniform(0, 0.5) * rng.standard_normal(couplings.nnz))
    H = couplings + couplings.conj().T + sp.diags_array(A.diagonal())
    return H if rng.random() < 0.5 else sp.eye_array(H.shape[0]) + 10 ** rng.uniform(-1, 1) * 1j * H


def build_fourth_order(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a squared Laplacian with an optional diagonal shift."""
    A = build_laplacian(draw_grid_shape(entry_count / 15, rng, int(rng.choice([2, 2, 2, 3]))))
    return A @ A + rng.choice([0, 10 ** rng.uniform(-4, 0)]) * sp.eye_array(A.shape[0])


def build_reaction_diffusion(entry_count: float, rng: Generator) -> sp.sparray:
    """Return an implicit step for several species that diffuse and react."""
    species_count = int(rng.integers(2, 6))
    A = build_laplacian(draw_grid_shape(entry_count / (species_count * (species_count + 5)), rng))
    rates = np.eye(species_count) + 0.4 * rng.standard_normal((species_count, species_count))
    mobility = sp.diags_array(10 ** rng.uniform(-1, 2.5, species_count))
    return sp.kron(A, mobility, "csr") + sp.kron(sp.eye_array(A.shape[0]), rates, "csr")


def build_staggered_flow(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a Stokes or Darcy saddle-point matrix on a staggered grid."""
    shape = draw_grid_shape(entry_count / 24, rng, int(rng.choice([2, 2, 3])))
    gradient = sp.vstack([_build_difference(shape, axis) for axis in range(len(shape))])
    faces = [
        tuple(m + 1 if k == axis else m for k, m in enumerate(shape)) for axis in range(len(shape))
    ]
    viscous = sp.block_diag([build_laplacian(face) for face in faces])
    drag = sp.eye_array(viscous.shape[0])
    return sp.block_array([[viscous if rng.random() < 0.6 else drag, gradient], [gradient.T, None]])


def build_whittaker_smoother(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a weighted diagonal plus a penalty on differences of order 1 to 3."""
    order = int(rng.integers(1, 4))
    n = int(entry_count / (2 * order + 1)) + 8
    D = sp.eye_array(n, format="csr")
    for _ in range(order):
        D = D[1:] - D[:-1]
    weights = rng.uniform(0.2, 1, n) if rng.random() < 0.5 else np.ones(n)
    return sp.diags_array(weights) + 10 ** rng.uniform(0, 6) * D.T @ D
