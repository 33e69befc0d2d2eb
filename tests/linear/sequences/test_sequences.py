import gc
import pickle
import runpy
import sys
import tracemalloc
from dataclasses import fields
from inspect import signature
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from numpy.testing import assert_allclose, assert_array_equal

from sparsa_linear import Solver, factorized, inverse, preconditioner, solve
from sparsa_linear.driver.options import Options
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.training.precompile import precompile_kernels


class PriorityReusePolicy:
    """A reuse policy with a fixed order of preference."""

    flowchart = "sequence"

    def __init__(self, *names):
        self.names = [*names, "restart"][::-1]

    def bind(self, action_set):
        names = [option.action.name for option in action_set.options]
        scores = [self.names.index(name) if name in self.names else -1 for name in names]
        return lambda features: np.array(scores, float)


def to_dense(A):
    return A.toarray() if sp.issparse(A) else A


def solve_and_check(solver, A, b):
    result, x = solver.solve(A, b), np.linalg.solve(to_dense(A), b)
    assert result.converged, result
    assert np.linalg.norm(b - A @ result.x) <= 1.01e-8 * np.linalg.norm(b)
    assert np.linalg.norm(result.x - x) <= 1e-5 * np.linalg.norm(x)
    return result


def perturb_values(A, seed, amplitude=0.2):
    """Return `A` with other values, and the same pattern and symmetry."""
    scale = sp.diags_array(1 + amplitude * np.random.default_rng(seed).random(A.shape[0]))
    return sp.csr_array(scale @ A @ scale)


def build_poisson(m):
    return sp.csr_array(build_stencil_matrix(m, 0.0, 0.0))


ROUTES = [
    *("amd > ldl", "amd > supernodal", "rcm > envelope", "rcm > banded", "dense", "markowitz"),
    *("superlu", "superlu(order=mmd)", "rslab", "klu", "equilibrate > mc64 > amd > ldl"),
]


@pytest.mark.parametrize("kind", ["symmetric", "unsymmetric_pattern", "complex hermitian"])
@pytest.mark.parametrize("reuse", ["refresh", "stale"])
@pytest.mark.parametrize("route", [*(f"{r} > refine" for r in ROUTES), "rcm > ilu0 > bicgstab"])
def test_reuse_solves_new_values_on_each_route(route, reuse, kind, system):
    A, b, _ = system(kind)
    solver = Solver(route=route, reuse_policy=PriorityReusePolicy("keep", reuse), learn=False)
    solve_and_check(solver, A, b)
    assert solve_and_check(solver, A.copy(), b[::-1]).reuse == "keep"
    for seed in range(2):
        result = solve_and_check(
            solver, perturb_values(A, seed, 0.2 if reuse == "refresh" else 1e-6), b
        )
        assert (result.reuse, len(result.attempts)) == (reuse, 1)
        if reuse == "refresh" and route.endswith("refine"):
            assert len(result.attempts[0].residuals) == 1  # The factors are exact.


@pytest.mark.parametrize("route", [f"{route} > refine" for route in ROUTES] + [None])
def test_refresh_handles_loss_of_symmetry_and_pivots(route, system):
    A, b, _ = system("symmetric")
    solver = Solver(route=route, reuse_policy=PriorityReusePolicy("refresh"))
    solve_and_check(solver, A, b)
    assert len(solve_and_check(solver, A + 0.3 * sp.triu(A, 1), b).attempts) == 1
    A.setdiag(np.where(np.arange(81) % 9, A.diagonal(), 1e-7))
    solve_and_check(solver, A, b)


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_matrix, sp.coo_array, to_dense])
def test_solver_detects_in_place_value_changes(convert, system):
    A, b, _ = system("general")
    A, solver = convert(A), Solver()
    values = A.data if sp.issparse(A) else A.reshape(-1)
    for _ in range(4):
        solve_and_check(solver, A, b).x[:] = np.nan
        values[0] += 1
        b[3] -= 1
    original = A.copy()
    solve_and_check(solver, A, b)
    values[:] = np.nan
    solve_and_check(solver, original, b)
    with pytest.raises(ValueError, match="must be finite"):
        solver.solve(A, b)


