"""Matrix-free operators, and hints, which may cost time but never accuracy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, spilu

from sparsa_linear import Solver, recommend, solve, spsolve
from sparsa_linear.files.gallery import build_stencil_matrix

KINDS = ["real symmetric", "real general", "complex symmetric", "complex hermitian"]


def to_operator(A, matvec=None):
    return LinearOperator(A.shape, matvec=matvec or (lambda v: A @ v), dtype=A.dtype)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_operator_needs_only_matvec(kind, scale, system):
    A, b, x = system(kind)
    result = solve(to_operator(scale * A), b)
    assert result.route == ("bicgstab" if "general" in kind else "cg")
    assert_allclose(result.x * scale, x, atol=1e-8)


def test_real_operator_receives_only_real_vectors(system):
    A, b, x = system("real general")
    operator = to_operator(A, lambda v: A @ v.astype(float, casting="safe"))
    assert_allclose(spsolve(operator, (1 + 2j) * b), (1 + 2j) * x, atol=1e-10)


def test_operator_may_overwrite_argument_and_reuse_result(system):
    A, b, x = system("real symmetric")
    out = np.empty(len(b))

    def matvec(v):
        out[:], v[:] = A @ v, 0
        return out

    assert_allclose(solve(to_operator(A, matvec), b).x, x, atol=1e-8)


def test_single_precision_operator_meets_loose_tolerance(system):
    A, b, x = system("real general")
    A_float32 = A.astype(np.float32)
    operator = to_operator(A_float32, lambda v: A_float32 @ v.astype(np.float32))
    result = solve(operator, b, rtol=1e-5)
    assert result.converged, result
    assert_allclose(result.x, x, atol=1e-4)


def test_operator_is_assembled_if_iterations_fail():
    shift = sp.csr_array(np.roll(np.eye(200), 1, axis=0))
    result = solve(to_operator(shift), np.eye(200)[0])
    assert result.route == "assembled > refine"
    assert_allclose(result.x, np.eye(200)[-1], atol=1e-12)


@pytest.mark.parametrize("scale", [1e-14, 1e-20, 1e20])
def test_operator_with_badly_scaled_row_converges(scale):
    A = sp.diags_array([1] * 49 + [scale]) @ (build_stencil_matrix(50, 0.0) + sp.eye_array(50) / 2)
    result = solve(to_operator(A), A @ np.ones(50))
    assert result.converged, result
    assert_allclose(result.x, 1, rtol=1e-5)


def test_singular_operator_is_solved_only_if_consistent():
    A = sp.diags_array(np.arange(30.0))
    assert solve(to_operator(A), np.ones(30)).status.startswith("no solution")
    assert_allclose(solve(to_operator(A), np.arange(30.0)).x[1:], 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("matvec", "cause"), [(np.abs, "not linear"), (lambda v: v * np.nan, "NaN")]
)
def test_faulty_operator_is_rejected(matvec, cause):
    with pytest.raises(ValueError, match=cause):
        solve(to_operator(np.eye(9), matvec), np.ones(9))


def test_recommend_rejects_operator():
    with pytest.raises(ValueError, match="needs its entries"):
        recommend(to_operator(np.eye(3)))


@pytest.mark.parametrize("convert", [to_operator, lambda A: A])
def test_user_preconditioner_saves_iterations(convert):
    A, b = sp.csc_array(build_stencil_matrix(40, 0.0, 0.0)), np.ones(1600)
    unpreconditioned = solve(to_operator(A), b)
    preconditioned = solve(convert(A), b, M=spilu(A).solve)
    assert preconditioned.route.startswith("given > ")
    assert 3 * len(preconditioned.attempts[0].residuals) < len(
        unpreconditioned.attempts[0].residuals
    )
    assert_allclose(preconditioned.x, unpreconditioned.x, rtol=1e-6)


WRONG_HINTS = [
    {"assume": "spd"},
    {"block_size": 7},
    {"near_null": np.random.default_rng(0).standard_normal((144, 3))},
    {"M": sp.csr_array((144, 144))},
    {"M": lambda r: r * np.nan},
    {"M": lambda r: 1 / 0},
]


@pytest.mark.parametrize("hints", WRONG_HINTS)
@pytest.mark.parametrize("convert", [to_operator, lambda A: A])
@pytest.mark.parametrize("shift", [0, 2.1])
def test_wrong_hint_preserves_solution(hints, convert, shift):
    A = build_stencil_matrix(12, 0.0 if shift else 1.0, 0.0) - shift * sp.eye_array(144)
    result = solve(convert(A), np.ones(144), **hints)
    assert result.converged, result
    assert_allclose(result.x, np.linalg.solve(A.toarray(), np.ones(144)), atol=1e-5)


@pytest.mark.parametrize("hints", WRONG_HINTS)
@pytest.mark.parametrize("convert", [to_operator, lambda A: A])
def test_solver_accepts_operators_and_hints(hints, convert):
    solver = Solver(**hints)
    for shift in 0.0, 0.0, 0.5, -2.1:
        A = build_stencil_matrix(12, 0.0, 0.0) + shift * sp.eye_array(144)
        x = np.linalg.solve(A.toarray(), np.ones(144))
        assert_allclose(solver(convert(A), np.ones(144)), x, atol=1e-5)


def test_spd_hint_masks_pivoting_actions():
    A = np.random.default_rng(0).standard_normal((300, 300))
    result = solve(A @ A.T + np.eye(300), np.ones(300), assume="spd", route="dense")
    assert "needs 'maybe_indefinite'" in result.status
    assert solve(A @ A.T + np.eye(300), np.ones(300), assume="spd").converged


@pytest.mark.parametrize(
    ("hints", "route"),
    [
        ({"block_size": 2}, "multigrid > cg"),
        ({"near_null": np.tile(np.eye(2), (900, 1))}, "smoothed_aggregation > cg"),
    ],
)
def test_correct_hint_accelerates_multigrid(hints, route):
    if "near_null" in hints:
        pytest.importorskip("pyamg")
    A = sp.kron(build_stencil_matrix(30, 0.0, 0.0), [[1, -0.5], [-0.5, 1]], "csr")
    A += 1e-3 * sp.kron(sp.eye_array(900), [[1, 1], [1, 1]])
    b = np.random.default_rng(0).standard_normal(1800)
    iteration_counts = [
        len(solve(A, b, route=route, **h).attempts[0].residuals) for h in ({}, hints)
    ]
    assert iteration_counts[1] < 0.7 * iteration_counts[0]


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"assume": "pos"}, "assume"),
        ({"block_size": 0}, "block_size"),
        ({"near_null": np.ones(4)}, "near_null has shape"),
        ({"M": np.eye(4)}, "M has shape"),
        ({"M": "ilu"}, "M must be"),
    ],
)
def test_malformed_hint_is_named(hints, cause):
    with pytest.raises(ValueError, match=cause):
        solve(np.eye(3), np.ones(3), **hints)
