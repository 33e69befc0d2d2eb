"""UMFPACK's multifrontal LU factorisation, through scikit-sparse."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from sksparse.umfpack import UMFControl, UMFFactor, UMFPACKError, UMFPACKWarning

from sparsa import Failure, Remedy
from sparsa_linear.actions.external.forking import limit_threads_after_fork
from sparsa_linear.actions.external.suitesparse import copy_transpose, ignore_warnings
from sparsa_linear.actions.ordering.structural_rank import require_full_rank
from sparsa_linear.core.limits import DENSE_RATE
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators.csr_matrix import Matrix


def build_preconditioner(A: Matrix, order: str) -> Preconditioner:
    """Analyse `A` with the fill-reducing ordering `order`, and factorise it."""
    require_full_rank(A)
    return Factorisation(A, order).factorise_matrix(A)


class Factorisation:
    """The analysis of one pattern, and the factors of Aᵀ for one matrix A at a time.

    A `UMFFactor` cannot be copied without its factors, and a copy shares its status array.
    """

    def __init__(self, A: Matrix, order: str) -> None:
        self.order, self.dtype = order, A.dtype
        self.lock = threading.Lock()
        self.factorised_matrix: Matrix | None = None
        control = UMFControl(ordering_method=order, ir_steps=0)  # The route refines x itself.
        with self.guard_native_call():
            self.factor = UMFFactor(copy_transpose(A), control)
        info = self.factor.info
        byte_count, flop_count = info.peak_memory_estimate * info.size_of_unit, 0
        if info.strategy_used == "symmetric":
            # That estimate allows for any pivots. With diagonal ones, it is many times too high.
            byte_count = min(byte_count, 2 * A.dtype.itemsize * info.symmetric_lunz)
            flop_count = info.symmetric_flops
        A.limits.reserve(byte_count, flop_count / DENSE_RATE)

    def factorise_matrix(self, A: Matrix) -> Preconditioner:
        """Factorise `A`, which has the analysed pattern."""
        if A.dtype != self.dtype:
            return build_preconditioner(A, self.order)
        ignore_warnings(UMFPACKWarning)
        with self.guard_native_call():
            self.ensure_factors(A)
            entry_count = self.factor.nnz
        return Preconditioner(
            partial(self.solve_system, A, "T"),
            entry_count,
            exact=True,
            adjoint=lambda r: self.solve_system(A, "N", r.conj()).conj(),
            refresh=self.factorise_matrix,
        )

    def ensure_factors(self, A: Matrix) -> None:
        """Factorise `A` unless its factors are current, as they are not after a refresh."""
        if self.factorised_matrix is not A:
            self.factorised_matrix = None
            self.factor.factorize(copy_transpose(A))
            if self.factor.nz_udiag < A.n:
                raise Failure("A is singular: a pivot is exactly zero", Remedy.LAST_RESORT)
            self.factorised_matrix = A

    def solve_system(self, A: Matrix, trans: str, r: FloatArray) -> FloatArray:
        """Return A⁻¹r where `trans` is "T", and A⁻ᵀr where it is "N"."""
        with self.guard_native_call():
            self.ensure_factors(A)
            return self.factor.solve(np.array(r, self.dtype), trans=trans)

    @contextmanager
    def guard_native_call(self) -> Iterator[None]:
        """Lock the factors, limit a forked child's threads, and convert errors to `Failure`."""
        try:
            with self.lock, limit_threads_after_fork():
                yield
        except UMFPACKError as error:
            raise Failure(f"UMFPACK: {error}") from error
