"""Row-by-row refactorisation, with the sparse pivots and the pattern of an earlier one."""

import numpy as np

from sparsa import kernel
from sparsa_linear.actions.direct.markowitz.dense_schur import factorise_dense_schur
from sparsa_linear.kernels.csr import INDEX, Csr, FloatArray, IndexArray
from sparsa_linear.kernels.vectors import fast_abs, fast_max

MIN_PIVOT_RATIO = 1e-3
"""A fraction of the row's largest entry. Below it, a new pivot search is more stable."""


@kernel
def index_lower_by_row(
    steps: IndexArray, lower_pairs: IndexArray
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return the row pointers of L, and each entry's pivot step and index in `lower_pairs`."""
    n, entry_count = len(steps) // 3, len(lower_pairs) // 2
    starts, row_steps = np.zeros(n + 2, INDEX), np.empty(n, INDEX)
    for k in range(entry_count):
        starts[lower_pairs[2 * k] + 2] += 1
    for i in range(n):
        starts[i + 2] += starts[i + 1]
        row_steps[steps[3 * i]] = i
    pivot_steps = np.empty(entry_count, INDEX)
    lower_indices = np.empty(entry_count, INDEX)
    cursor = starts[1:]
    for k in range(entry_count):
        index = cursor[lower_pairs[2 * k]]
        pivot_steps[index], lower_indices[index], cursor[lower_pairs[2 * k]] = (
            row_steps[lower_pairs[2 * k + 1]],
            k,
            index + 1,
        )
    return starts[:-1], pivot_steps, lower_indices


@kernel
def refactorise_markowitz_numeric(
    A: Csr,
    steps: IndexArray,
    phase_bounds: IndexArray,
    columns: IndexArray,
    lower_by_row: tuple[IndexArray, IndexArray, IndexArray],
    values: FloatArray,
    lower_values: FloatArray,
    dense_schur: FloatArray,
) -> bool:
    """Fill `values`, `lower_values` and `dense_schur`. Return False if a pivot is too small."""
    (indptr, indices, data), (starts, pivot_steps, lower_indices) = A, lower_by_row
    row = np.zeros(len(indptr) - 1, data.dtype)
    schur_order = len(row) - phase_bounds[2]
    for step in range(phase_bounds[1]):
        if data[steps[3 * step + 1]] == 0:
            return False
    for step in range(phase_bounds[1], phase_bounds[3]):
        i, pivot_index = steps[3 * step], steps[3 * step + 2]
        for k in range(indptr[i], indptr[i + 1]):
            row[indices[k]] = data[k]
        for index in range(starts[i], starts[i + 1]):
            upper_start = steps[3 * pivot_steps[index] + 1]
            upper_end = steps[3 * pivot_steps[index] + 2]
            lower_values[lower_indices[index]] = multiplier = (
                row[columns[upper_end]] * values[upper_end]
            )
            row[columns[upper_end]] = 0
            for k in range(upper_start, upper_end):
                row[columns[k]] -= multiplier * values[k]
        if step >= phase_bounds[2]:
            for c in range(schur_order):
                j = steps[3 * (phase_bounds[2] + c) + 1]
                dense_schur[(step - phase_bounds[2]) * schur_order + c], row[j] = row[j], 0
            continue
        pivot, max_magnitude = row[columns[pivot_index]], 0.0
        for k in range(steps[3 * step + 1], pivot_index):
            values[k], row[columns[k]] = row[columns[k]], 0
            max_magnitude = fast_max(max_magnitude, fast_abs(values[k]))
        if not fast_abs(pivot) > MIN_PIVOT_RATIO * max_magnitude:
            return False
        values[pivot_index], row[columns[pivot_index]] = 1 / pivot, 0
    return factorise_dense_schur(A, steps, phase_bounds, columns, values, dense_schur)
