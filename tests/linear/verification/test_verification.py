"""The status of a solve on ill-conditioned, singular and badly scaled systems."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.linalg import LinAlgError, norm
from numpy.testing import assert_allclose
from scipy.sparse.linalg import splu
from support.networks import build_neumann_matrix

from sparsa_linear import solve, spsolve
from sparsa_linear.files.gallery import build_stencil_matrix

ITERATIVE_ROUTES = ["jacobi > cg", "ilu0 > cg", "ilu0 > bicgstab", "ilu0 > gmres", "multigrid > cg"]


def scale_symmetrically(A):
    """Return a matrix of the same rank whose rows do not sum to zero."""
    D = sp.diags_array(np.random.default_rng(0).uniform(1, 2, A.shape[0]))
    return sp.csr_array(D @ A @ D)


@pytest.mark.parametrize("route", [None, *ITERATIVE_ROUTES])
@pytest.mark.parametrize("leak", [1e-7, 1e-9, 1e-11])
def test_solve_resolves_weakly_excited_mode(route, leak):
    """The body has only a weak ground, so a wrong offset leaves almost no residual."""
    A = build_neumann_matrix((12, 12)) + leak * sp.eye_array(144)
    x = np.random.default_rng(0).uniform(0.5, 1.5, 144)
    result = solve(A, A @ x, route=route)
    assert result.converged or route
    assert not result.converged or norm(result.x - x) < 1e-3 * norm(x)


@pytest.mark.parametrize(
    "route", [None, *ITERATIVE_ROUTES, *(f"equilibrate > {r}" for r in ITERATIVE_ROUTES)]
)
def test_verification_sees_past_penalty_rows(route):
    A = build_stencil_matrix(15, 0.0, 0.0) + sp.diags_array(1e30 * (np.arange(225) < 15))
    x = np.random.default_rng(0).uniform(0.5, 1.5, 225)
    result = solve(A, A @ x, route=route)
    assert result.converged or route in ITERATIVE_ROUTES
    assert not result.converged or norm(result.x - x) < 1e-4 * norm(x)


def test_rounding_floor_is_reported_and_usable():
    n = 100_000
    A, i = build_stencil_matrix(n, 0.0) * 1.1, np.arange(1.0, n + 1)
    result = solve(A, np.ones(n))
    assert not result.converged
    assert "floor" in result.status
    for x in result.x, spsolve(A, np.ones(n)):
        assert_allclose(x, i * (n + 1 - i) / 2.2, rtol=1e-5)


@pytest.mark.parametrize("velocities", [(0.0, 0.0), (1.0, 0.2), (0.0, 0.0, 0.0)])
@pytest.mark.parametrize("is_smooth", [True, False])
def test_spsolve_matches_residual_of_superlu(velocities, is_smooth):
    A = sp.csc_array(build_stencil_matrix(22 if len(velocities) == 3 else 150, *velocities))
    b = np.ones(A.shape[0]) if is_smooth else np.random.default_rng(0).standard_normal(A.shape[0])
    scipy_residual = norm(b - A @ splu(A).solve(b))
    assert norm(b - A @ spsolve(A, b)) <= max(1e-13 * norm(b), 100 * scipy_residual)


SINGULAR_MATRICES = {
    "neumann": build_neumann_matrix((15, 15)),
    "scaled": scale_symmetrically(build_neumann_matrix((15, 15))),
    "two bodies": sp.block_diag(
        [
            scale_symmetrically(build_neumann_matrix((8, 8))),
            build_neumann_matrix((6, 6)),
            build_stencil_matrix(5, 0.0),
        ],
        format="csr",
    ),
    "markov": sp.diags_array(np.linspace(1, 3, 100))
    @ build_neumann_matrix((10, 10))
    @ sp.diags_array(np.linspace(2, 1, 100)),
    "structural": sp.csr_array([[1.0, 2, 3, 1], [4, 0, 0, 0], [5, 0, 0, 0], [0, 1, 0, 2]]),
    "unused unknown": sp.block_diag([build_stencil_matrix(9, 1.0), [[0.0]]], format="csr"),
}


@pytest.mark.parametrize("A", SINGULAR_MATRICES.values(), ids=SINGULAR_MATRICES)
def test_consistent_singular_system_gets_moderate_solution(A):
    x = np.random.default_rng(0).standard_normal(A.shape[0])
    b, result = A @ x, solve(A, A @ x)
    assert result.converged, result
    for solution in result.x, spsolve(A, b):
        assert norm(b - A @ solution) <= 1e-8 * norm(b)
        assert norm(solution) <= 100 * norm(x)


@pytest.mark.parametrize("name", ["neumann", "structural", "unused unknown"])
def test_status_reports_non_unique_solution(name):
    A = SINGULAR_MATRICES[name]
    route = "least_squares" if name == "structural" else None
    assert "not unique" in solve(A, A @ np.arange(A.shape[0]), route=route).status


@pytest.mark.parametrize("A", SINGULAR_MATRICES.values(), ids=SINGULAR_MATRICES)
@pytest.mark.parametrize("fraction", [1, 1e-5])
def test_inconsistent_system_has_no_solution(A, fraction):
    rng = np.random.default_rng(0)
    b = A @ rng.standard_normal(A.shape[0]) + fraction * rng.uniform(1, 2, A.shape[0])
    result = solve(A, b)
    assert not result.converged
    assert result.status.startswith("no solution"), result
    with pytest.raises(LinAlgError, match="no solution"):
        spsolve(A, b)


@pytest.mark.parametrize("route", [None, *ITERATIVE_ROUTES])
@pytest.mark.parametrize("spring", [2e-3, 1.0])
def test_solve_resolves_large_body_grounded_at_one_node(route, spring):
    A = build_neumann_matrix((150, 150)) + sp.diags_array(spring * (np.arange(22500) == 0))
    x = np.random.default_rng(0).standard_normal(22500) + 0.02
    result = solve(A, A @ x, route=route)
    assert result.converged or route
    assert not result.converged or norm(result.x - x) < 1e-4 * norm(x)


@pytest.mark.parametrize("route", ["ilu0 > bicgstab", "milu0 > gmres", "flow_multigrid > bicgstab"])
@pytest.mark.parametrize("velocity", [0.01, 1.0, 30.0])
def test_error_estimate_holds_for_convection(route, velocity):
    A, x = (
        build_stencil_matrix(120, velocity, velocity / 3),
        np.random.default_rng(0).uniform(0.5, 1.5, 14400),
    )
    result = solve(A, A @ x, route=route)
    assert norm(result.x - x) <= (result.error_estimate + 1e-14) * norm(x) <= 1.1e-4 * norm(x)


def test_status_names_unsupported_part():
    A = sp.block_diag(
        [build_stencil_matrix(30, 0.0, 0.0, 0.0), build_neumann_matrix((100, 100))], format="csr"
    )
    status = solve(A, np.ones(A.shape[0])).status
    assert "the component of 10,000 unknowns that includes 27000 is singular" in status
    assert "b sums to 1e+04" in status


def test_status_names_empty_row():
    assert solve(np.diag([1.0, 0, 2]), [1, 2.5, 3]).status.endswith(
        "row 1 of A is empty but b[1] = 2.5"
    )


@pytest.mark.parametrize(
    ("a_scale", "b_scale"), [(1, 1e250), (1, 1e-250), (1e200, 1), (1e-200, 1e-5)]
)
@pytest.mark.parametrize("route", [None, "ilu0 > cg"])
def test_solve_handles_extreme_scales(a_scale, b_scale, route, system):
    A, b, x = system("real symmetric")
    assert_allclose(
        solve(a_scale * A, b_scale * b, route=route).x / b_scale * a_scale, x, atol=1e-6
    )


@pytest.mark.parametrize(("a_scale", "b_scale"), [(1e-300, 1e300), (1e300, 1e-300)])
def test_solve_refuses_x_beyond_double_range(a_scale, b_scale):
    result = solve(a_scale * np.eye(2), [b_scale, b_scale])
    assert not result.converged
    assert "beyond the range" in result.status


@pytest.mark.heavy
def test_solve_handles_real_singular_matrices(shared):
    solved_count = 0
    for path in sorted((shared / "matrices/singular").glob("*.npz")):
        A, rng = sp.load_npz(path), np.random.default_rng(0)
        for is_consistent in True, False:
            b = rng.uniform(0.5, 1.5, A.shape[0])
            b = A @ b if is_consistent else b
            result = solve(A, b, time_limit=20)
            assert not result.converged or norm(b - A @ result.x) <= 2e-8 * norm(b), path.name
            solved_count += is_consistent and result.converged
    assert solved_count >= 27


@pytest.mark.parametrize("penalty", [1e9, 1e30])
def test_penalty_row_does_not_hide_inconsistency(penalty):
    A, b = np.array([[penalty, 0, 0], [0, 1, 1], [0, 1, 1]]), [penalty, 1, 2]
    assert not solve(A, b).usable


def test_spsolve_refuses_an_inconsistency_beyond_single_precision():
    assert_allclose(spsolve(np.ones((2, 2)), [1, 1 + 1e-8]).sum(), 1, rtol=1e-7)
    with pytest.raises(LinAlgError):
        spsolve(np.ones((2, 2)), [1, 1 + 1e-6])


def test_ill_conditioned_matrix_is_not_reported_singular():
    A = build_stencil_matrix(5000, 0.0)
    assert "ill-conditioned" in solve(A @ A, np.ones(5000)).status


def test_error_estimate_holds_for_zero_residual():
    result = solve([[1e14 + 1, -1e14], [-1e14, 1e14 + 1]], [1, 1])
    assert abs(result.x - 1).max() <= 2 * result.error_estimate


@pytest.mark.parametrize("route", [None, "rslab > gmres", "ldl > bicgstab", "supernodal > gmres"])
@pytest.mark.parametrize("gap", [1, 1e-4])
def test_huge_x_does_not_hide_inconsistency(route, gap):
    assert not solve([[1, 2j], [3, 6j]], [1, 3 - gap], route=route).usable


@pytest.mark.parametrize("route", ["jacobi > cg", "markowitz > refine"])
def test_guess_with_zero_residual_is_not_reported_exact(route):
    A, x0 = np.array([[1 + 1e-14, -1], [-1, 1 + 1e-14]]), np.full(2, 1.37)
    b = A @ x0
    expected = b[0] / (A[0, 0] - 1)
    result = solve(A, b, x0=x0, route=route)
    assert result.status != "solved"
    assert result.error_estimate >= abs(result.x[0] / expected - 1)
