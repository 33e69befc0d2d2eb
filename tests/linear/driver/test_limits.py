"""Time limits, memory limits and interruption."""

import copy
import gc
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import rslab
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import lapack as scipy_lapack

from sparsa import Action, Catalogue, Failure, discover
from sparsa.runtime.background import join_detached_calls
from sparsa_linear import Solver, solve
from sparsa_linear.actions.direct import lapack
from sparsa_linear.actions.direct.markowitz.elimination import FILL_LIMIT_EXCEEDED
from sparsa_linear.actions.external import superlu
from sparsa_linear.core import limits
from sparsa_linear.files.gallery import build_stencil_matrix

INTERRUPTED_SOLVE_SCRIPT = """
import signal
import numpy as np
from sparsa_linear import solve
from sparsa_linear.files.gallery import build_stencil_matrix
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
A = build_stencil_matrix(400, 0.0, 0.0)
announce = lambda progress: progress.iterations == 3 and print("iterating", flush=True)
try:
    solve(A, np.ones(A.shape[0]), route="gauss_seidel", callback=announce)
except KeyboardInterrupt:
    print("stopped", solve(A, np.ones(A.shape[0]), route="multigrid > cg").status)
"""


def test_sigint_stops_iteration_and_leaves_thread_pool_usable():
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED_SOLVE_SCRIPT], stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"iterating\n"
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == b"stopped solved\n"


@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres", "minres", "qmr", "gauss_seidel"])
def test_time_limit_stops_iteration_at_next_step(method):
    A, b = build_stencil_matrix(40, 0.0, 0.0), np.ones(1600)
    solve(A, b, route=method, time_limit=60, rtol=0.5)

    def sleep_past_deadline(progress):
        if progress.iterations == 2:
            time.sleep(0.31)

    result = solve(A, b, route=method, time_limit=0.3, callback=sleep_past_deadline)
    assert "time limit" in result.status
    assert len(result.attempts[0].residuals) <= 2


@pytest.mark.parametrize("route", ["superlu", "banded", "dense"])
def test_time_limit_rejects_library_call_predicted_to_exceed_it(route):
    A = build_stencil_matrix(45, 0.0, 0.0, 0.0)
    result = solve(A, np.ones(A.shape[0]), route=route, time_limit=2, memory_limit=1e12)
    assert not result.converged
    assert "time limit" in result.status


def test_solve_tries_another_route_after_memory_error():
    def allocate_too_much(A):
        return np.ones(2**50)

    class FixedRankPolicy:
        flowchart = "linear"

        def bind(self, menu):
            ranks = {"oversized": 3, "jacobi": 2, "cg": 2, "go_on": 2}
            return lambda _: np.array([ranks.get(o.action.name, 0) for o in menu.options])

    oversized_action = Action(
        "oversized",
        stage="precondition",
        target=lambda A, k: allocate_too_much(A),
        grid={"k": range(5)},
    )
    A, catalogue = build_stencil_matrix(20, 0.0, 0.0), Catalogue([*discover(), oversized_action])
    result = solve(A, np.ones(400), policy=FixedRankPolicy(), catalogue=catalogue)
    assert [attempt.failure for attempt in result.attempts] == ["out of memory"] * 5 + [None]
    assert result.route == "jacobi > cg"


@pytest.mark.parametrize("route", [None, "ilu0 > cg", "ilu0 > bicgstab", "markowitz > refine"])
def test_solve_creates_no_reference_cycles(route):
    A, b = build_stencil_matrix(20, 0.0, 0.0), np.ones(400)
    solve(A, b, route=route)
    gc.collect()
    gc.disable()
    try:
        solve(A, b, route=route)
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("route", ["markowitz", "amd > supernodal", "gauss_seidel"])
def test_solve_propagates_keyboard_interrupt_from_kernel(route):
    A, b = build_stencil_matrix(300, 0.0, 0.0), np.ones(90_000)
    solve(build_stencil_matrix(5, 0.0, 0.0), np.ones(25), route=route)

    def start_timer(progress):
        if not progress.iterations:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)

    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            solve(A, b, route=route, callback=start_timer)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def test_fill_prediction_is_not_inflated_by_permuted_rows():
    A = build_stencil_matrix(60, 0.0, 0.0)[np.random.default_rng(0).permutation(3600)]
    result = solve(A, A @ np.ones(3600), route="superlu > refine", memory_limit=8 << 20)
    assert result.converged
    assert np.allclose(result.x, 1)


