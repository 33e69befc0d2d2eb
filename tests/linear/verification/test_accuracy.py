"""The accuracy contract: answers that must be right, and systems that must not be refused."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import LinAlgError, norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator, eigsh
from support.extended_precision import measure_entry_errors, measure_error, solve_exactly
from support.hard_systems import build_hard_system, check_contract
from support.networks import (
    build_coupled_grids,
    build_network,
    build_neumann_matrix,
    list_grid_edges,
)

from sparsa_linear import Solver, factorized, inverse, solve, spsolve
from sparsa_linear.files.gallery import build_stencil_matrix

MAX_ERROR = 1e-4  # the square root of the default rtol


def build_poisson(side, dimension):
    return sp.csr_array(build_stencil_matrix(side, *[0.0] * dimension))


def draw_neumann_matrix(shape):
    edge_count = len(list_grid_edges(shape)[0])
    return build_neumann_matrix(shape, np.random.default_rng(0).uniform(0.5, 2, edge_count))


def alternate_signs(A):
    """Return a similar matrix that is no M-matrix, and the signs."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], A.shape[0])
    return sp.csr_array(sp.diags_array(signs) @ A @ sp.diags_array(signs)), signs


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6))
def test_hard_system_meets_the_contract(seed):
    report = check_contract(seed, *build_hard_system(seed, unknown_count=2500)[1:])
    assert report is None or report.violations == []


@pytest.mark.parametrize("route", [None, "ilu0 > cg"])
@pytest.mark.parametrize("is_m_matrix", [True, False])
@pytest.mark.parametrize("chain", [(10_000, 16, 1), (1000, 16, 1 / 16), (1000, 1, 2**-9)], ids=str)
def test_solve_resolves_weakly_coupled_subdomain(chain, is_m_matrix, route):
    A = build_coupled_grids((16, 16, 16), *chain)
    A, expected = (A, np.ones(A.shape[0])) if is_m_matrix else alternate_signs(A)
    result = solve(A, A @ expected, route=route)
    assert result.converged, result
    assert measure_error(result.x, expected) < min(MAX_ERROR, 10 * result.error_estimate)


def test_solve_resolves_high_contrast_inclusion():
    tails, heads = list_grid_edges((30, 30, 30))
    coordinates = np.indices((30, 30, 30)).reshape(3, -1) / 29
    is_inside, face = (abs(coordinates - 0.6) < 0.15).all(axis=0), 1.0 * (coordinates[0] == 0)
    conductances = np.where(is_inside[tails] != is_inside[heads], 2.0**-40, 1.0)
    result = solve(build_network(tails, heads, conductances, face), face)
    assert result.converged
    assert_allclose(result.x[is_inside], 1, rtol=1e-2)


@pytest.mark.parametrize("scale", [1e9, 1e12])
def test_solve_resolves_field_in_small_units(scale):
    P, identity, rng = build_poisson(20, 3), sp.eye_array(8000), np.random.default_rng(0)
    A = sp.block_array([[P + 10 * identity, None], [0.01 / scale * identity, P]])
    expected = np.r_[scale * rng.uniform(1, 2, 8000), rng.uniform(1, 2, 8000)]
    assert measure_error(solve(A, A @ expected).x[8000:], expected[8000:]) < MAX_ERROR


def test_spsolve_resolves_field_in_small_units():
    P, field = build_poisson(150, 2), np.random.default_rng(0).uniform(1, 2, 22_500)
    A = sp.block_diag([P + sp.eye_array(22_500), P])
    x = spsolve(A, A @ np.r_[field, 1e-15 * field])
    assert measure_error(x[22_500:], 1e-15 * field) < 1e-11


@pytest.mark.parametrize("shape", [(40, 40), (150, 150), (20, 20, 20)], ids=str)
@pytest.mark.parametrize("route", [None, "ilu0 > cg"])
def test_heat_method_resolves_far_field(shape, route):
    """The heat method normalises the gradient of a solution that decays exponentially."""
    A = build_neumann_matrix(shape) + sp.eye_array(np.prod(shape))
    b = 1.0 * (np.arange(A.shape[0]) == 0)
    x = spsolve(A, b) if route is None else factorized(A, route=route)(b)
    assert measure_entry_errors(x, solve_exactly(A, b)).max() < 1e-13


