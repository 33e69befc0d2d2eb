"""Generate finite-element matrices on distorted meshes, with scikit-fem."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem as fem
from numpy.random import Generator
from scipy.spatial import Delaunay
from skfem.helpers import curl, dd, ddot, div, dot, grad, inner, sym_grad

from sparsa_linear.training.generators.grids import draw_grid_shape

# The mesh type, the element, and the approximate entries per grid cell of a scalar field.
SCALAR_ELEMENTS = (
    (fem.MeshTri, fem.ElementTriP1, 7),
    (fem.MeshTri, fem.ElementTriP2, 46),
    (fem.MeshQuad, fem.ElementQuad1, 9),
    (fem.MeshQuad, fem.ElementQuad2, 64),
    (fem.MeshTet, fem.ElementTetP1, 15),
    (fem.MeshTet, fem.ElementTetP1, 15),
    (fem.MeshTet, fem.ElementTetP2, 220),
    (fem.MeshHex, fem.ElementHex1, 27),
)


def _build_mesh(mesh_type: Any, cell_count: float, rng: Generator) -> Any:
    """Return a mesh of about `cell_count` perturbed unit cells, optionally retriangulated."""
    shape = draw_grid_shape(cell_count, rng, 2 if mesh_type in (fem.MeshTri, fem.MeshQuad) else 3)
    mesh = mesh_type.init_tensor(*(np.arange(m + 1.0) for m in shape))
    points, interior_nodes = mesh.p.copy(), mesh.interior_nodes()
    points[:, interior_nodes] += rng.choice([0.1, 0.15, 0.22]) * rng.uniform(
        -1, 1, points[:, interior_nodes].shape
    )
    if mesh_type is fem.MeshTri and rng.random() < 0.4:
        return mesh_type(points, np.ascontiguousarray(Delaunay(points.T).simplices.T))
    return mesh_type(points, mesh.t)


def _assemble_form(basis: Any, form: Any, test_basis: Any = None) -> sp.csr_array:
    """Return the matrix of the bilinear `form` on `basis` and `test_basis`."""
    return sp.csr_array(fem.BilinearForm(form).assemble(basis, test_basis or basis))


def _apply_dirichlet_condition(
    A: sp.sparray, basis: Any, rng: Generator, is_whole_boundary: bool
) -> sp.sparray:
    """Constrain the boundary or one side, by elimination, identity rows or a penalty."""
    is_fixed = np.zeros(A.shape[0], bool)
    is_fixed[basis.get_dofs(None if is_whole_boundary else lambda x: x[0] == 0).all()] = True
    method = rng.choice(["remove", "identity", "penalty"], p=[0.8, 0.12, 0.08])
    if method == "remove":
        return sp.csr_array(A)[~is_fixed][:, ~is_fixed]
    if method == "identity":
        return sp.diags_array((~is_fixed).astype(float)) @ A + sp.diags_array(
            is_fixed.astype(float)
        )
    return A + sp.diags_array(np.where(is_fixed, 10 ** rng.uniform(8, 30), 0.0))


def build_scalar_field(entry_count: float, rng: Generator) -> sp.sparray:
    """Return steady or transient heat conduction, with optional convection."""
    mesh_type, element, density = SCALAR_ELEMENTS[rng.integers(len(SCALAR_ELEMENTS))]
    basis = fem.Basis(_build_mesh(mesh_type, entry_count / density, rng), element())
    capacity = 10 ** rng.uniform(-2, 1.5) if rng.random() < 0.5 else 0
    velocity = 10 ** rng.uniform(-1, 0.7) if rng.random() < 0.25 else 0
    A = _assemble_form(
        basis, lambda u, v, _: dot(grad(u), grad(v)) + (capacity * u + velocity * grad(u)[0]) * v
    )
    return (
        A
        if capacity and not velocity
        else _apply_dirichlet_condition(A, basis, rng, rng.random() < 0.7)
    )


def build_elasticity(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the stiffness matrix of linear elasticity."""
    mesh_type, element, density = SCALAR_ELEMENTS[rng.choice([0, 0, 1, 2, 4, 4, 4, 6, 7])]
    dimensions = 2 if mesh_type in (fem.MeshTri, fem.MeshQuad) else 3
    mesh = _build_mesh(mesh_type, entry_count / (density * dimensions**2), rng)
    basis = fem.Basis(mesh, fem.ElementVector(element()), intorder=3 if density in (64, 27) else 2)
    bulk_modulus = rng.choice([1, 1.5, 2, 10 ** rng.uniform(0.5, 3)])
    A = _assemble_form(
        basis, lambda u, v, _: 2 * ddot(sym_grad(u), sym_grad(v)) + bulk_modulus * div(u) * div(v)
    )
    return _apply_dirichlet_condition(10 ** rng.uniform(0, 11) * A, basis, rng, rng.random() < 0.25)


