"""Static pivoting: a negligible pivot is replaced, and iterative refinement corrects the error."""

import numpy as np

from sparsa import kernel, subkernel
from sparsa_linear.kernels.csr import FloatArray, IndexArray, Scalar, get_entry, signed
from sparsa_linear.kernels.vectors import fast_abs, fast_max, fast_min
from sparsa_linear.operators.csr_matrix import Matrix

PIVOT_TOLERANCE = 2e-15
"""A pivot below this fraction of its diagonal entry of A is rounding error."""
ZERO_DIAGONAL_PIVOT_TOLERANCE = 1e-14
"""Where the diagonal entry is zero, a pivot below this fraction of its scale is rounding error.

A higher tolerance would replace valid pivots, and refinement would hardly detect the error.
"""
PIVOT_PERTURBATION = 1e-8
"""The magnitude of a replacement pivot, as a fraction of its scale."""


def estimate_pivot_scales(A: Matrix) -> FloatArray:
    """Return the expected magnitude of each pivot of `A`."""
    row_norms = A.summary.row_norms
    return (
        row_norms
        if "nonzero_diagonal" in A.facts
        else estimate_saddle_point_scales(*A.csr, row_norms)
    )


@kernel
def estimate_saddle_point_scales(
    indptr: IndexArray, indices: IndexArray, data: FloatArray, row_norms: FloatArray
) -> FloatArray:
    """Return min(Σⱼ |aᵢⱼaⱼᵢ| / row_norms[j], row_norms[i]) for each row i with a zero diagonal.

    That estimates the pivot in the Schur complement. Any other row, and a row whose sum is zero,
    gets −row_norms[i].
    """
    scales = np.empty(len(row_norms), np.float64)
    for i in range(len(row_norms)):
        total, start, end = 0.0, indptr[i], indptr[i + 1]
        has_zero_diagonal = get_entry(indptr, indices, data, i, i) == 0
        for k in range(start, end if has_zero_diagonal else start):
            j = signed(indices[k])
            transpose_entry = fast_abs(get_entry(indptr, indices, data, j, i))
            total += transpose_entry / fast_max(row_norms[j], 1e-300) * fast_abs(data[k])
        # A negative scale marks the fallback to the row norm.
        scales[i] = fast_min(total, row_norms[i]) if total > 0 else -row_norms[i]
    return scales


@subkernel
def perturb_small_pivot(pivot: Scalar, diagonal: Scalar, scale: float) -> Scalar:
    """Return `pivot`, or a replacement if it is negligible beside `diagonal` or `scale`.

    The replacement is negative, like the pivots of the constraints in a saddle-point system.
    """
    magnitude = fast_abs(pivot)
    tolerance = ZERO_DIAGONAL_PIVOT_TOLERANCE if diagonal == 0 and scale > 0 else PIVOT_TOLERANCE**2
    if magnitude > PIVOT_TOLERANCE * fast_abs(diagonal) and magnitude > tolerance * abs(scale):
        return pivot
    return pivot * 0 - (PIVOT_PERTURBATION * abs(scale) if scale else 1.0)