def test_time_limit_allows_consistent_system_with_empty_row():
    A = build_stencil_matrix(45, 0.0, 0.0)[np.random.default_rng(0).permutation(2025)]
    A = A.multiply(np.arange(2025)[:, None] > 0).tocsr()
    b = A @ np.ones(2025)
    result = solve(A, b, time_limit=60)
    assert result.converged
    assert np.allclose(A @ result.x, b, atol=1e-6)


def build_random_matrix(n):
    """Return a matrix with five random entries in each row and column, whose factors are dense."""
    rng = np.random.default_rng(0)
    columns = np.concatenate([rng.permutation(n) for _ in range(5)])
    return sp.csr_array((rng.standard_normal(5 * n), (np.tile(np.arange(n), 5), columns)), (n, n))


@pytest.mark.parametrize("route", ["rslab", "rslab(order=metis)", "klu"])
@pytest.mark.parametrize("limit", ["time_limit", "memory_limit", "free_memory"])
def test_rslab_is_rejected_before_analysis(route, limit, monkeypatch):
    solve(build_random_matrix(100), np.ones(100), route=route, memory_limit=1)  # Compiles.
    analyses = []
    monkeypatch.setattr(rslab, "analyze", lambda *arguments, **_: analyses.append(arguments))
    options = {"memory_limit": 20 << 20 if limit == "memory_limit" else 1e15}
    if limit == "time_limit":
        # The clock is frozen, so only the prediction can exceed the limit.
        monkeypatch.setattr(limits, "time", SimpleNamespace(perf_counter=lambda: 0.0))
        options["time_limit"] = 0.01
    elif limit == "free_memory":
        monkeypatch.setattr(
            "sparsa_linear.actions.external.rslab.get_free_memory", lambda: 20 << 20
        )
    result = solve(build_random_matrix(8000), np.ones(8000), route=route, **options)
    assert limit.replace("_", " ") in result.status
    assert analyses == []


def test_klu_ignores_fill_outside_diagonal_blocks():
    A = sp.tril(build_random_matrix(8000), -1) + 10 * sp.eye_array(8000)
    result = solve(A, A @ np.ones(8000), route="klu", memory_limit=20 << 20)
    assert_allclose(result.x, 1)


def test_superlu_predicts_the_fill_of_the_given_order():
    order = np.random.default_rng(0).permutation(3600)
    A, b = build_stencil_matrix(60, 0.0, 0.0)[order][:, order], np.ones(3600)
    assert solve(A, b, route="superlu(order=mmd)", memory_limit=4 << 20).converged
    assert "memory limit" in solve(A, b, route="superlu(order=given)", memory_limit=4 << 20).status


@pytest.fixture
def always_in_background(monkeypatch):
    for module in limits, lapack:
        monkeypatch.setattr(module, "MAX_BLOCKING_WORK", -1)


@pytest.mark.parametrize(
    "route",
    [*("rslab", "klu", "superlu", "least_squares", "dense", "banded"), "mc64 > amd > supernodal"],
)
def test_background_factorisation_matches_foreground(route, request):
    A, b = build_random_matrix(200), np.ones(200)
    expected = solve(A, b, route=f"{route} > refine")
    request.getfixturevalue("always_in_background")
    result = solve(A, b, route=f"{route} > refine")
    assert result.converged
    assert_array_equal(result.x, expected.x)


def test_factorise_band_without_gil_matches_scipy_on_complex_input():
    band = np.asfortranarray(np.random.default_rng(0).standard_normal((8, 20, 2)) @ [1, 1j])
    expected_factors, expected_pivots, _ = scipy_lapack.zgbtrf(band, 2, 3)
    factors, pivots, info = lapack.factorise_band_without_gil(band, 2, 3)
    assert_array_equal(factors, expected_factors)
    assert (pivots.tolist(), info) == (expected_pivots.tolist(), 0)


@pytest.mark.parametrize(
    ("route", "kernel_name", "is_incomplete"),
    [
        ("amd > dense", "eliminate_quotient_graph", lambda result: result[1] == 0),
        ("mc64 > dense", "solve_assignment", lambda result: 200 in result[1]),
        ("superlu", "find_maximum_matching", lambda result: result == 200),
        (
            "markowitz",
            "factorise_markowitz_numeric",
            lambda result: result[0] == FILL_LIMIT_EXCEEDED,
        ),
        ("supernodal", "find_supernodes", lambda result: len(result[2]) == 0),
        ("iluk > gmres", "compute_fill_pattern", lambda result: len(result[1]) == 0),
        ("supernodal", "factorise_supernodal_numeric", None),
        ("ilu0 > gmres", "factorise_ilu0_numeric", None),
        ("ic0 > cg", "factorise_ic0_numeric", None),
    ],
)
def test_cancelled_kernel_returns_early(route, kernel_name, is_incomplete, monkeypatch):
    """A kernel without `is_incomplete` works in place, and must leave its arguments unchanged."""

    def run_twice(_, work, function, *arguments):
        if function.__name__ == kernel_name:
            copies = copy.deepcopy(arguments)
            snapshot = pickle.dumps(copies)
            result = function(*copies, np.array([1]))
            is_unchanged = pickle.dumps(copies) == snapshot
            outcomes.append(is_incomplete(result) if is_incomplete else is_unchanged)
        return function(*arguments, np.array([0]))

    outcomes = []
    monkeypatch.setattr(limits.ResourceLimits, "run_cancellable", run_twice)
    needs_matching = kernel_name in ("solve_assignment", "find_maximum_matching")
    A = build_random_matrix(200) if needs_matching else build_stencil_matrix(15, 0.0, 0.0)
    assert solve(A, np.ones(A.shape[0]), route=route).converged
    assert outcomes == [True]