@pytest.mark.parametrize("route", ["multigrid > gmres", "dense > refine"])
def test_full_accuracy_gives_exact_zeros_in_homogeneous_rows(route):
    is_fixed, rng = np.arange(400) % 7 == 0, np.random.default_rng(0)
    A = sp.diags_array(1.0 * ~is_fixed) @ build_poisson(20, 2) + sp.diags_array(0.3 * is_fixed)
    b = rng.uniform(1, 2, 400) * ~is_fixed
    x = factorized(A, route=route)(b)
    assert not x[is_fixed].any()
    assert_allclose(x, np.linalg.solve(A.toarray(), b), atol=1e-13)


def build_diffusion_loop(n=200, time_step=0.1, step_count=1000):
    """Return A, a state of 1 Pa on top of 1e5 Pa, the steps, and the exact change."""
    A = sp.eye_array(n) + time_step * build_neumann_matrix((n,))
    mode, rate = np.cos(np.pi * (np.arange(n) + 0.5) / n), 2 - 2 * np.cos(np.pi / n)
    return A, 1e5 + mode, step_count, mode / (1 + time_step * rate) ** step_count - mode


@pytest.mark.parametrize("route", [None, "jacobi > cg"])
@pytest.mark.parametrize("uses_solver", [True, False])
def test_time_loop_accumulates_small_increments(route, uses_solver):
    A, start, step_count, expected_change = build_diffusion_loop()
    solver, x = Solver(route=route), start
    for _ in range(step_count):
        x = solver(A, x) if uses_solver else solve(A, x, x0=x, route=route).x
    assert measure_error(x - start, expected_change) < 1e-2


@pytest.mark.parametrize("uses_solver", [True, False])
def test_error_estimate_does_not_depend_on_an_earlier_rhs(uses_solver):
    weak_block = draw_neumann_matrix((20, 20)) + sp.diags_array(1e-12 * (np.arange(400) == 0))
    A = sp.block_diag([build_poisson(20, 2), weak_block], format="csr")
    x = np.random.default_rng(0).uniform(1, 2, 800)
    first, second = A @ (x * (np.arange(800) < 400)), A @ x
    if uses_solver:
        solver = Solver()
        solver.solve(A, first)
        result = solver.solve(A, second)
    else:
        result = solve(A, np.c_[first, second])
    error = measure_error(result.x.reshape(800, -1)[:, -1], solve_exactly(A, second))
    assert error < 10 * result.error_estimate


def test_error_estimate_holds_when_the_residual_rounds_to_zero():
    rng = np.random.default_rng(0)
    for _ in range(200):
        U, V = (np.linalg.qr(rng.standard_normal((2, 2)))[0] for _ in range(2))
        A = U @ np.diag([1, 1e-14]) @ V.T
        b = A @ rng.uniform(1, 2, 2)
        result = solve(A, b)
        assert measure_error(result.x, solve_exactly(A, b)) <= 10 * result.error_estimate


def test_rounding_floor_is_not_reported_where_a_smaller_residual_exists():
    A = sp.diags_array([np.ones(100), np.full(99, -2.1)], offsets=[0, -1])
    for seed in range(20):
        result = solve(A, A @ np.random.default_rng(seed).uniform(1, 2, 100))
        assert result.converged, result


def test_singular_block_is_reported_without_a_load():
    A = sp.block_diag([build_poisson(24, 3), build_neumann_matrix((5, 5))])
    assert "not unique" in solve(A, A @ np.ones(A.shape[0])).status


def test_spsolve_accepts_equations_in_large_units():
    P, scales = build_poisson(5, 2), np.where(np.arange(25) < 12, 1e20, 1.0)
    b = 1.0 * (scales == 1)
    expected = np.linalg.solve(P.toarray(), b)
    assert measure_error(spsolve(sp.diags_array(scales) @ P, b), expected) < 1e-13


def test_spsolve_accepts_a_growing_recurrence():
    A = sp.diags_array([np.ones(60), np.full(59, -2.0)], offsets=[0, -1])
    assert_array_equal(spsolve(A, np.eye(60)[0]), 2.0 ** np.arange(60))


