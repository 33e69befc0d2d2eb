"""Forward or back substitution, for a triangular matrix."""

from functools import partial

import numpy as np

from sparsa import kernel
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import Csr, FloatArray, signed
from sparsa_linear.operators.csr_matrix import Matrix


def build_triangular(A: Matrix) -> Preconditioner:
    """Return an exact solver for the triangular matrix `A`, which needs no factorisation."""
    apply = partial(solve_triangular, A.csr, A.summary.upper_bandwidth == 0)
    return Preconditioner(apply, A.nnz, exact=True)


@kernel
def solve_triangular(A: Csr, is_lower: bool, b: FloatArray) -> FloatArray:
    """Return A⁻¹`b`, where `A` is lower triangular if `is_lower`, and otherwise upper."""
    indptr, indices, data = A
    x = np.zeros(len(b), b.dtype)
    for step in range(len(b)):
        i = step if is_lower else len(b) - 1 - step
        total = b[i]
        # x[i] is still zero, so the diagonal need not be skipped.
        for k in range(indptr[i], indptr[i + 1]):
            total -= data[k] * x[indices[k]]
        x[i] = total / data[indptr[i + 1] - 1 if is_lower else signed(indptr[i])]
    return x
