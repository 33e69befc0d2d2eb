"""Time ILUTP_Mem against `spilu` at the same fill, and each Krylov method against SciPy's."""

import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla

from sparsa import Action, Failure, discover, resolve
from sparsa_linear.actions.defaults import build_identity
from sparsa_linear.actions.preconditioners.ilutp import build_ilutp
from sparsa_linear.core.protocols import Task
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix

ITERATION_COUNT = 20


def time_call(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=4))


def compare_factorisations(directory: str) -> None:
    """Compare `spilu` in natural order with ILUTP at the budget that gives the same fill."""
    ratios = []
    for path in sorted(Path(directory).glob("*.npz")):
        A = build_matrix(sp.load_npz(path))
        if "nonzero_diagonal" not in A.facts or A.nnz > 100_000:
            continue
        run_spilu = partial(spla.spilu, A.to_scipy().tocsc(), 1e-3, 3, permc_spec="NATURAL")
        try:
            fill = (factors := run_spilu()).L.nnz + factors.U.nnz - A.n
            candidates = [
                partial(build_ilutp, A, fill_factor * (fill - A.n) / A.nnz, drop, 0.1)
                for drop in (1e-2, 1e-3, 1e-4, 0)
                for fill_factor in (1, 1.2, 1.5)
            ]
            run_ilutp = next(
                (candidate for candidate in candidates if candidate().entries >= 0.95 * fill), None
            )
        except (RuntimeError, Failure):
            continue
        if run_ilutp:
            ratios.append(time_call(run_spilu) / time_call(run_ilutp))
    faster_count = len([ratio for ratio in ratios if ratio >= 1])
    mean = statistics.geometric_mean(ratios)
    print(
        f"ilutp: {mean:.2f}× as fast; faster on {faster_count} of {len(ratios)}; worst "
        f"{min(ratios):.2f}"
    )


def compare_methods() -> None:
    matrices = [build_matrix(build_stencil_matrix(m, 0.0, 0.0)) for m in (30, 100, 600)]
    print(f"{'unknowns':10}", *(f"{A.n:8}" for A in matrices))
    for name in "cg", "minres", "gmres", "bicg", "qmr", "cgs", "bicgstab":
        print(f"{name:10}", *(f"{measure_speedup(name, A):8.2f}" for A in matrices))


def measure_speedup(name: str, A) -> float:
    b, B = np.random.default_rng(0).random(A.n), A.to_scipy()
    method, options = resolve(discover().get(Action, name).target), {"maxiter": ITERATION_COUNT}
    if name == "gmres":
        method, options = (
            partial(method, restart=ITERATION_COUNT),
            {"restart": ITERATION_COUNT, "maxiter": 1},
        )
    yield_count = ITERATION_COUNT * (
        2 if name == "bicgstab" else 1
    )  # It yields twice per iteration.
    sparsa_seconds = time_call(
        lambda: list(islice(method(Task(A, build_identity(A), b, 0 * b, 0.0)), yield_count))
    )
    return time_call(partial(getattr(spla, name), B, b, rtol=0, **options)) / sparsa_seconds


if __name__ == "__main__":
    compare_methods()
    compare_factorisations(sys.argv[1])
