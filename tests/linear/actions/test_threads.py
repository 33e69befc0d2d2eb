"""The multithreaded routes, on matrices large enough to use threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from sparsa.threads import engage, parts_for
from sparsa_linear import solve
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix

SYMMETRIC_ROUTES = ["twisted > ic0 > cg", "twisted > ssor > cg", "multigrid > cg"]
GENERAL_ROUTES = [
    *("twisted > milu0 > bicgstab", "twisted > iluk > bicg", "flow_multigrid > gmres"),
    *("flow_multigrid(smooth=none) > bicgstab", "dissection > supernodal > refine"),
    *("amd > supernodal32 > refine", "supernodal > refine"),
]


@pytest.fixture(params=[1, 2, 5])
def thread_count(request, monkeypatch):
    """Simulate a machine with `request.param` cores."""
    monkeypatch.setattr("sparsa.threads.pool.count_usable_cpus", lambda: request.param)
    with threadpool_limits(request.param):
        engage()
        assert parts_for(10**9, 1) == request.param
        yield request.param


@pytest.mark.parametrize("route", SYMMETRIC_ROUTES + GENERAL_ROUTES)
def test_route_is_accurate_and_reproducible_at_any_thread_count(route, thread_count):
    A = build_stencil_matrix(130, 0.0 if route in SYMMETRIC_ROUTES else 0.5, 0.0)
    x = np.random.default_rng(0).standard_normal(A.shape[0])
    first, second = (solve(A, A @ x, route=route) for _ in range(2))
    assert_allclose(first.x, x, atol=1e-4)
    assert_array_equal(first.x, second.x)
    if route.endswith("supernodal > refine"):
        assert first.attempts[0].residuals[0] < 1e-14


@pytest.mark.parametrize("perturbed_entry", [None, (3, 16000), (16000, 3), (9000, 9001)])
def test_symmetry_analysis_detects_single_perturbed_entry(perturbed_entry, thread_count):
    A = build_stencil_matrix(130, 0.0, 0.0)
    if perturbed_entry:
        A = A + sp.coo_array(([1e-6], np.transpose([perturbed_entry])), A.shape)
    facts = build_matrix(A).facts
    assert ("hermitian" in facts) == (perturbed_entry is None)
    assert ("symmetric_pattern" in facts) == (perturbed_entry in (None, (9000, 9001)))


def test_twisted_ordering_adds_few_iterations(thread_count):
    A, b = build_stencil_matrix(40, 0.0, 0.0, 0.0), np.ones(64000)
    natural_iterations, twisted_iterations = (
        len(solve(A, b, route=f"{order} > ic0 > cg").attempts[0].residuals)
        for order in ("natural", "twisted")
    )
    assert twisted_iterations <= (1.03 if thread_count <= 2 else 1.3) * natural_iterations


def test_concurrent_solves_match_sequential_solves():
    A, b = build_stencil_matrix(130, 0.0, 0.0), np.ones(16900)
    routes = ["multigrid > cg", "dissection > supernodal > refine"] * 4
    expected = [solve(A, b, route=route).x for route in routes[:2]] * 4
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(lambda route: solve(A, b, route=route).x, routes)), expected
        )


SOLVE_AND_FORK = """
import os, numpy as np, psutil
from sparsa_linear import solve
from sparsa_linear.files.gallery import build_stencil_matrix
A, b = build_stencil_matrix(130, 0.0, 0.0), np.ones(16900)
solve(A[:99, :99], b[:99], route="multigrid > cg")
initial_count = psutil.Process().num_threads()
x = solve(A, b, route="multigrid > cg").x
print(psutil.Process().num_threads() - initial_count, flush=True)
if not os.fork():
    os._exit(int((solve(A, b, route="multigrid > cg").x != x).any()))
print(os.wait()[1])
"""


@pytest.mark.parametrize("limit", [1, 2])
def test_thread_pool_respects_limit_and_works_after_fork(limit):
    env = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    env["OMP_NUM_THREADS"] = str(limit)
    output = subprocess.check_output([sys.executable, "-c", SOLVE_AND_FORK], env=env, timeout=200)
    assert list(map(int, output.split())) == [min(limit, len(os.sched_getaffinity(0))) - 1, 0]


FORK_DURING_FIRST_SOLVE = """
import os, signal, threading, time
import sparsa_linear
def solve_poisson():
    from sparsa_linear.files.gallery import build_stencil_matrix
    return sparsa_linear.solve(build_stencil_matrix(30, 0.0, 0.0, 0.0), [1.0] * 27000).converged
thread, children = threading.Thread(target=solve_poisson), []
thread.start()
while len(children) < 5:
    if not (pid := os.fork()):
        signal.alarm(200)
        os._exit(0 if solve_poisson() else 3)
    children.append(pid)
    time.sleep(0.05)
print(*(os.waitpid(pid, 0)[1] for pid in children))
"""


@pytest.mark.heavy
def test_solve_succeeds_in_child_forked_during_first_solve():
    output = subprocess.check_output([sys.executable, "-c", FORK_DURING_FIRST_SOLVE], timeout=400)
    assert output.split() == [b"0"] * 5
