"""rslab's factorisations. Its API is unstable, so only this module imports it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import rslab
import scipy.sparse as sp

from sparsa import Failure, Remedy, fork_lock
from sparsa.threads import parts_for
from sparsa_linear.actions.external.forking import create_fork_detector
from sparsa_linear.actions.ordering.structural_rank import require_full_rank
from sparsa_linear.actions.probes.fill import (
    bound_fill,
    predict_block_fill,
    predict_fill,
    reserve_for_fill,
)
from sparsa_linear.core.limits import DENSE_RATE, get_free_memory
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import transpose
from sparsa_linear.operators.csr_matrix import Matrix, as_scipy

PIVOT_PERTURBATION = 1e-12
# Approximate operations per second of each path. KLU has no dense kernels.
OPERATION_RATES = {"ldlt": 3e10, "lu": 3e10, "klu": 6e9}
ANALYSIS_BYTES = {"ldlt": 4, "lu": 16, "lu metis": 48, "klu": 32}
"""The peak of the analysis for each predicted entry of L: about twice that on random matrices."""
ANALYSIS_BYTES_PER_NONZERO = 200
MAX_UNCHECKED_BYTES = 16 << 20  # Querying the free memory would slow a smaller factorisation.
MIN_NNZ_FOR_THREAD_LIMIT = 20_000
# rslab's thread pool can exist only once this module is imported, so earlier forks are harmless.
is_forked_child = create_fork_detector()
thread_limit_lock = threading.Lock()


def build_rslab(A: Matrix, order: str) -> Preconditioner:
    """Factorise `A` with the ordering `order`: by Bunch-Kaufman LDLᵀ, or by threshold LU."""
    path = "ldlt" if "equals_transpose" in A.facts else "lu"
    return analyse_and_factorise(A, path, ordering=order, preconditioner=PIVOT_PERTURBATION)


def build_klu(A: Matrix) -> Preconditioner:
    """Factorise the blocks of the block triangular form of `A`, which suits very sparse factors."""
    return analyse_and_factorise(A, "klu")


def analyse_and_factorise(A: Matrix, path: str, **settings: Any) -> Preconditioner:
    """Return the factorisation of `A` by rslab's method `path`, with the options `settings`."""
    require_full_rank(A)  # Otherwise rslab prints a warning.
    reserve_for_analysis(A, path, settings.get("ordering"))
    csc = convert_to_csc(A)
    analysis = call_rslab(A, bound_fill(A.n).work, partial(rslab.analyze, csc, path, **settings))
    return factorise_rslab_numeric(analysis, path, settings, A, csc)


def reserve_for_analysis(A: Matrix, path: str, ordering: str | None) -> None:
    """Reserve memory and time by the predicted fill of `A`: the analysis cannot be cancelled."""
    entry_bytes = ANALYSIS_BYTES.get(f"{path} {ordering}", ANALYSIS_BYTES[path])
    # Nested dissection may take far less work than minimum degree predicts.
    rate = DENSE_RATE if ordering == "metis" else OPERATION_RATES[path]
    predict = predict_block_fill if path == "klu" else predict_fill
    base_bytes = ANALYSIS_BYTES_PER_NONZERO * (A.nnz + A.n)
    entry_count = reserve_for_fill(A, predict, entry_bytes, 1 / rate)
    if not fits_in_free_memory(base_bytes + entry_count * entry_bytes):
        # `memory_limit` may exceed the free memory, in which case nothing was predicted yet.
        require_free_memory(base_bytes + predict(A).entry_count * entry_bytes)


def factorise_rslab_numeric(
    analysis: Any, path: str, settings: dict[str, Any], A: Matrix, csc: Any = None
) -> Preconditioner:
    """Factorise `A` with the symbolic `analysis`. `csc` is `A` in CSC format, if available."""
    if path == "ldlt" and "equals_transpose" not in A.facts:
        return analyse_and_factorise(A, "lu", **settings)
    csc = convert_to_csc(A) if csc is None else csc

    values, interrupt = csc if path == "ldlt" else csc.data, rslab.Interrupt()

    def reserve_and_factorise() -> Any:
        # For KLU, the first query does a symbolic factorisation. Only `memory_plan` releases the
        # GIL meanwhile.
        peak_bytes = analysis.memory_plan(A.dtype.name)["peak_bytes"]
        work = analysis.estimate_memory()["factor_flops"] if A.limits.has_deadline else 0
        A.limits.reserve(peak_bytes, work / OPERATION_RATES[path])
        require_free_memory(peak_bytes)
        return analysis.factor(values, interrupt=interrupt)

    if path == "klu":  # It does not poll the interrupt within a block, and its size is unknown.
        factors = call_rslab(A, bound_fill(A.n).work, reserve_and_factorise)
    else:
        factors = call_rslab(A, analysis.factor_nnz**1.5, reserve_and_factorise, interrupt.cancel)
    refresh = partial(factorise_rslab_numeric, analysis, path, settings)
    return Preconditioner(factors.solve, factors.factor_nnz, exact=True, refresh=refresh)


def fits_in_free_memory(byte_count: float) -> bool:
    return byte_count <= MAX_UNCHECKED_BYTES or byte_count <= get_free_memory()


def require_free_memory(byte_count: float) -> None:
    """Raise `Failure` unless `byte_count` bytes are free.

    Rust aborts the process when an allocation fails, so `memory_limit` cannot override this.
    """
    if not fits_in_free_memory(byte_count):
        cause = f"it would need {byte_count / 2**20:,.1f} MiB, which is more than the free memory"
        raise Failure(cause, Remedy.REFUSED)


def convert_to_csc(A: Matrix) -> sp.csc_matrix:
    return as_scipy(sp.csc_matrix, A.csr if A.is_own_transpose else transpose(A.csr))


def call_rslab[T](
    A: Matrix, work: float, function: Callable[[], T], cancel: Callable[[], None] | None = None
) -> T:
    """Run `function` through `A.limits.run_interruptibly`. rslab's errors become `Failure`."""

    def call() -> T:
        try:
            with limit_threads(A):
                return function()
        except RuntimeError as error:
            raise Failure(f"rslab: {error}") from error
        except BaseException as error:
            # A Rust panic is no `Exception`, and its class cannot be imported.
            if type(error).__name__ == "PanicException":
                raise Failure(f"rslab panicked: {error}") from error
            raise

    return A.limits.run_interruptibly(work, call, cancel)


@contextmanager
def limit_threads(A: Matrix) -> Iterator[None]:
    """Limit rslab's default of four threads to those available, if `A` is large enough.

    A forked child keeps the default, because changing it there would deadlock.
    """
    is_applicable = A.nnz >= MIN_NNZ_FOR_THREAD_LIMIT and not is_forked_child()
    # A thread that holds the lock has lowered the count already.
    if not (is_applicable and thread_limit_lock.acquire(blocking=False)):
        yield
        return
    original_count = rslab.threads()
    try:
        with fork_lock:
            rslab.set_threads(parts_for(original_count, 1))
        yield
    finally:
        with fork_lock:
            rslab.set_threads(original_count)
        thread_limit_lock.release()