@pytest.mark.parametrize("element_count", [500, 2000, 5000])
def test_cantilever_matches_analytic_deflection(element_count):
    """Hermite beam elements under a uniform load are exact at the nodes."""
    element = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4.0]])
    unknowns = 2 * np.arange(element_count)[:, None] + np.arange(4)
    indices = np.repeat(unknowns, 4, axis=1).ravel(), np.tile(unknowns, 4).ravel()
    K = sp.csr_array((np.tile(element.ravel(), element_count), indices))[2:, 2:]
    load = np.bincount(unknowns.ravel(), np.tile([0.5, 1 / 12, 0.5, -1 / 12], element_count))[2:]
    assert_allclose(spsolve(K, load)[-2], element_count**4 / 8, rtol=1e-12)
    result = solve(K, load)
    assert result.usable, result
    assert_allclose(result.x[-2], element_count**4 / 8, rtol=result.error_estimate)


def test_spsolve_converges_where_rounding_spoils_the_smallest_pivot():
    A = build_coupled_grids((8, 16, 16), chain_length=700, sink=2**-7, conductance=2**-31)
    b = A @ np.random.default_rng(0).standard_normal(A.shape[0])
    errors = [
        measure_error(factorized(A, route=f"{order} > supernodal")(b), solve_exactly(A, b))
        for order in ("amd", "dissection")
    ]
    assert max(errors) < 1e-12


def test_inverse_serves_eigsh_at_sigma_zero():
    L = draw_neumann_matrix((30, 30))
    values = eigsh(L, 4, sigma=0, OPinv=inverse(L))[0]
    assert_allclose(np.sort(values), np.linalg.eigvalsh(L.toarray())[:4], atol=1e-8)


def test_inverse_refuses_an_exactly_singular_matrix():
    with pytest.raises(LinAlgError):
        inverse(np.ones((2, 2))) @ np.array([1.0, 2.0])


def test_neumann_rhs_balanced_to_single_precision_is_usable():
    L, expected = draw_neumann_matrix((30, 30)), np.random.default_rng(1).random(900)
    b = (L @ expected).astype(np.float32).astype(float)
    assert measure_error(spsolve(L, b), expected - expected.mean()) < 1e-5
    result = solve(L, b, rtol=1e-12)
    assert (result.usable, result.converged) == (True, False)
    assert "single precision" in result.status


@pytest.mark.parametrize("offset", [1e-14, 1e-10])
@pytest.mark.parametrize("form", ["matrix", "operator", "two parts"])
@pytest.mark.parametrize("route", [None, "cg"])
def test_neumann_rhs_with_small_incompatibility_needs_one_attempt(offset, form, route):
    A, b = build_neumann_matrix((20, 20, 20), 0.1), np.random.default_rng(0).standard_normal(8000)
    b += offset - b.mean()
    if form == "two parts":
        A, b = sp.block_diag([A, build_poisson(10, 2)]), np.r_[b, np.ones(100)]
    result = solve(aslinearoperator(A) if form == "operator" else A, b, route=route)
    assert (result.converged, len(result.attempts)) == (True, 1), result
    assert norm(b - A @ result.x) <= 1e-8 * norm(b)
    assert abs(result.x[:8000].mean()) < 1e-10


def test_weak_uniform_ground_is_not_taken_for_a_null_space():
    A = build_neumann_matrix((16, 16, 16)) + 2.0**-48 * sp.eye_array(4096)
    assert_allclose(spsolve(A, np.ones(4096)), 2.0**48, rtol=1e-12)


def test_free_elastic_body_under_a_net_force_or_moment_has_no_solution():
    import skfem
    from skfem.models.elasticity import linear_elasticity

    mesh = skfem.MeshQuad.init_tensor(*[np.linspace(0, 1, 31)] * 2)
    K = linear_elasticity().assemble(skfem.Basis(mesh, skfem.ElementVector(skfem.ElementQuad1())))
    x, y = mesh.p - 0.5
    for load in np.c_[1 + 0 * x, -1 + 0 * y].ravel(), np.c_[-y, x].ravel():
        assert solve(K, load).status.startswith("no solution")


