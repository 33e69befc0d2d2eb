"""Dense LU with partial pivoting of the Schur complement that sparse elimination leaves.

`dense_schur` stores that matrix by rows, followed by each deferred row's multipliers for all the
earlier steps.
"""

import numpy as np

from sparsa import kernel, subkernel
from sparsa_linear.kernels.csr import Csr, FloatArray, IndexArray, unsigned
from sparsa_linear.kernels.vectors import axpy_slice, fast_abs


@subkernel
def index_schur_columns(
    steps: IndexArray, first_dense_step: int, schur_indices: IndexArray
) -> None:
    """Set `schur_indices[j]` to the position of column j in the Schur complement."""
    for step in range(first_dense_step, len(schur_indices)):
        schur_indices[steps[3 * step + 1]] = step - first_dense_step


@kernel
def factorise_dense_schur(
    A: Csr,
    steps: IndexArray,
    phase_bounds: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    dense_schur: FloatArray,
) -> bool:
    """Apply the sparse pivots to the deferred rows, and factorise `dense_schur` in place.

    Return False if the Schur complement is singular.
    """
    indptr, indices, data = A
    n, first_dense_step = len(indptr) - 1, phase_bounds[2]
    schur_order = n - first_dense_step
    for deferred_index in range(n - phase_bounds[3]):
        row, i = np.zeros(n, data.dtype), steps[3 * (phase_bounds[3] + deferred_index)]
        for k in range(indptr[i], indptr[i + 1]):
            row[indices[k]] = data[k]
        for step in range(phase_bounds[1], first_dense_step):
            pivot_index = steps[3 * step + 2]
            dense_schur[schur_order * schur_order + deferred_index * first_dense_step + step] = (
                multiplier
            ) = row[columns[pivot_index]] * values[pivot_index]
            for k in range(steps[3 * step + 1], pivot_index):
                row[columns[k]] -= multiplier * values[k]
        for c in range(schur_order):
            dense_schur[(phase_bounds[3] + deferred_index - first_dense_step) * schur_order + c] = (
                row[steps[3 * (first_dense_step + c) + 1]]
            )
    return factorise_dense_lu(dense_schur, schur_order, steps[3 * first_dense_step + 1 :])


@subkernel
def factorise_dense_lu(D: FloatArray, order: int, column_indices: IndexArray) -> bool:
    """Overwrite `D` with its LU factors and inverted pivots. Return False if `D` is singular.

    Every third entry of `column_indices` identifies a column, and is swapped with that column.
    """
    for block_start in range(0, order, 4):
        for k in range(block_start, min(block_start + 4, order)):
            row, pivot_column, max_magnitude = k * order, k, 0.0
            for e in range(block_start, k):
                D[row + e] *= D[e * order + e]
                axpy_slice(D, row + e + 1, -D[row + e], D, e * order + e + 1, order - e - 1)
            for c in range(k, order):
                magnitude = fast_abs(D[unsigned(row + c)])
                pivot_column, max_magnitude = (
                    (c, magnitude) if magnitude > max_magnitude else (pivot_column, max_magnitude)
                )
            if not max_magnitude > 0:
                return False
            column_indices[3 * k], column_indices[3 * pivot_column] = (
                column_indices[3 * pivot_column],
                column_indices[3 * k],
            )
            for r in range(order if pivot_column != k else 0):
                current, swapped = unsigned(r * order + k), unsigned(r * order + pivot_column)
                D[current], D[swapped] = D[swapped], D[current]
            D[row + k] = 1 / D[row + k]
        # A rank-4 update, with the four pivot rows that start at a, b, c and d.
        a = block_start * order + block_start
        b = (block_start + 1) * order + block_start
        c = (block_start + 2) * order + block_start
        d = (block_start + 3) * order + block_start
        for r in range(block_start + 4, order):
            row = r * order + block_start
            p = D[unsigned(row)] * D[a]
            q = (D[unsigned(row + 1)] - p * D[a + 1]) * D[b + 1]
            s = (D[unsigned(row + 2)] - p * D[a + 2] - q * D[b + 2]) * D[c + 2]
            t = (D[unsigned(row + 3)] - p * D[a + 3] - q * D[b + 3] - s * D[c + 3]) * D[d + 3]
            D[unsigned(row)], D[unsigned(row + 1)], D[unsigned(row + 2)], D[unsigned(row + 3)] = (
                p,
                q,
                s,
                t,
            )
            if (p != 0) | (q != 0) | (s != 0) | (t != 0):
                for k in range(4, order - block_start):
                    partial_sum = p * D[unsigned(a + k)] + q * D[unsigned(b + k)]
                    D[unsigned(row + k)] -= (
                        partial_sum + s * D[unsigned(c + k)] + t * D[unsigned(d + k)]
                    )
    return True
