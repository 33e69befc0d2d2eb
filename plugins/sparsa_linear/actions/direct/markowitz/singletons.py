"""Elimination of singletons. Their rows are used directly from A, so nothing is copied.

Boolean operands keep the queue updates branch-free.
"""

import numpy as np

from sparsa import kernel
from sparsa_linear.kernels.csr import INDEX, ONE, IndexArray, unsigned


@kernel
def eliminate_column_singletons(
    indptr: IndexArray,
    indices: IndexArray,
    column_counts: IndexArray,
    eliminated: IndexArray,
    steps: IndexArray,
) -> int:
    """Fill `column_counts`, and eliminate the columns with one entry until none remains.

    Return the number of steps, or −1 if the matrix is structurally singular.
    """
    n = len(column_counts)
    # When one row remains in a column, the sum of the row indices is that row's index.
    row_index_sums, queue, queue_length = np.zeros(n, INDEX), np.empty(n + 1, INDEX), unsigned(0)
    for i in range(n):
        for k in range(indptr[i], indptr[i + 1]):
            column_counts[indices[k]] += 1
            row_index_sums[indices[k]] += i
    for j in range(n):
        queue[queue_length] = j
        queue_length += unsigned(column_counts[j] == 1)
    step = 0
    while step < queue_length:
        q = queue[step]
        if not column_counts[q]:
            return -1
        p, pivot_index = row_index_sums[q], unsigned(0)
        for k in range(indptr[p], indptr[p + ONE]):
            j = queue[queue_length] = indices[k]
            column_counts[j] -= 1
            row_index_sums[j] -= p
            queue_length += unsigned(column_counts[j] == 1)
            pivot_index = unsigned(k) if j == q else pivot_index
        steps[3 * step], steps[3 * step + 1], eliminated[p], eliminated[n + q] = (
            p,
            pivot_index,
            1,
            1,
        )
        step += 1
    return step


@kernel
def eliminate_row_singletons(
    indptr: IndexArray,
    indices: IndexArray,
    by_column: tuple[IndexArray, IndexArray, IndexArray],
    eliminated: IndexArray,
    steps: IndexArray,
    step: int,
) -> int:
    """Eliminate the rows with one remaining entry, and record them in `steps` from `step` on.

    Return the total number of steps, or −1 if the matrix is structurally singular.
    """
    starts, ends, rows = by_column
    n = len(indptr) - 1
    row_lengths, queue, queue_length = np.empty(n, INDEX), np.empty(n + 1, INDEX), unsigned(0)
    for i in range(n):
        row_lengths[i], queue[queue_length] = indptr[i + 1] - indptr[i], i
        queue_length += unsigned((row_lengths[i] == 1) & (eliminated[i] == 0))
    first_step = step
    while step - first_step < queue_length:
        p, pivot_index = queue[step - first_step], unsigned(0)
        if not row_lengths[p]:
            return -1
        for k in range(indptr[p], indptr[p + ONE]):
            pivot_index = pivot_index if eliminated[unsigned(n + indices[k])] else unsigned(k)
        q = unsigned(n + indices[pivot_index])
        for k in range(starts[q], ends[q]):
            i = queue[queue_length] = rows[k]
            row_lengths[i] -= 1
            queue_length += unsigned(row_lengths[i] == 1)
        steps[3 * step], steps[3 * step + 1], eliminated[p], eliminated[q] = p, pivot_index, 1, 1
        step += 1
    return step
