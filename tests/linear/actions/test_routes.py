"""Every action, on every kind of matrix that it applies to, against a dense solve."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sparsa import Action, discover
from sparsa_linear import solve
from sparsa_linear.operators.csr_matrix import build_matrix

MATRIX_KINDS = [
    f"{field} {shape}"
    for field in ("real", "complex")
    for shape in ("symmetric", "general", "unsymmetric_pattern", "triangular", "diagonal")
] + ["complex hermitian", "negative symmetric"]


def list_stage_actions(*stages):
    """Return the actions of `stages`, except those that require a hint or an operator."""
    stage_actions = (action for action in discover().every(Action) if action.stage in stages)
    return [action for action in stage_actions if {"given", "matrix_free"}.isdisjoint(action.needs)]


def parametrize_actions(*stages):
    return pytest.mark.parametrize(
        "action", list_stage_actions(*stages), ids=lambda action: action.name
    )


def assert_route_solves(route, system, required_properties=()):
    """Assert that `route` solves exactly the samples that have `required_properties`.

    At least one real and one complex sample must have them.
    """
    required_properties, dtype_kinds = (
        set(required_properties) - {"adjoint", "unpreconditioned"},
        set(),
    )
    for kind in MATRIX_KINDS:
        A, b, x = system(kind)
        result = solve(A, b, route=route)
        if required_properties <= build_matrix(A).facts:
            assert result.status == "solved", (kind, result)
            assert_allclose(result.x, x, atol=1e-6, err_msg=kind)
            assert np.linalg.norm(result.x - x) <= (
                3 * result.error_estimate + 1e-14
            ) * np.linalg.norm(x)
            dtype_kinds.add(A.dtype.kind)
        else:
            assert not result.converged
            assert "does not apply" in result.status
    assert dtype_kinds == {"f", "c"}


@parametrize_actions("scale", "reorder", "probe")
@pytest.mark.parametrize("route_suffix", ["ldl > refine", "ilu0 > bicgstab"])
def test_transform_preserves_solution(action, route_suffix, system):
    assert_route_solves(f"{action.name} > {route_suffix}", system)


@parametrize_actions("precondition")
def test_preconditioner_solves_applicable_systems(action, system):
    assert_route_solves(f"{action.name} > gmres", system, action.needs)


@parametrize_actions("iterate")
def test_method_solves_applicable_systems(action, system):
    if action.name != "refine":
        assert_route_solves(action.name, system, action.needs)
    if "unpreconditioned" not in action.needs:
        assert_route_solves(f"ilu0 > {action.name}", system, action.needs)


@parametrize_actions("iterate")
def test_method_reports_breakdown_without_raising(action):
    """rᴴAr = 0 at the first iteration, and the matrix is also singular."""
    A = sp.block_diag([sp.diags_array([1.0, -1]), np.ones((2, 2))], format="csr")
    result = solve(A, np.array([1.0, 1, 1, -1]), route=action.name)
    assert not result.converged
    assert np.isfinite(result.x).all()
    assert "raised" not in result.status


@pytest.mark.parametrize(
    "name",
    ["dense", "banded", "envelope", "ldl", "supernodal", "superlu", "rslab", "klu", "markowitz"],
)
@pytest.mark.parametrize("order", ["natural", "amd", "dissection"])
@pytest.mark.parametrize(
    "kind", ["real symmetric", "real unsymmetric_pattern", "complex symmetric", "complex hermitian"]
)
def test_factorisation_is_accurate_without_refinement(name, order, kind, system):
    """A second refinement step would hide an inaccurate factor."""
    A, b, _ = system(kind, 24)
    (attempt,) = solve(A, b, route=f"{order} > {name} > refine").attempts
    assert len(attempt.residuals) == 1
    # Threshold pivoting allows more element growth.
    assert attempt.residuals[0] < (1e-11 if name == "markowitz" else 1e-13)


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_supernodal_splits_wide_supernodes(is_symmetric):
    rng = np.random.default_rng(0)
    A = sp.random_array((900, 900), density=0.02, rng=rng) + 20 * sp.eye_array(900)
    A = A + A.T if is_symmetric else A
    (attempt,) = solve(A, np.ones(900), route="amd > supernodal > refine").attempts
    assert attempt.residuals[0] < 1e-14


@pytest.mark.parametrize("name", ["envelope", "ldl", "supernodal"])
def test_static_pivoting_recovers_from_zero_pivot(name):
    A = sp.csr_array([[0.0, 2, 0], [2, 1, 1], [0, 1, 3]])
    assert_allclose(solve(A, A @ [1, 2, 3], route=f"{name} > refine").x, [1, 2, 3], rtol=1e-10)


def test_route_interleaves_scalings_and_orderings(system):
    A, b, x = system("real general")
    permutation = np.random.default_rng(0).permutation(len(b))
    route = "equilibrate > mc64 > unit_diagonal > colamd"
    route += " > ilutp(lfil=2, droptol=0.01, pivtol=1) > gmres(restart=50)"
    result = solve(A[permutation], b[permutation], route=route)
    assert result.route == route
    assert_allclose(result.x, x, atol=1e-6)


def test_reported_route_reproduces_solution_exactly(system):
    A, b, _ = system("real general", 20)
    first = solve(A, b)
    for repeated in solve(A, b), solve(A, b, route=first.route):
        assert repeated.route == first.route
        assert_array_equal(repeated.x, first.x)


@given(
    n=st.integers(1, 30),
    density=st.sampled_from([0.05, 0.2, 0.6]),
    shift=st.sampled_from([0, 0, 1, 5]),
    is_symmetric=st.booleans(),
    field=st.sampled_from([float, complex]),
    seed=st.integers(0, 10**6),
)
def test_solve_reports_convergence_correctly_for_any_matrix_and_route(
    n, density, shift, is_symmetric, field, seed
):
    rng = np.random.default_rng(seed)
    A = sp.random_array((n, n), density=density, rng=rng, dtype=field) + shift * sp.eye_array(n)
    A = sp.csr_array(A + A.T if is_symmetric else A)
    b = A @ rng.standard_normal(n) if rng.random() < 0.7 else rng.standard_normal(n)
    dense, original_b = A.toarray(), b.copy()
    stages = "scale", "reorder", "precondition", "iterate"
    routes = [
        " > ".join(rng.choice(list_stage_actions(stage)).name for stage in stages)
        for _ in range(10)
    ]
    for route in [None, *routes]:
        result = solve(A, b, route=route)
        assert "raised" not in result.status, route
        assert np.isfinite(result.x).all(), route
        if result.converged:
            assert np.linalg.norm(b - dense @ result.x) <= 1.001e-8 * np.linalg.norm(b), route
        elif route is None:
            least_squares_x = np.linalg.lstsq(dense, b, rcond=1e-9)[0]
            assert np.linalg.norm(b - dense @ least_squares_x) > 1e-9 * np.linalg.norm(b), result
    assert_array_equal(A.toarray(), dense)
    assert_array_equal(b, original_b)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 7, 8, 9, 38, 121])
@pytest.mark.parametrize("scale", [1, 1 + 0.5j])
@pytest.mark.parametrize("is_symmetric", [True, False])
def test_envelope_solves_irregular_profile_of_any_order(n, scale, is_symmetric):
    rng = np.random.default_rng(n)
    A = sp.random_array((n, n), density=min(1, 1.5 / n), rng=rng) * scale
    A = (A + A.T if is_symmetric else A) + 12 * sp.eye_array(n)
    b = rng.standard_normal(n)
    result = solve(A, b, route="envelope > refine")
    assert len(result.attempts[0].residuals) == 1
    assert_allclose(result.x, np.linalg.solve(A.toarray(), b), rtol=0, atol=1e-14)


@pytest.mark.parametrize("name", ["envelope", "ldl", "supernodal"])
@pytest.mark.parametrize("viscosity", [1e-3, 1, 1e16])
def test_static_pivoting_replaces_cancelled_pivot_at_any_scale(name, viscosity):
    """Two constraints follow each unknown, so the second one's pivot is only rounding error."""
    rng, block_count = np.random.default_rng(0), 30
    blocks = []
    for p, q, r, s, t in rng.uniform(1, 2, (block_count, 5)):
        a, d = viscosity * t, viscosity * r
        blocks.append([[a, p, q, 0], [p, 0, 0, s], [q, 0, 0, -r], [0, s, -r, d]])
    A = sp.block_diag(blocks, format="csr")
    x = np.tile([1, viscosity, viscosity, 1], block_count) * rng.uniform(1, 2, 4 * block_count)
    result = solve(A, A @ x, route=f"{name} > refine")
    assert result.attempts[0].failure is None
    assert_allclose(result.x, x, rtol=1e-6)


@pytest.mark.parametrize("name", ["envelope", "ldl", "supernodal"])
@pytest.mark.parametrize("scale", [1e-13, 1e-20])
def test_static_pivoting_keeps_small_pivot_of_badly_scaled_multiplier(name, scale):
    rng = np.random.default_rng(0)
    K = sp.diags_array([-1.0, 4, -1], offsets=[-1, 0, 1], shape=(41, 41))
    B = sp.csr_array(rng.standard_normal((10, 41)))
    A = sp.block_array([[K, scale * B.T], [B, None]], format="csr")
    x = rng.uniform(1, 2, 51) / np.where(np.arange(51) < 41, 1, scale)
    assert_allclose(solve(A, A @ x, route=f"{name} > refine").x, x, rtol=1e-8)
