"""Methods for meshes: nested dissection, the fill probe, multigrid, and refreshed set-ups."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import splu
from skfem import Basis, ElementTetP1, ElementVector, MeshTet, condense
from skfem.models.elasticity import linear_elasticity

from sparsa_linear import solve
from sparsa_linear.actions.direct.supernodal.actions import build_supernodal, probe_fill
from sparsa_linear.actions.multigrid.hierarchy import build_multigrid
from sparsa_linear.actions.ordering.dissection import compute_dissection_ordering
from sparsa_linear.actions.ordering.minimum_degree import compute_amd_ordering
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix


def count_factor_entries(A, order=slice(None)):
    """Return SuperLU's count of the entries of L, for `A` permuted by `order`."""
    options = {"SymmetricMode": True}
    return splu(sp.csc_array(sp.csr_array(A)[order][:, order]), "NATURAL", 0, options=options).L.nnz


def count_iterations(A, route):
    result = solve(A, np.random.default_rng(0).standard_normal(A.shape[0]), route=route)
    assert result.converged, result
    return len(result.attempts[0].residuals)


def build_elasticity_matrix(m):
    basis = Basis(MeshTet.init_tensor(*[np.linspace(0, 1, m)] * 3), ElementVector(ElementTetP1()))
    K = linear_elasticity(1, 1).assemble(basis)
    return condense(K, D=basis.get_dofs(lambda x: x[0] == 0), expand=False)


def test_dissection_has_less_fill_than_amd_in_three_dimensions():
    A = build_stencil_matrix(16, 0.0, 0.0, 0.0)
    assert count_factor_entries(
        A, compute_dissection_ordering(build_matrix(A)).rows
    ) < 0.8 * count_factor_entries(A, compute_amd_ordering(build_matrix(A)).rows)


@given(st.integers(1, 400), st.sampled_from([0.3, 1, 4]), st.integers(1, 3), st.booleans())
def test_dissection_returns_permutation_for_any_graph(n, degree, block_size, has_hub):
    A = sp.lil_array(sp.random_array((n, n), density=min(degree / n, 1), rng=n) + sp.eye_array(n))
    if has_hub:
        A[0, :] = 1
    A = sp.kron(A, np.ones((block_size, block_size)))
    assert sorted(compute_dissection_ordering(build_matrix(A)).rows) == list(range(n * block_size))


def test_probe_fill_matches_superlu_up_to_explicit_zeros():
    A = build_stencil_matrix(12, 0.0, 0.0, 0.0)
    assert (
        count_factor_entries(A)
        <= probe_fill(build_matrix(A)).fill[0]
        <= 1.25 * count_factor_entries(A)
    )


def test_multigrid_detects_block_size_and_scales_on_elasticity():
    assert [
        build_matrix(A).summary.block
        for A in (build_elasticity_matrix(9), build_stencil_matrix(12, 0.0, 0.0, 0.0))
    ] == [3, 1]
    assert count_iterations(build_elasticity_matrix(14), "multigrid > cg") < 1.5 * count_iterations(
        build_elasticity_matrix(7), "multigrid > cg"
    )


def test_multigrid_finds_components_that_are_numbered_in_turn():
    A = sp.csr_array(build_elasticity_matrix(10))
    order = np.arange(A.shape[0]).reshape(-1, 3).T.ravel()
    interleaved_count = count_iterations(A, "multigrid > cg")
    assert count_iterations(A[order][:, order], "multigrid > cg") < 1.4 * interleaved_count


@pytest.mark.parametrize("phase", [1, 1j])
def test_rigid_body_modes_speed_up_multigrid_on_slender_beam(phase):
    mesh = MeshTet.init_tensor(np.arange(61.0), np.arange(4.0), np.arange(4.0))
    basis = Basis(mesh, ElementVector(ElementTetP1()))
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    A = phase * linear_elasticity(1, 1).assemble(basis)[free][:, free]
    rotations = [np.cross(axis, mesh.p.T).ravel() for axis in np.eye(3)]
    modes = np.column_stack([np.tile(np.eye(3), (mesh.nvertices, 1)), *rotations])[free]
    b = np.ones(len(free))
    plain, hinted = (solve(A, b, route="multigrid > cg", near_null=B) for B in (None, modes))
    assert_allclose(hinted.x, splu(sp.csc_array(A)).solve(b), rtol=1e-5, atol=1e-3)
    assert len(hinted.attempts[0].residuals) < 0.5 * len(plain.attempts[0].residuals)


def test_flow_multigrid_scales_under_strong_convection():
    small, large = (
        count_iterations(build_stencil_matrix(m, 5.0, 2.0), "flow_multigrid > bicgstab")
        for m in (40, 160)
    )
    assert large < 2 * small


def test_supernodal_refresh_accepts_unsymmetric_values():
    A = build_stencil_matrix(20, 0.0, 0.0)
    B, x = sp.csr_array(A + 0.5 * sp.tril(A)), np.arange(400.0)
    assert_allclose(
        build_supernodal(build_matrix(A)).refresh(build_matrix(B)).apply(B @ x), x, atol=1e-10
    )


@pytest.mark.parametrize("smooth", ["both", "up", "none"])
def test_multigrid_refresh_reuses_aggregates(smooth):
    A, r = build_stencil_matrix(30, 0.0, 0.0), np.arange(900.0)
    M = build_multigrid(build_matrix(A), 0.25, smooth)
    assert_allclose(4 * M.refresh(build_matrix(4 * A)).apply(r), M.apply(r), rtol=1e-6)


def test_dissection_keeps_fill_low_on_small_diameter_graph():
    """Each vertex is adjacent to two of a few centres, whose degrees are too low for hubs."""
    n, centre_count = 6000, 60
    neighbours = np.random.default_rng(0).integers(centre_count, size=2 * n)
    B = sp.csr_array((np.ones(2 * n), (np.arange(2 * n) // 2, neighbours)), (n, n))
    A = B + B.T + 500 * sp.eye_array(n)
    order = compute_dissection_ordering(build_matrix(A)).rows
    assert count_factor_entries(A[order][:, order]) < 5 * n