@pytest.mark.parametrize("has_constant_null_vector", [True, False])
def test_inconsistent_column_does_not_affect_other_columns(has_constant_null_vector):
    rng, L = np.random.default_rng(0), build_neumann_matrix((10, 10))
    if not has_constant_null_vector:
        L = alternate_signs(L)[0]
    consistent = L @ rng.random(100)
    B = np.c_[consistent, rng.random(100), 2 * consistent]
    result = solve(L, B)
    assert result.status.startswith("no solution")
    assert result.status.endswith("(column 1 of b)")
    assert_allclose(L @ result.x[:, [0, 2]], B[:, [0, 2]], atol=1e-8)


def test_probe_is_reported_to_the_callback_and_serves_later_solves():
    progress, rng = [], np.random.default_rng(0)
    solver = Solver(route="ilu0 > cg", callback=progress.append)
    stages = []
    for _ in range(2):
        assert solver.solve(build_poisson(30, 2), rng.random(900)).status == "solved"
        stages.append({step.stage for step in progress})
        progress.clear()
    assert ["verify" in names for names in stages] == [True, False]


@pytest.mark.parametrize("form", ["matrix", "operator", "five columns"])
def test_solver_resolves_a_small_change_from_its_first_step(form):
    A, start, step_count, expected_change = build_diffusion_loop(step_count=20)
    solver, x = Solver(route="cg"), np.outer(start, np.ones(5 if form == "five columns" else 1))
    for _ in range(step_count):
        x = solver.solve(aslinearoperator(A) if form == "operator" else A, x).x
    assert measure_error(x[:, -1] - start, expected_change) < 1e-2


@pytest.mark.parametrize("uses_solver", [True, False])
def test_time_loop_resolves_a_slow_field_beside_a_fast_one(uses_solver):
    A, start, step_count, expected_change = build_diffusion_loop(time_step=1.0, step_count=30)
    A, rng = sp.block_diag([A, A], format="csr"), np.random.default_rng(0)
    solver, x = Solver(route="jacobi > cg"), np.r_[start, start]
    for _ in range(step_count):
        b = x + np.r_[np.zeros(200), rng.uniform(0, 100, 200)]
        x = solver(A, b) if uses_solver else solve(A, b, x0=x, route="jacobi > cg").x
    assert measure_error(x[:200] - start, expected_change) < 1e-2


def draw_markov_system(seed, inconsistency):
    """Return I − Pᵀ, whose columns sum to zero, and a b with that fraction outside its range."""
    rng, (tails, heads) = np.random.default_rng(seed), list_grid_edges((15, 15))
    forward, backward = rng.uniform(0.5, 2, (2, len(tails)))
    Q = build_network(tails, heads, forward, np.zeros(225), backward)
    b = rng.standard_normal(225)
    return Q.T @ sp.diags_array(1 / Q.diagonal()), b - b.mean() + inconsistency * norm(b) / 15


@pytest.mark.parametrize("inconsistency", [1e-5, 5e-4, 1])
def test_spsolve_refuses_inconsistent_markov_system(inconsistency):
    for seed in range(20):
        with pytest.raises(LinAlgError, match="no solution"):
            spsolve(*draw_markov_system(seed, inconsistency))


def test_nearly_consistent_markov_system_gets_moderate_solution():
    for seed in range(20):
        result = solve(*draw_markov_system(seed, 1e-9))
        assert result.converged, result
        assert abs(result.x).max() < 1e3


def test_unbalanced_component_in_small_units_has_no_solution():
    A = sp.block_diag([build_neumann_matrix((10, 10)), build_poisson(10, 2)])
    assert "no solution" in solve(A, np.r_[np.full(100, 1e-3), np.full(100, 1e6)]).status
    rounding_noise = draw_neumann_matrix((10, 10)) @ np.ones(100)
    assert solve(A, np.r_[rounding_noise, np.ones(100)]).converged


def test_operator_with_an_empty_row_is_reported_singular():
    result = solve(aslinearoperator(np.diag([1.0, 2, 0])), np.array([1.0, 1, 0]))
    assert "not unique" in result.status
