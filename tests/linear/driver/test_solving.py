"""The options of `solve`, and its recovery from failed routes."""

import os
import signal
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from numpy.testing import assert_allclose

from sparsa import Action, Catalogue, discover, load_policy
from sparsa_linear import Preconditioner, Transform, recommend, solve, spsolve
from sparsa_linear.files.gallery import build_stencil_matrix


@dataclass(frozen=True)
class PriorityPolicy:
    """A policy that prefers `names` in order, and then the other actions as listed."""

    names: tuple[str, ...]
    flowchart: str = "linear"

    def bind(self, action_set):
        names = [option.action.name for option in action_set.options]
        scores = np.array([-self.names.index(n) if n in self.names else -99 for n in names])
        return lambda features: scores


@dataclass(frozen=True)
class RandomPolicy:
    seed: int
    flowchart: str = "linear"

    def bind(self, action_set):
        rng = np.random.default_rng(
            [self.seed, len(action_set.taken), len(action_set.masked_actions)]
        )
        return lambda features: rng.random(len(action_set.options))


@pytest.mark.parametrize("seed", range(12))
def test_solve_converges_with_random_policy(seed):
    K = build_stencil_matrix(12, 0.0, 0.0)
    constraints = sp.eye_array(144, format="csr")[::5]
    for A in K - 2.1 * sp.eye_array(144), sp.block_array([[None, constraints], [constraints.T, K]]):
        x = np.random.default_rng(0).standard_normal(A.shape[0])
        result = solve(A, A @ x, policy=RandomPolicy(seed))
        assert result.converged, result
        assert_allclose(result.x, x, atol=1e-4)


def test_solve_masks_failed_preconditioners_and_bounds_failures():
    A = build_stencil_matrix(60, 0.0, 0.0)
    policy = PriorityPolicy(("identity", "jacobi", "ilu0", "ic0", "cg", "abandon"))
    result = solve(A, np.ones(3600), policy=policy)
    *failed, bounded, last = result.attempts
    assert [attempt.route for attempt in failed] == ["cg", "jacobi > cg", "ilu0 > cg"]
    assert bounded.failure == "no convergence in 50 iterations"
    assert all("abandoned" in attempt.failure and attempt.residuals for attempt in failed)
    assert result.converged
    assert (last.route, last.failure) == (result.route, None)
    assert "jacobi > cg: abandoned" in str(result)


def test_fallback_iterates_if_factorisation_costs_more():
    A = build_stencil_matrix(30, 0.0, 0.0, 0.0)
    policy = PriorityPolicy(("identity", "jacobi", "ssor", "cg", "abandon"))
    result = solve(A, A @ np.ones(27_000), policy=policy)
    assert (len(result.attempts), result.route) == (4, "budget > ilu0 > bicgstab")
    assert np.allclose(result.x, 1)


def test_fallback_converges_after_partitioned_failures():
    A = build_stencil_matrix(100, 0.0, 0.0)
    policy = PriorityPolicy(("twisted", "ilu0", "milu0", "ic0", "cg", "abandon"))
    result = solve(A, np.ones(10_000), policy=policy)
    assert all("abandoned" in attempt.failure for attempt in result.attempts[:3])
    assert result.converged


def test_retry_preserves_matching_of_zero_diagonal_matrix():
    class MatchingFirstPolicy:
        flowchart = "linear"

        def bind(self, action_set):
            later_actions = "ilu0", "cg", "bicgstab", "abandon", "go_on", "amd", "ldl"
            return PriorityPolicy(later_actions if action_set.taken else ("mc64", "dense")).bind(
                action_set
            )

    A = build_stencil_matrix(40, 0.0, 0.0)[np.random.default_rng(0).permutation(1600)]
    result = solve(A, np.ones(1600), policy=MatchingFirstPolicy())
    assert result.route == "mc64 > amd > ldl > refine"


def test_default_policy_selects_by_matrix():
    def get_selected_preconditioner(A):
        steps = solve(A, np.ones(A.shape[0])).route.split(" > ")
        return discover().get(Action, steps[-2].partition("(")[0]) if steps[1:] else None

    assert get_selected_preconditioner(build_stencil_matrix(10, 0.0, 0.0)).summary.startswith(
        "Exact"
    )
    assert not get_selected_preconditioner(
        build_stencil_matrix(40, 0.0, 0.0, 0.0)
    ).summary.startswith("Exact")


