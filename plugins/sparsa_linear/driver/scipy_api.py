"""A replacement for SciPy's `spsolve`."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsa_linear.driver.call import SolveCall
from sparsa_linear.driver.entry import solve_once
from sparsa_linear.driver.options import Options
from sparsa_linear.driver.result import Result
from sparsa_linear.operators.validation import as_numeric_array
from sparsa_linear.verification.criteria import FULL_ACCURACY

DEFAULT_OPTIONS = Options()


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """Solve Ax = b to a componentwise backward error at rounding level, in place of SciPy's.

    Parameters
    ----------
    A : sparse matrix, array_like or LinearOperator
        A square matrix, real or complex.
    b : array_like or sparse matrix
        A vector, or a matrix with one right-hand side in each column.
    permc_spec, use_umfpack
        Accepted and ignored, since the policy chooses the route.

    Returns
    -------
    ndarray or sparse matrix
        x, with SciPy's shape and dtype. A sparse b of several columns gives a sparse x.

    Raises
    ------
    numpy.linalg.LinAlgError
        If A is singular to working precision and b is inconsistent, or if no route fits in memory.
    ValueError
        If an argument is invalid.
    """
    A, b = as_numeric_array(A, "A"), as_numeric_array(b, "b")
    call = SolveCall(A, b, None, DEFAULT_OPTIONS, FULL_ACCURACY, keeps_sparsity=True)
    return convert_to_scipy_solution(solve_once(call), A, b)


def convert_to_scipy_solution(result: Result, A: Any, b: Any) -> Any:
    """Return x in the shape and type of SciPy's `spsolve`, or raise LinAlgError."""
    if not result.usable:
        raise np.linalg.LinAlgError(result.status)
    x = result.x
    if not A.dtype == b.dtype == x.dtype:
        # As in SciPy, a matrix of integers becomes the smallest float that holds them.
        dtype = np.result_type(np.promote_types(A.dtype, np.float32), b.dtype)
        with np.errstate(over="ignore"):
            x = x.astype(dtype, copy=False)
        values, exact_values = (x.data, result.x.data) if sp.issparse(x) else (x, result.x)
        if not np.isfinite(values).all() or (np.any(exact_values) and not np.any(values)):
            raise np.linalg.LinAlgError(f"no solution: x is beyond the range of {dtype}")
    if x.ndim == 2 and x.shape[1] == 1:
        return x.ravel()
    if x.ndim == 2 and sp.issparse(b):
        return type(A)(x) if getattr(A, "format", None) in ("csr", "csc") else sp.csc_array(x)
    return x
