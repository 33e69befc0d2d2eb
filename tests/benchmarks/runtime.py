"""Measure sparsa's thread pool against Numba's TBB layer, and its malloc threshold against none.

It needs `pip install tbb`, with that library's directory on LD_LIBRARY_PATH.
"""

import json
import os
import statistics
import subprocess
import sys
import time

import numba
import numpy as np

from sparsa_linear import solve
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.kernels import vectors
from sparsa_linear.operators import cpu_operator
from sparsa_linear.operators.csr_matrix import build_matrix

ROUND_COUNT = 5
FASTMATH = {"contract", "reassoc", "nsz"}


@numba.njit(parallel=True, fastmath=FASTMATH)
def multiply_and_dot(indptr, indices, data, x, out):
    product = 0.0
    for row in numba.prange(len(out)):
        total = 0.0
        for k in range(indptr[row], indptr[row + np.uint64(1)]):
            total += data[k] * x[indices[k]]
        out[row] = total
        product += x[row] * total
    return product


@numba.njit(parallel=True, fastmath=FASTMATH)
def update_solution_and_residual(x, r, alpha, p, Ap):
    total = 0.0
    for i in numba.prange(len(x)):
        x[i] += alpha * p[i]
        r[i] -= alpha * Ap[i]
        total += r[i] * r[i]
    return np.sqrt(total)


def time_steps(side, uses_tbb):
    """Return the median seconds of a product and a vector update on 2-D Poisson."""
    A = build_matrix(build_stencil_matrix(side, 0.0, 0.0))
    x, r, p, Ap = np.ones((4, A.n))
    multiply = (lambda *v: multiply_and_dot(*A.csr, *v)) if uses_tbb else A.multiply_and_dot
    update = update_solution_and_residual if uses_tbb else vectors.update_solution_and_residual
    seconds = []
    for _ in range(300):
        start = time.perf_counter()
        multiply(p, Ap)
        update(x, r, 1e-3, p, Ap)
        seconds.append(time.perf_counter() - start)
    assert not uses_tbb or numba.threading_layer() == "tbb"
    return statistics.median(seconds)


def time_solves(side, dimension):
    A = build_stencil_matrix(side, *[0.0] * dimension).tocsr()
    return statistics.median(solve(A, np.ones(A.shape[0])).seconds for _ in range(9))


def run_case(name):
    """Return the seconds by size, measured in this process."""
    if name in ("pool", "tbb"):
        return {f"{side**2:,}": time_steps(side, name == "tbb") for side in (80, 200, 700)}
    if name == "no threshold":
        cpu_operator.raise_mmap_threshold = lambda: None
    return {f"{m}^{d}": time_solves(m, d) for m, d in [(100, 2), (28, 3), (250, 2), (50, 3)]}


def compare_cases(first, second):
    """Print the time of `second` over that of `first`. Fresh processes take turns."""
    rounds, environment = [], os.environ | {"NUMBA_THREADING_LAYER": "tbb"}
    for _ in range(ROUND_COUNT):
        commands = [[sys.executable, __file__, name] for name in (first, second)]
        rounds.append([json.loads(subprocess.check_output(c, env=environment)) for c in commands])
    for size in rounds[0][0]:
        ratio = statistics.median(other[size] / base[size] for base, other in rounds)
        print(f"{second} / {first}, {size} unknowns: {ratio:.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(run_case(sys.argv[1])))
    else:
        compare_cases("pool", "tbb")
        compare_cases("threshold", "no threshold")