def test_solver_detects_in_place_pattern_changes():
    A, solver = sp.csr_array(np.array([[2.0, 1, 0], [0, 2, 0], [0, 0, 2]])), Solver()
    solve_and_check(solver, A, np.arange(3.0))
    A.indices[1] = 2
    solve_and_check(solver, A, np.arange(3.0))


def test_solver_handles_random_sequence_of_systems(system):
    rng, solver = np.random.default_rng(0), Solver()
    kinds = (
        "symmetric",
        "negative symmetric",
        "general",
        "unsymmetric_pattern",
        "triangular",
        "diagonal",
    )
    for _ in range(150):
        A, b, _ = system(rng.choice([*kinds, "complex hermitian"]), rng.choice([4, 5]))
        A = perturb_values(A, rng.integers(2), rng.choice([0, 1e-9, 3])) * rng.choice(
            [1, 1, 1e-100]
        )
        b = [b, b * 1j, b.astype(np.float32), np.c_[b, 0 * b, b[::-1]], b * 1e30][rng.integers(5)]
        solve_and_check(solver, A.asformat(rng.choice(["csr", "csc", "dia"])), b)
    assert not solver(A, 0 * b).any()


@pytest.mark.parametrize("reuse", ["refresh", "stale"])
def test_solver_reports_singular_system_and_recovers(reuse):
    L = build_poisson(8)
    L = sp.csr_array(L - sp.diags_array(L.sum(axis=1)))
    solver, b = Solver(reuse_policy=PriorityReusePolicy("keep", reuse)), np.linspace(1, 2, 64)
    for shift in 1e-2, 1e-3, 1e-4:
        solve_and_check(solver, L + shift * sp.eye_array(64), b)
    for A in L, perturb_values(L, 0):
        assert solver.solve(A, b).status.startswith("no solution")
        result = solver.solve(A, A @ b)
        assert result.converged
        assert_allclose(A @ result.x, A @ b, atol=1e-7)
        assert np.abs(result.x).max() < 100
        with pytest.raises(np.linalg.LinAlgError):
            solver(A, b)
        assert "least_squares" not in solve_and_check(solver, L + 1e-3 * sp.eye_array(64), b).route


def test_solver_reuses_analysis_when_entries_cancel():
    rng, solver = (
        np.random.default_rng(0),
        Solver(reuse_policy=PriorityReusePolicy("refresh", "rebuild")),
    )
    choices = []
    for step in range(12):
        A = perturb_values(build_poisson(9) + sp.eye_array(81), step)
        A.data[(A.data < 0) & (rng.random(A.nnz) < 0.03)] = 0
        choices.append(solve_and_check(solver, A, rng.random(81)).reuse)
    assert set(choices[5:]) == {"refresh"}


def test_solver_caches_setup_of_each_alternating_matrix():
    rng, solver, A = np.random.default_rng(0), Solver(learn=False), build_poisson(9)
    matrices = [A, A + 5 * sp.eye_array(81), build_poisson(7)]
    results = [solve_and_check(solver, M, rng.random(M.shape[0])) for M in matrices * 6]
    assert {result.reuse for result in results[-6:]} == {"keep"}


@pytest.mark.parametrize("scale", [1, 3])
def test_initial_guess_combines_recent_solutions(scale):
    A, solver = (
        sp.csr_array(build_poisson(20) + 0.1 * sp.eye_array(400)),
        Solver(route="jacobi > cg"),
    )
    loads = np.random.default_rng(0).random((3, 400))
    for b in loads:
        assert solve_and_check(solver, A, b).attempts[0].residuals[0] > 0.1
    assert (
        max(solve_and_check(solver, scale * A, [2, -1, 0.5] @ loads).attempts[0].residuals or [0])
        < 1e-6
    )


