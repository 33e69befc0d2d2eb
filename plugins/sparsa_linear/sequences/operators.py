"""One matrix as a function or a `LinearOperator`, for code that applies its inverse many times."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from sparsa_linear.core.protocols import Apply
from sparsa_linear.driver.options import RTOL
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators import validation
from sparsa_linear.operators.csr_matrix import build_matrix
from sparsa_linear.sequences.cost_model import LAST_HORIZON
from sparsa_linear.sequences.solver import Solver, build_solver, get_last_sequence
from sparsa_linear.verification.criteria import (
    BACKWARD_STABILITY,
    FULL_ACCURACY,
    Criterion,
    build_residual_criterion,
)

REPEATABLE_OPTIONS: dict[str, Any] = {"learn": False}
MANY_SOLVE_OPTIONS: dict[str, Any] = REPEATABLE_OPTIONS | {"expect": LAST_HORIZON}


def factorized(A: Any, **options: Any) -> Callable[[Any], Any]:
    """Return a function from b to x, in place of SciPy's, with the accuracy of `spsolve`.

    Parameters
    ----------
    A : sparse matrix or array_like
        A square matrix. It is copied.
    **options
        The arguments of `Solver`. With `rtol`, the accuracy is that of `solve`.

    Returns
    -------
    callable
        Its first call builds the set-up. A call raises LinAlgError if its b has no solution.
    """
    return bind_solver(copy_matrix(A), FULL_ACCURACY, options)


def inverse(A: Any, **options: Any) -> LinearOperator:
    """Return A⁻¹ and its adjoint as an operator, for `eigsh(OPinv=…)` and the like.

    Parameters
    ----------
    A : sparse matrix or array_like
        A square matrix. It is copied.
    **options
        The arguments of `Solver`. With `rtol`, the accuracy is that of `solve`.

    Returns
    -------
    LinearOperator
        Each product is backward stable, even if A is singular to working precision, as it is at a
        shift on an eigenvalue. An exactly zero pivot raises LinAlgError.
    """
    A = copy_matrix(A)
    solve_forward = bind_solver(A, BACKWARD_STABILITY, options)

    @cache
    def get_adjoint_solver() -> Callable[[Any], Any]:
        adjoint = A.conj().T.tocsr()
        is_hermitian = not (adjoint != A).nnz
        return solve_forward if is_hermitian else bind_solver(adjoint, BACKWARD_STABILITY, options)

    def solve_adjoint(b: Any) -> Any:
        return get_adjoint_solver()(b)

    dtype = np.promote_types(A.dtype, np.float32)
    return LinearOperator(
        A.shape, solve_forward, solve_adjoint, solve_forward, dtype, solve_adjoint
    )


def preconditioner(A: Any, **options: Any) -> LinearOperator:
    """Return the preconditioner that `solve` would use, for the caller's own iteration.

    Parameters
    ----------
    A : sparse matrix or array_like
        A square matrix.
    **options
        The arguments of `Solver`.

    Returns
    -------
    LinearOperator
        M⁻¹, with the scalings and orderings of its route.

    Raises
    ------
    numpy.linalg.LinAlgError
        If no route solves a trial system.
    """
    criterion = build_residual_criterion(options.get("rtol", RTOL))
    A, solver = copy_matrix(A), build_solver(criterion, **REPEATABLE_OPTIONS | options)
    result = solver.solve(A, A @ np.random.default_rng(0).uniform(0.5, 1.5, A.shape[0]))
    if not ((sequence := get_last_sequence(solver)) and sequence.cached):
        cause = "A is zero" if result.usable else result.status
        raise np.linalg.LinAlgError(f"no preconditioner: {cause}")
    setup, exponent = sequence.cached.setup, sequence.snapshot.exponent
    M, dtype = setup.compose_preconditioner(), setup.A.dtype

    def extend_to_any_vector(apply: Apply) -> Apply:
        def multiply(r: FloatArray) -> FloatArray:
            if r.dtype.kind == "c" != dtype.kind:
                return multiply(r.real) + 1j * multiply(r.imag)
            z = apply(validation.as_contiguous(r.ravel(), dtype))
            return validation.scale_by_power_of_two(z, -exponent)

        return multiply

    adjoint = extend_to_any_vector(M.adjoint) if M.adjoint else None
    return LinearOperator(A.shape, extend_to_any_vector(M.apply), adjoint, dtype=dtype)


def bind_solver(A: Any, criterion: Criterion, options: dict[str, Any]) -> Callable[[Any], Any]:
    """Return a function from b to the x that meets `criterion`, or the rtol of `options`."""
    options = MANY_SOLVE_OPTIONS | options
    solver = Solver(**options) if "rtol" in options else build_solver(criterion, **options)

    def solve(b: Any) -> Any:
        b = validation.as_numeric_array(b, "b")
        return solver(A, b).reshape(b.shape)

    return solve


def copy_matrix(A: Any) -> sp.csr_array:
    """Validate A at once, so that invalid input is refused where it was given."""
    A = validation.as_numeric_array(A, "A")
    build_matrix(A)
    return sp.csr_array(A.astype(np.promote_types(A.dtype, np.float32), copy=False), copy=True)
