"""Scale so that the largest entry of each row and column is about 1."""

import numpy as np

from sparsa import kernel
from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import Csr, FloatArray
from sparsa_linear.kernels.vectors import fast_abs, fast_max
from sparsa_linear.operators.csr_matrix import Matrix

SYMMETRIC_SWEEP_COUNT = 3


def equilibrate(A: Matrix) -> Transform:
    """Scale the rows of `A` and then its columns.

    If `A` is symmetric, scale both by square roots instead, which keeps the symmetry (Ruiz, 2001).
    """
    row_scale = np.ones(A.n)
    if "symmetric" not in A.facts:
        row_scale = 1 / compute_row_maxima(A.csr, row_scale)
        return Transform(row_scale, 1 / compute_column_maxima(A.csr, row_scale))
    for _ in range(SYMMETRIC_SWEEP_COUNT):
        row_scale = np.sqrt(row_scale) / np.sqrt(compute_row_maxima(A.csr, row_scale))
    return Transform(row_scale, row_scale)


@kernel
def compute_row_maxima(A: Csr, column_scale: FloatArray) -> FloatArray:
    """Return each row's maximum magnitude in A diag(column_scale), or 1 for an empty row."""
    indptr, indices, data = A
    maxima = np.empty(len(column_scale), np.float64)
    for i in range(len(maxima)):
        largest = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            largest = fast_max(largest, fast_abs(data[k]) * column_scale[indices[k]])
        maxima[i] = largest if largest > 1e-300 else 1.0
    return maxima


@kernel
def compute_column_maxima(A: Csr, row_scale: FloatArray) -> FloatArray:
    """Return each column's maximum magnitude in diag(row_scale) A, or 1 for an empty column."""
    indptr, indices, data = A
    maxima = np.zeros(len(row_scale), np.float64)
    for i in range(len(maxima)):
        for k in range(indptr[i], indptr[i + 1]):
            maxima[indices[k]] = fast_max(maxima[indices[k]], fast_abs(data[k]) * row_scale[i])
    for j in range(len(maxima)):
        maxima[j] = maxima[j] if maxima[j] > 1e-300 else 1.0
    return maxima