@pytest.mark.parametrize("route", [None, "ilu0 > bicgstab", "amd > ldl > refine"])
def test_initial_guess_does_not_accumulate_null_component(route):
    L = build_poisson(10)
    A, solver = (
        perturb_values(L - sp.diags_array(L.sum(axis=1)), 0),
        Solver(route=route, learn=False),
    )
    for t in np.linspace(0, 6, 150):
        b = A @ np.sin(np.linspace(0, 9, 100) * (1 + t / 9) + t)
        result = solver.solve(A, b)
        assert result.converged
        assert np.abs(result.x).max() < 30


class RhsCountPolicy:
    """A policy that iterates for a few right-hand sides, and factorises for many."""

    flowchart = "linear"

    def bind(self, action_set):
        names = np.array([option.action.name for option in action_set.options])
        column_index = [column.partition("@")[0] for column in action_set.columns].index("columns")
        iterative_mask, direct_mask = (
            np.isin(names, [*route, "go_on"]) for route in [["jacobi", "cg"], DIRECT_ROUTE]
        )
        return lambda features: (
            direct_mask if features[column_index] > 1 else iterative_mask
        ).astype(float)


DIRECT_ROUTE = "envelope", "refine"


def solve_repeatedly(solver, A, solve_count):
    rng = np.random.default_rng(0)
    return [solver.solve(A, rng.random(A.shape[0])) for _ in range(solve_count)]


def test_solver_invests_in_long_run_and_saves_route(tmp_path):
    solver, A = (
        Solver(
            policy=RhsCountPolicy(), reuse_policy=PriorityReusePolicy("invest", "keep"), learn=False
        ),
        build_poisson(20),
    )
    results = solve_repeatedly(solver, A, 20)
    assert (results[1].route, results[-1].route) == ("jacobi > cg", "envelope > refine")
    assert solver.summary().reuse == {"restart": 1, "invest": 1, "keep": 18}
    assert solver.summary().exploring == 0
    solver.save(tmp_path / "state.json")
    loaded, copied = Solver.load(tmp_path / "state.json"), pickle.loads(pickle.dumps(Solver()))
    assert solve_repeatedly(loaded, A, 1)[0].route == "envelope > refine"
    assert solve_repeatedly(pickle.loads(pickle.dumps(loaded)), A, 1)[0].reuse == "switch"
    assert solve_repeatedly(copied, A, 1)[0].reuse == "restart"
    assert (
        solve_repeatedly(Solver(policy=RhsCountPolicy(), expect=50), A, 1)[0].route
        == "envelope > refine"
    )


class IterativePolicy(RhsCountPolicy):
    """A policy that factorises only where it may not iterate."""

    def bind(self, action_set):
        priorities = {
            "jacobi": 3,
            "cg": 2,
            "go_on": 1,
            "envelope": 1,
            "refine": 3 if "envelope" in [o.text for o in action_set.taken] else 0,
        }
        scores = np.array(
            [priorities.get(option.action.name, 0) for option in action_set.options], float
        )
        return lambda features: scores


def test_solver_factorises_only_when_cheaper():
    solver = Solver(policy=IterativePolicy(), learn=False)
    assert solve_repeatedly(solver, build_poisson(20), 20)[-1].route == "envelope > refine"
    assert solver.summary().reuse["factorise"] == 1
    A = sp.csr_array(build_stencil_matrix(12, 0.0, 0.0, 0.0) + 30 * sp.eye_array(12**3))
    assert {
        (result.route, len(result.attempts)) for result in solve_repeatedly(solver, A, 100)
    } == {("jacobi > cg", 1)}


def test_solver_is_deterministic_without_learning():
    def compute_solutions():
        solver, A = Solver(learn=False), build_poisson(40)
        return [solver(perturb_values(A, 0, step / 100), np.ones(1600)) for step in range(40)]

    assert_array_equal(compute_solutions(), compute_solutions())