def test_default_policy_abandons_slow_iteration():
    class JacobiFirstPolicy:
        flowchart = "linear"

        def bind(self, action_set):
            is_first_attempt = not action_set.masked_actions and action_set.name != "monitor"
            return (
                PriorityPolicy(("jacobi", "cg")) if is_first_attempt else load_policy("default")
            ).bind(action_set)

    A = build_stencil_matrix(100, 0.0, 0.0)
    result = solve(A @ A, np.ones(10_000), rtol=1e-6, policy=JacobiFirstPolicy())
    assert result.converged
    assert "abandoned" in result.attempts[0].failure
    assert len(result.attempts[0].residuals) < 500


@pytest.mark.parametrize(
    ("stage", "function"),
    [
        ("precondition", lambda A: 1 / 0),
        ("precondition", lambda A: "garbage"),
        ("precondition", lambda A: Preconditioner(lambda r: r * np.nan, exact=True)),
        ("precondition", lambda A: Preconditioner(lambda r: r[:-1], exact=True)),
        ("precondition", lambda A: Preconditioner(lambda r: 0 * r, exact=True)),
        ("reorder", lambda A: Transform(rows=np.zeros(A.n, "u4"), columns=np.zeros(A.n, "u4"))),
        ("iterate", lambda task: iter([0.0])),
    ],
)
def test_solve_recovers_from_faulty_action(stage, function, system):
    A, b, x = system("real general")
    catalogue = Catalogue([*discover(), Action("custom", stage=stage, target=function)])
    result = solve(A, b, policy=PriorityPolicy(("custom",)), catalogue=catalogue)
    assert "custom" in result.attempts[0].route
    assert result.attempts[0].failure
    assert result.converged
    assert_allclose(result.x, x, atol=1e-6)


def test_solve_uses_custom_catalogue(system):
    A, b, x = system("real general")
    inverse = np.linalg.inv(A.toarray())
    custom_action = Action(
        "custom", stage="precondition", target=lambda A: Preconditioner(inverse.dot)
    )
    excluded = [
        a
        for a in discover().every(Action)
        if a.stage in ("precondition", "scale", "reorder", "probe")
    ]
    components = [c for c in discover() if c not in excluded or c.name in ("none", "natural")]
    result = solve(A, b, catalogue=Catalogue([*components, custom_action]))
    assert result.route.startswith("custom > ")
    assert_allclose(result.x, x, atol=1e-6)


def test_x0_saves_iterations_unless_worse_than_zero():
    A, x = build_stencil_matrix(30, 0.0, 0.0), np.random.default_rng(0).random(900)

    def count_iterations(x0):
        result = solve(A, A @ x, x0=x0, route="jacobi > cg")
        assert_allclose(result.x, x, atol=1e-5)
        return len(result.attempts[0].residuals)

    assert count_iterations(x * (1 + 1e-11)) < 0.7 * count_iterations(None)
    assert count_iterations(1e200 * x) == count_iterations(None)


def test_multiple_rhs_share_one_setup(system):
    A, b, x = system("real general")
    events = []
    result = solve(A, np.outer(b, [1, 0, 1e90]), route="ilu0 > gmres", callback=events.append)
    assert_allclose(result.x / [1, 1, 1e90], np.outer(x, [1, 0, 1]), atol=1e-6)
    assert [progress.step for progress in events].count("ilu0") == 1


def test_callback_receives_each_iteration_and_can_abort(system):
    A, b, _ = system("real symmetric")
    events = []
    result = solve(A, b, route="jacobi > cg", callback=events.append)
    assert [p.residual for p in events if p.iterations] == result.attempts[0].residuals[:-1]
    with pytest.raises(ZeroDivisionError):
        solve(A, b, callback=lambda progress: 1 / 0)


def test_zero_time_limit_prevents_convergence():
    result = solve(build_stencil_matrix(30, 0.0, 0.0), np.ones(900), time_limit=0)
    assert not result.converged
    assert "time limit" in result.status


