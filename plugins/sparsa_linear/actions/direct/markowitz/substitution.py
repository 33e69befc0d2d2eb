"""Triangular solves with the factors of a Markowitz factorisation."""

import numpy as np

from sparsa import kernel
from sparsa_linear.kernels.csr import FloatArray, IndexArray, unsigned
from sparsa_linear.kernels.vectors import dot_slice


@kernel
def solve_markowitz_factors(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    steps: IndexArray,
    phase_bounds: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    lower_pairs: IndexArray,
    lower_values: FloatArray,
    dense_schur: FloatArray,
    b: FloatArray,
) -> FloatArray:
    """Return A⁻¹`b`: solve for the row singletons, the nucleus, and then the column singletons."""
    n, first_dense_step = len(b), phase_bounds[2]
    # Unsolved entries of x are zero, so a dot product can span a whole row of A.
    x, y, schur_order = np.zeros(n, b.dtype), np.empty(n, b.dtype), n - first_dense_step
    for step in range(phase_bounds[0], n):
        i = steps[unsigned(3 * step)]
        total = b[i]
        for k in range(
            indptr[i], indptr[i + 1] if phase_bounds[1] > phase_bounds[0] else indptr[i]
        ):
            total -= data[k] * x[indices[k]]
        y[i] = total
        if step < phase_bounds[1]:
            pivot_index = steps[unsigned(3 * step + 1)]
            x[indices[pivot_index]] = total / data[pivot_index]
    for k in range(len(lower_values)):
        y[lower_pairs[2 * k]] -= lower_values[k] * y[lower_pairs[2 * k + 1]]

    z = np.empty(schur_order, b.dtype)
    for r in range(schur_order):
        total = y[steps[3 * (first_dense_step + r)]]
        deferred_index = first_dense_step + r - phase_bounds[3]
        for step in range(phase_bounds[1], first_dense_step if deferred_index >= 0 else 0):
            total -= (
                dense_schur[
                    unsigned(schur_order * schur_order + deferred_index * first_dense_step + step)
                ]
                * y[steps[unsigned(3 * step)]]
            )
        z[r] = total - dot_slice(dense_schur, r * schur_order, z, 0, r)
    for r in range(schur_order - 1, -1, -1):
        index = r * schur_order + r
        z[r] = (
            z[r] - dot_slice(dense_schur, index + 1, z, r + 1, schur_order - r - 1)
        ) * dense_schur[index]
        x[steps[3 * (first_dense_step + r) + 1]] = z[r]

    for step in range(first_dense_step - 1, phase_bounds[1] - 1, -1):
        total, upper_end = y[steps[unsigned(3 * step)]], steps[unsigned(3 * step + 2)]
        for k in range(steps[unsigned(3 * step + 1)], upper_end):
            total -= values[k] * x[columns[k]]
        x[columns[upper_end]] = total * values[upper_end]
    for step in range(phase_bounds[0] - 1, -1, -1):
        i, pivot_index = steps[unsigned(3 * step)], steps[unsigned(3 * step + 1)]
        total = b[i]
        for k in range(indptr[i], indptr[i + 1]):
            total -= data[k] * x[indices[k]]
        x[indices[pivot_index]] = total / data[pivot_index]
    return x