@pytest.mark.heavy
def test_solver_explores_routes_in_long_run():
    precompile_kernels(False)
    solver, A = Solver(), build_poisson(50)
    while not solver.summary().reuse["explore"] and solver.summary().solves < 50_000:
        assert all(result.converged for result in solve_repeatedly(solver, A, 100))
    assert len(solver.summary().routes) > 1
    assert solver.summary().exploring > 0


def test_load_reads_format_1_and_ignores_unknown_route(tmp_path):
    path = Path(__file__).with_name("fixtures") / "solver-1.json"
    assert (
        solve_and_check(Solver.load(path), build_poisson(9), np.ones(81)).route
        == "rcm > banded > refine"
    )
    (changed := tmp_path / "state.json").write_text(path.read_text().replace("banded", "gone"))
    solve_and_check(Solver.load(changed), build_poisson(9), np.ones(81))
    for text, message in [
        (path.read_text().replace('"version": 1', '"version": 2'), "Upgrade sparsa"),
        (path.read_text().replace('"factor": 1.0', '"factor": NaN'), "damaged"),
        ("[1, 2", "damaged"),
    ]:
        changed.write_text(text)
        with pytest.raises(ValueError, match=message):
            Solver.load(changed)


@pytest.mark.parametrize("solve_count", [300, pytest.param(5000, marks=pytest.mark.heavy)])
def test_solver_memory_is_bounded(solve_count):
    solver, A, b = Solver(learn=False), build_poisson(10), np.ones(100)

    def measure_allocated_bytes():
        for step in range(solve_count):
            A.data[0] = 5 + step % 7
            solver.solve(A, b)
        # Python's cache of attribute names grows by a few kilobytes, at a rate that varies.
        sys._clear_internal_caches()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    measure_allocated_bytes()
    tracemalloc.start()
    try:
        initial_bytes = measure_allocated_bytes()
        assert (
            measure_allocated_bytes() - initial_bytes < 5000 + 4 * solve_count
        )  # Less than a pointer per solve.
    finally:
        tracemalloc.stop()


def test_solver_accepts_options_of_solve(system):
    defaults = {k: p.default for k, p in signature(solve).parameters.items()}
    assert defaults.keys() - {"A", "b", "x0"} == {field.name for field in fields(Options)}
    assert all(defaults[field.name] == field.default for field in fields(Options))
    A, b, _ = system("general")
    assert "time limit" in Solver(time_limit=0).solve(A, b).status
    assert Solver()(A.astype(np.float32), b.astype(np.float32)).dtype == np.float32
    for invalid_options in (
        {"rtol": 2},
        {"route": "nonsense"},
        {"reuse_policy": "default"},
        {"expect": 0},
    ):
        with pytest.raises(ValueError, match=r"rtol|nonsense|reuse_policy|expect"):
            Solver(**invalid_options)


def test_solver_recovers_from_callback_exception(system):
    A, b, _ = system("general")
    errors = []

    def callback(progress):
        if errors:
            raise errors.pop()

    solver = Solver(callback=callback)
    for step, error in enumerate([KeyError(), KeyboardInterrupt()]):
        solve_and_check(solver, A, b)
        errors.append(error)
        with pytest.raises(type(error)):
            solver.solve(perturb_values(A, step), b)
        solve_and_check(solver, perturb_values(A, step), b)


def test_factorized_matches_scipy_and_copies_matrix(system):
    A, b, _ = system("general")
    solve_actual, solve_expected = factorized(A), spla.factorized(A.tocsc())
    A.data[:] = 0
    for rhs in b, b[:, None], np.c_[b, b[::-1]]:
        assert_allclose(solve_actual(rhs), solve_expected(rhs), atol=1e-12, strict=True)


def test_inverse_supports_shift_invert_and_adjoint(system):
    A = system("symmetric").A
    values = spla.eigsh(A, 3, sigma=3, OPinv=inverse(A - 3 * sp.eye_array(81)))[0]
    expected = np.linalg.eigvalsh(A.toarray())
    assert_allclose(np.sort(values), np.sort(expected[np.abs(expected - 3).argsort()[:3]]))
    for kind in "complex general", "complex hermitian":
        A, b, _ = system(kind)
        assert_allclose(inverse(A).H @ b, np.linalg.solve(A.toarray().conj().T, b), atol=1e-12)