def test_memory_limit_selects_smaller_route():
    A, b = build_stencil_matrix(60, 0.0, 0.0), np.ones(3600)
    policy = PriorityPolicy(
        ("dense", "banded", "envelope", "supernodal", "superlu", "klu", "jacobi", "cg")
    )
    result = solve(A, b, policy=policy, memory_limit=300_000)
    assert result.converged
    assert result.route == "jacobi > cg"
    assert all("memory limit" in attempt.failure for attempt in result.attempts[:-1])


def test_default_memory_limit_rejects_oversized_route():
    result = solve(sp.eye_array(10**6), np.ones(10**6), route="dense")
    assert "memory limit" in result.status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rtol": 0}, "rtol"),
        ({"rtol": np.nan}, "rtol"),
        ({"rtol": None}, "rtol"),
        ({"callback": 3}, "callback"),
        ({"time_limit": -1}, "time_limit"),
        ({"x0": np.ones(3)}, "x0 has shape"),
        ({"x0": [1, np.nan]}, r"x0\[1\] is nan"),
        ({"route": "ilu00 > cg"}, "Did you mean 'ilu0'"),
        ({"route": "cg > ilu0"}, "out of place"),
        ({"route": "gmres(restarts=3)"}, "no parameter 'restarts'"),
        ({"route": "gmres(restart=2.5)"}, "whole number"),
        ({"route": "superlu(order=amd)"}, "one of colamd"),
        ({"route": "ilu0 >"}, "Cannot read"),
        ({"policy": "defualt"}, "Did you mean 'default'"),
        ({"policy": "missing.npz"}, "no policy file"),
    ],
)
def test_solve_names_invalid_option(options, message):
    with pytest.raises(ValueError, match=message):
        solve(np.eye(2), np.ones(2), **options)


def test_solve_rejects_out_of_range_indices():
    A = sp.csr_array(np.eye(3))
    A.indices[1] = -4
    with pytest.raises(ValueError, match="damaged"):
        solve(A, np.ones(3))


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("matrix_dtype", ["i1", "i4", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("rhs_dtype", ["i2", "f4", "f8", "c8"])
def test_spsolve_returns_scipy_types(matrix_dtype, rhs_dtype):
    A, b = (
        sp.csc_array(build_stencil_matrix(5, 1.0).astype(matrix_dtype)),
        np.arange(10).reshape(5, 2).astype(rhs_dtype),
    )
    for rhs in b, b[:, 0], b[:, :1], sp.csc_array(b), sp.csc_array(b[:, :1]):
        actual, expected = spsolve(A, rhs), scipy.sparse.linalg.spsolve(A, rhs)
        assert (type(actual), actual.dtype, actual.shape) == (
            type(expected),
            expected.dtype,
            expected.shape,
        )
        assert abs(actual - expected).max() < 1e-4


@pytest.mark.parametrize(
    "A",
    [build_stencil_matrix(12, 0.5, 0.0), build_stencil_matrix(25, 0.0, 0.0, 0.0)],
    ids=["small", "3d"],
)
def test_recommend_ranks_valid_routes(A):
    recommendations, b = recommend(A, k=4), np.ones(A.shape[0])
    assert len({route for route, _ in recommendations}) == 4
    assert (
        0
        < recommendations[0].seconds
        <= recommendations[1].seconds
        <= recommendations[2].seconds
        <= recommendations[3].seconds
    )
    assert recommendations[0].route == solve(A, b).attempts[0].route
    assert solve(A, b, route=recommendations[1].route).converged


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("route", ["rslab", "amd > supernodal"])
def test_solve_works_in_forked_child(route):
    A, b = build_stencil_matrix(100, 0.0, 0.0), np.ones(10_000)
    solve(A, b, route=route)
    if not (child_pid := os.fork()):
        signal.alarm(60)
        os._exit(0 if solve(A, b, route=route).converged else 1)
    assert os.waitpid(child_pid, 0)[1] == 0


def test_spsolve_refuses_solution_that_underflows_single_precision():
    A = sp.diags_array(np.full(2, 1e30, np.float32), format="csr")
    with pytest.raises(np.linalg.LinAlgError, match="range of float32"):
        spsolve(A, np.full(2, 1e-30, np.float32))