@pytest.mark.usefixtures("always_in_background")
def test_time_limit_sets_cancellation_flag():
    def wait_for_flag(cancelled):
        while not cancelled[0]:
            time.sleep(0.001)

    with pytest.raises(Failure, match="time limit"):
        limits.ResourceLimits(0).run_cancellable(1, wait_for_flag)


@pytest.mark.usefixtures("always_in_background")
def test_sigint_interrupts_wait_for_superlu(monkeypatch):
    released, outcomes = threading.Event(), []

    def interrupt_and_block(*_, **__):
        signal.raise_signal(signal.SIGINT)
        outcomes.append(released.wait(60))

    monkeypatch.setattr(superlu, "splu", interrupt_and_block)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            solve(build_stencil_matrix(5, 0.0, 0.0), np.ones(25), route="superlu")
        assert outcomes == []
    finally:
        released.set()
        join_detached_calls()
        signal.signal(signal.SIGINT, handler)


MEMORY_CAP_SCRIPT = """
import resource, sys
import numpy as np, psutil, scipy.sparse as sp
from sparsa_linear import solve
A = sp.load_npz(sys.argv[1])
solve(A[:500, :500] + sp.eye_array(500), np.ones(500), route="rslab", memory_limit=1 << 20)
cap = psutil.Process().memory_info().data + (500 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
print(solve(A, np.ones(A.shape[0]), route="rslab", memory_limit=1e12).status)
print(solve(A, np.ones(A.shape[0]), time_limit=5, memory_limit=100 << 20).status)
"""


@pytest.mark.heavy
def test_memory_cap_does_not_abort_process(tmp_path):
    sp.save_npz(path := tmp_path / "A.npz", build_random_matrix(20_000))
    command = sys.executable, "-c", MEMORY_CAP_SCRIPT, path
    rslab_status, policy_status = subprocess.check_output(
        command, text=True, timeout=200
    ).splitlines()
    assert "more than the free memory" in rslab_status
    assert policy_status.startswith("not solved")


def measure_heap_growth(function, repeat_count):
    """Return the bytes that `repeat_count` further calls of `function` leave allocated."""
    function()
    process = psutil.Process()
    start = process.memory_info().vms
    for _ in range(repeat_count):
        function()
    gc.collect()
    return process.memory_info().vms - start


@pytest.mark.parametrize("is_creator_alive", [True, False])
def test_superlu_factors_are_freed_by_another_thread(is_creator_alive):
    A = sp.csc_array(build_stencil_matrix(60, 0.0, 0.0))  # Each leak would be over 10 MiB.

    def factorise_and_release():
        with nullcontext(shared_pool) if is_creator_alive else ThreadPoolExecutor(1) as pool:
            factors = pool.submit(superlu.factorise_superlu, A, "colamd", 1.0).result()
        assert_allclose(factors.solve(A @ np.ones(3600)), 1)

    with ThreadPoolExecutor(1) as shared_pool:
        assert measure_heap_growth(factorise_and_release, 40) < 200 << 20


def test_solver_shared_between_threads_frees_superlu_factors():
    A, solver = build_stencil_matrix(60, 0.0, 0.0), Solver(route="superlu > refine", learn=False)
    rng = np.random.default_rng(0)

    def solve_in_each_thread():
        for pool in first_pool, second_pool:
            B = A + sp.diags_array(10 ** rng.uniform(-2, 4, 3600))
            assert_allclose(pool.submit(solver, B, B @ np.ones(3600)).result(), 1, rtol=1e-4)

    with ThreadPoolExecutor(1) as first_pool, ThreadPoolExecutor(1) as second_pool:
        assert measure_heap_growth(solve_in_each_thread, 20) < 200 << 20