def test_preconditioner_includes_route_transforms(system):
    A, b, x = system("general")
    M = preconditioner(1e-60 * A, route="equilibrate > mc64 > amd > superlu > refine")
    assert_allclose(M @ (1j * b), 1e60j * x)
    assert_allclose(M.H @ b, 1e60 * np.linalg.solve(A.toarray().T, b))
    A, iterates = build_poisson(60), []
    spla.cg(A, np.ones(3600), M=preconditioner(A), callback=iterates.append)
    assert len(iterates) < 40


def test_time_steps_example_matches_superlu():
    path = Path(__file__).parents[3] / "docs/examples/time_steps.py"
    names = runpy.run_path(str(path))
    u = np.zeros(1600)
    for dt in 1e-3, 1e-2, 1e-1:
        factors = spla.splu(sp.csc_array(names["identity"] + dt * names["L"]))
        for _ in range(20):
            u = factors.solve(u + dt)
    assert_allclose(names["u"], u, rtol=1e-6)


def test_initial_guess_does_not_hide_error_in_new_component():
    L, u = build_poisson(10), np.random.default_rng(0).integers(1, 9, 100)
    nearly_singular = L - sp.diags_array(L.sum(axis=1)) + 2.0**-40 * sp.eye_array(100)
    A, solver = sp.block_diag([L, nearly_singular], format="csr"), Solver(learn=False)
    for x in np.r_[u, 0 * u], np.r_[u, 0 * u + 4]:
        assert np.linalg.norm(solver(A, A @ x) - x) < 1e-3 * np.linalg.norm(x)


@pytest.mark.parametrize("nesting", ["operator", "preconditioner", "callback"])
def test_nested_solver_call_returns_correct_solutions(nesting):
    A, B, b = build_poisson(10), build_poisson(7), np.ones(100)
    inner_errors, is_nested = [], []

    def solve_inner(argument):
        if not is_nested:
            is_nested.append(solver.summary())
            inner_errors.append(abs(B @ solver(B, np.ones(49)) - 1).max())
            is_nested.clear()
        return argument

    options = {"preconditioner": {"M": solve_inner}, "callback": {"callback": solve_inner}}
    solver = Solver(**options.get(nesting, {}))
    operator = spla.LinearOperator(A.shape, lambda v: A @ solve_inner(v), dtype=float)
    for _ in range(2):
        result = solver.solve(operator if nesting == "operator" else A, b)
        assert_allclose(A @ result.x, b, atol=1e-7)
    assert max(inner_errors) < 1e-7


def test_interrupt_at_any_line_leaves_the_solver_usable():
    matrices, b = [perturb_values(build_poisson(6), seed) for seed in range(3)], np.ones(36)
    remaining_line_count = 0

    def interrupt(frame, event, argument):
        nonlocal remaining_line_count
        if "sequences" not in frame.f_code.co_filename:
            return None
        if event == "line":
            remaining_line_count -= 1
        if not remaining_line_count:
            raise KeyboardInterrupt
        return interrupt

    for line_count in range(1, 10_000):
        solver = Solver(learn=False)
        solver.solve(matrices[0], b)
        remaining_line_count, tracer = line_count, sys.gettrace()
        sys.settrace(interrupt)
        try:
            solver.solve(matrices[1], b)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        for A in matrices[1], matrices[0], matrices[2]:
            solve_and_check(solver, A, b)
    assert 50 < line_count < 9999


def test_solver_accepts_empty_operator():
    result = Solver().solve(spla.aslinearoperator(sp.csr_array((0, 0))), np.zeros(0))
    assert (result.status, result.x.shape) == ("solved", (0,))


def test_solver_refuses_invalid_hint_on_construction():
    with pytest.raises(ValueError, match="assume"):
        Solver(assume="bad")