def _build_unstructured_mesh(vertex_count: float, dimensions: int, rng: Generator) -> Any:
    """Return a Delaunay mesh of a box with holes, which may be thin, and graded towards a point."""
    shape = np.array(draw_grid_shape(1.3 * vertex_count, rng, dimensions)) + 1
    points = np.indices(tuple(shape)).reshape(dimensions, -1).T.astype(float)
    is_interior = (points > 0) & (points < shape - 1)
    points += is_interior * rng.uniform(-0.4, 0.4, points.shape)
    cells = Delaunay(points).simplices
    volumes = abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]))
    is_kept = volumes > 1e-3
    for centre in shape * rng.uniform(0.3, 1, (rng.integers(4), dimensions)):
        is_kept &= np.linalg.norm(points[cells[:, 0]] - centre, axis=1) > 0.25 * shape.min()
    radii = np.linalg.norm(points / shape.max(), axis=1, keepdims=True)
    points *= (radii + 0.05) ** rng.choice([0, 0.5, 1])
    vertices, cells = np.unique(cells[is_kept], return_inverse=True)
    mesh_type = fem.MeshTri if dimensions == 2 else fem.MeshTet
    return mesh_type(points[vertices].T.copy(), cells.T.copy())


def build_unstructured_model(entry_count: float, rng: Generator) -> sp.sparray:
    """Return a static, transient or mass matrix of conduction or elasticity, on a Delaunay mesh."""
    mesh_type, element, density = SCALAR_ELEMENTS[rng.choice([0, 1, 4, 4, 4, 6])]
    dimensions, is_solid = 2 if mesh_type is fem.MeshTri else 3, rng.random() < 0.5
    component_count = dimensions if is_solid else 1
    mesh = _build_unstructured_mesh(entry_count / (density * component_count**2), dimensions, rng)
    basis = fem.Basis(mesh, fem.ElementVector(element()) if is_solid else element(), intorder=2)
    contrast, interface = 10 ** rng.choice([0, 0, 1, 3]), np.median(mesh.p[1])
    capacity = 10 ** rng.uniform(-4, 3) if density < 20 and rng.random() < 0.6 else 0

    def compute_integrand(u: Any, v: Any, w: Any) -> Any:
        if is_solid:
            energy = 2 * ddot(sym_grad(u), sym_grad(v)) + 2 * div(u) * div(v)
        else:
            energy = dot(grad(u), grad(v))
        return np.where(w.x[1] > interface, contrast, 1) * energy + capacity * inner(u, v)

    A = _assemble_form(basis, compute_integrand)
    if rng.random() < 0.3:  # Some packages number the components one after the other.
        order = np.arange(basis.N).reshape(-1, component_count).T.ravel()
        return A[order][:, order] + 1e-6 * sp.diags_array(A.diagonal()[order])
    return A if capacity else _apply_dirichlet_condition(A, basis, rng, False)


def build_plate(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the matrix of a clamped plate, with Morley elements."""
    basis = fem.Basis(_build_mesh(fem.MeshTri, entry_count / 46, rng), fem.ElementTriMorley())
    return _apply_dirichlet_condition(
        _assemble_form(basis, lambda u, v, _: ddot(dd(u), dd(v))), basis, rng, True
    )


def build_viscous_flow(entry_count: float, rng: Generator) -> sp.sparray:
    """Return the Stokes or Oseen matrix, with Taylor-Hood elements."""
    mesh_type, velocity_element, pressure_element, density = (
        (fem.MeshTri, fem.ElementTriP2, fem.ElementTriP1, 170),
        (fem.MeshQuad, fem.ElementQuad2, fem.ElementQuad1, 230),
        (fem.MeshTet, fem.ElementTetP2, fem.ElementTetP1, 1500),
    )[rng.choice(3, p=[0.6, 0.2, 0.2])]
    velocity_basis = fem.Basis(
        _build_mesh(mesh_type, entry_count / density, rng),
        fem.ElementVector(velocity_element()),
        intorder=4,
    )
    velocity = 10 ** rng.uniform(-1, 1) if rng.random() < 0.4 else 0
    K = _assemble_form(
        velocity_basis, lambda u, v, _: ddot(grad(u), grad(v)) + velocity * dot(grad(u)[:, 0], v)
    )
    B = _assemble_form(
        velocity_basis, lambda u, q, _: div(u) * q, velocity_basis.with_element(pressure_element())
    )
    return _apply_dirichlet_condition(
        sp.block_array([[K, B.T], [B, None]]), velocity_basis, rng, False
    )


def build_electromagnetic(entry_count: float, rng: Generator) -> sp.sparray:
    """Return an eddy-current or wave matrix, with edge elements."""
    mesh_type, element, density = (fem.MeshTet, fem.ElementTetN1, 110)
    if rng.random() < 0.25:
        mesh_type, element, density = fem.MeshTri, fem.ElementTriN1, 15
    basis = fem.Basis(_build_mesh(mesh_type, entry_count / density, rng), element())
    curl_curl = _assemble_form(basis, lambda u, v, _: inner(curl(u), curl(v)))
    phase = (1, 1, 1, 1j, -1)[rng.integers(5)]
    mass = phase * 10 ** rng.uniform(-4, 0) * _assemble_form(basis, lambda u, v, _: dot(u, v))
    return _apply_dirichlet_condition(curl_curl + mass, basis, rng, True)
