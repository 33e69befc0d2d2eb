"""SSOR: M = (D/ω + L) (D/ω)⁻¹ (D/ω + U) / (2 − ω), where A = L + D + U."""

import numpy as np

from sparsa import kernel
from sparsa_linear.actions.preconditioners.factors import build_ldu_preconditioner
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import Csr, FloatArray, get_diagonal
from sparsa_linear.operators.csr_matrix import Matrix


def build_ssor(A: Matrix, omega: float) -> Preconditioner:
    """Return the SSOR preconditioner of `A` with the relaxation factor `omega`."""
    A.limits.reserve(A.nnz * (1.5 * A.dtype.itemsize + 4))
    values = compute_ssor_factors(A.csr, get_diagonal(A.csr), float(omega))
    return build_ldu_preconditioner(A.csr._replace(data=values), A.sweep_bounds)


@kernel
def compute_ssor_factors(A: Csr, diagonal: FloatArray, omega: float) -> FloatArray:
    """Return the values of M's factors on the pattern of `A`, for `build_ldu_preconditioner`."""
    indptr, indices, data = A
    values = np.empty(len(data), data.dtype)
    for i in range(len(diagonal)):
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] < i:
                values[k] = omega * data[k] / diagonal[indices[k]]
            else:
                values[k] = data[k] / ((2 - omega) * (omega if indices[k] == i else 1.0))
    return values
