"""The pseudo-inverse of a matrix-free operator, from its products with the unit vectors."""

import numpy as np

from sparsa import Failure, Remedy
from sparsa_linear.actions.external.least_squares import build_pseudo_inverse
from sparsa_linear.core.protocols import Operator, Preconditioner
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.operators.validation import normalise_matrix

MAX_UNKNOWN_COUNT = 5000


def build_assembled_inverse(A: Operator) -> Preconditioner:
    n, dtype = A.domain.size, A.domain.dtype
    if n > MAX_UNKNOWN_COUNT:
        cause = "no iteration met the criterion. Pass a preconditioner as M, or pass A as a matrix"
        raise Failure(cause, Remedy.REFUSED)
    A.limits.reserve(n**2 * dtype.itemsize)
    columns, unit_vector = np.empty((n, n), dtype), np.zeros(n, dtype)
    for j, column in enumerate(columns):
        A.limits.check_time()
        unit_vector[j - 1], unit_vector[j] = 0, 1
        A.multiply(unit_vector, column)
    # The pseudo-inverse would treat a row of small scale as zero.
    weights = 1 / np.where(A.row_norms > 1e-300, A.row_norms, 1)
    columns *= weights
    M = build_pseudo_inverse(Matrix(normalise_matrix(columns.T, dtype)[0], A.limits))
    return M._replace(apply=lambda r: M.apply(weights * r))
