"""CHOLMOD's Cholesky factorisation, through scikit-sparse, whose calls hold the GIL."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from sksparse.cholmod import (
    CholeskyFactor,
    CholmodError,
    CholmodNotPositiveDefiniteError,
    CholmodWarning,
)

from sparsa import Failure
from sparsa_linear.actions.external.cholmod_output import disable_printing
from sparsa_linear.actions.external.forking import limit_threads_after_fork
from sparsa_linear.actions.external.suitesparse import copy_transpose, ignore_warnings
from sparsa_linear.actions.probes.fill import predict_amd_fill
from sparsa_linear.core.limits import DENSE_RATE
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators.csr_matrix import Matrix


def build_preconditioner(A: Matrix, order: str) -> Preconditioner:
    """Analyse `A` with the fill-reducing ordering `order`, and factorise it."""
    # Reading `colcount`, CHOLMOD's own prediction, leaks the factor in scikit-sparse 0.5.0.
    entry_count, flop_count = predict_amd_fill(A)
    A.limits.reserve(entry_count * (A.dtype.itemsize + 8), flop_count / DENSE_RATE)
    with guard_native_call():
        symbolic_factor = CholeskyFactor(copy_transpose(A), order=order)
    return factorise_matrix(symbolic_factor, 2 * entry_count, A)


def factorise_matrix(
    symbolic_factor: CholeskyFactor, entry_count: float, A: Matrix
) -> Preconditioner:
    """Factorise `A` or -`A`, whichever has a positive diagonal, in a copy of `symbolic_factor`."""
    if "hermitian" not in A.facts:  # CHOLMOD reads one triangle, and does not check the other.
        raise Failure("CHOLMOD: A is not Hermitian")
    sign = np.sign(A.to_scipy()[0, 0].real) or 1.0
    signed_matrix = copy_transpose(A)
    signed_matrix.data = sign * signed_matrix.data.conj()  # Aᴴ = A.
    ignore_warnings(CholmodWarning)
    with guard_native_call(), disable_printing():
        factor = symbolic_factor.copy()
        factor.factorize(signed_matrix)

    def solve_system(r: FloatArray) -> FloatArray:
        with guard_native_call():
            return factor.solve(sign * r)

    refresh = partial(factorise_matrix, symbolic_factor, entry_count)
    return Preconditioner(
        solve_system, entry_count, exact=True, adjoint=solve_system, refresh=refresh
    )


@contextmanager
def guard_native_call() -> Iterator[None]:
    """Limit the threads of a forked child, and convert CHOLMOD's errors to `Failure`."""
    try:
        with limit_threads_after_fork():
            yield
    except CholmodNotPositiveDefiniteError as error:
        raise Failure("CHOLMOD: A is not definite") from error
    except CholmodError as error:
        raise Failure(f"CHOLMOD: {error}") from error
