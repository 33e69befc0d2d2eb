"""How promptly each route stops, and what idle workers cost.

    python tests/benchmarks/limits.py [ROUTE ...]

Each route runs in a fresh process on a matrix that would take it long: under `time_limit`, with
Ctrl-C, and under a memory cap. The exit status is 1 if any figure misses its target. Run
`sparsa warm` first, since compilation cannot be interrupted by the time limit.
"""

import os
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import scipy.sparse as sp

from sparsa_linear import factorized, solve
from sparsa_linear.files.gallery import build_stencil_matrix

STOP_SECONDS = 1.0
MAX_LATENCY_SECONDS = 2.0
MEMORY_CAP_BYTES = 500 << 20
MAX_IDLE_MILLISECONDS = 4.0
PROCESS_TIMEOUT_SECONDS = 60


def build_random_matrix(n):
    """Return a matrix with five random entries in each row and column, whose factors are dense."""
    rng = np.random.default_rng(0)
    columns = np.concatenate([rng.permutation(n) for _ in range(5)])
    return sp.csr_array((rng.standard_normal(5 * n), (np.tile(np.arange(n), 5), columns)), (n, n))


def build_definite_matrix(n):
    links = abs(build_random_matrix(n))
    links += links.T
    return sp.csr_array(sp.diags_array(1.01 * links.sum(axis=1)) - links)


def build_arrow_matrix(n):
    """Return a matrix with a dense middle row and column, for which ILU(0) is quadratic."""
    row = sp.coo_array((np.full(n, -1 / n), (np.full(n, n // 2), np.arange(n))), (n, n))
    return sp.csr_array(2 * sp.eye_array(n) + row + row.T)


CASES = {
    "policy": (build_random_matrix, 40_000),
    "rslab > refine": (build_random_matrix, 12_000),
    "rslab(order=metis) > refine": (build_random_matrix, 15_000),
    "klu > refine": (build_random_matrix, 5000),
    "superlu > refine": (build_random_matrix, 7000),
    "superlu(order=given) > refine": (build_random_matrix, 7000),
    "least_squares > refine": (build_random_matrix, 4000),
    "dense > refine": (build_random_matrix, 7500),
    "banded > refine": (build_random_matrix, 6000),
    "markowitz > refine": (build_random_matrix, 1_000_000),
    "mc64 > ilu0 > gmres": (build_random_matrix, 500_000),
    "colamd > ilu0 > gmres": (build_random_matrix, 200_000),
    "ilutp > gmres": (build_random_matrix, 100_000),
    "amd > supernodal > refine": (build_definite_matrix, 25_000),
    "dissection > supernodal > refine": (build_definite_matrix, 200_000),
    "supernodal > refine": (build_definite_matrix, 200_000),
    "ldl > refine": (build_definite_matrix, 6000),
    "envelope > refine": (build_definite_matrix, 8000),
    "multigrid > cg": (build_definite_matrix, 200_000),
    "ilu0 > cg": (build_arrow_matrix, 300_000),
    "ic0 > cg": (build_arrow_matrix, 300_000),
    "iluk > cg": (build_arrow_matrix, 300_000),
}


def run_case(name, mode):
    """Print the seconds by which the solve outlasts its stop, and how it ended."""
    build_matrix, n = CASES[name]
    route = None if name == "policy" else name
    for size in 300, 3000 if route is None else 300:  # Compile or load the kernels.
        solve(build_matrix(size), np.ones(size), route=route)
    solve(build_stencil_matrix(100, 0.0, 0.0), np.ones(10_000), route="amd > supernodal > refine")
    A, time_limit = build_matrix(n), STOP_SECONDS
    if mode == "ctrl-c":
        time_limit = None
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(STOP_SECONDS, os.kill, (os.getpid(), signal.SIGINT))
        timer.daemon = True
        timer.start()
    elif mode == "memory":
        time_limit = 5 * STOP_SECONDS
        cap = psutil.Process().memory_info().data + MEMORY_CAP_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    start = time.perf_counter()
    try:
        status = solve(A, np.ones(n), route=route, time_limit=time_limit).status
    except (KeyboardInterrupt, MemoryError) as error:
        status = type(error).__name__
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    latency = time.perf_counter() - start - (time_limit or STOP_SECONDS)
    print(f"{max(latency, 0):.2f} {status}")


def check_case(name, mode):
    """Run one case in a fresh process, print its figures, and return whether it met the target."""
    command = sys.executable, __file__, "--case", name, mode
    try:
        run = subprocess.run(
            command, capture_output=True, text=True, timeout=PROCESS_TIMEOUT_SECONDS
        )
        is_met, report = False, f"exit status {run.returncode}: {run.stderr.strip()[-80:]}"
        if run.returncode == 0:
            latency, status = run.stdout.splitlines()[-1].split(" ", 1)
            is_met, report = float(latency) < MAX_LATENCY_SECONDS, f"{latency} s late  {status}"
    except subprocess.TimeoutExpired:
        is_met, report = False, f"still running after {PROCESS_TIMEOUT_SECONDS} s"
    print(f"{'ok  ' if is_met else 'MISS'} {name:33} {mode:10} {report}", flush=True)
    return is_met


def check_idle_workers():
    """Print the workers' CPU time for each solve of a paced loop, and return whether it is low."""
    solve_system, rng = factorized(build_stencil_matrix(100, 0.0, 0.0)), np.random.default_rng(0)
    solve_system(np.ones(10_000))
    time.sleep(0.5)  # BLAS's own threads spin after they start.
    solve_count, start = 30, time.process_time() - time.thread_time()
    for _ in range(solve_count):
        solve_system(rng.random(10_000))
        time.sleep(0.033)
    milliseconds = (time.process_time() - time.thread_time() - start) / solve_count * 1e3
    is_met = milliseconds < MAX_IDLE_MILLISECONDS
    print(f"{'ok  ' if is_met else 'MISS'} workers use {milliseconds:.1f} ms of CPU time a solve")
    return is_met


def main(names):
    outcomes = [check_idle_workers()]
    for name in names or CASES:
        outcomes += [check_case(name, mode) for mode in ("time_limit", "ctrl-c", "memory")]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--case"]:
        run_case(*sys.argv[2:])
    else:
        sys.exit(main(sys.argv[1:]))
