"""Postpone the constraints of a saddle-point system until their pivots are nonzero.

A row with a zero diagonal gets its pivot from the elimination of a neighbour. One neighbour can
serve only one such row, and an entry at rounding level serves none.
"""

import numpy as np

from sparsa import kernel
from sparsa_linear.kernels.csr import INDEX, Csr, FloatArray, IndexArray, get_diagonal, signed
from sparsa_linear.kernels.vectors import abs_squared, fast_max

MIN_RELATIVE_CONTRIBUTION = 0.01
"""A partner adds at least this fraction of the largest contribution to the constraint's pivot."""


@kernel
def postpone_constraints(A: Csr, row_norms: FloatArray, order: IndexArray) -> IndexArray:
    """Return `order` with each constraint after a strongly coupled partner that is its own."""
    indptr, indices, data = A
    n, diagonal = len(order), get_diagonal(A)
    positions, followers = np.empty(n, np.int64), np.empty(n, np.int64)
    is_taken, is_postponed = np.zeros(n, np.uint8), np.zeros(n, np.uint8)
    for position in range(n):
        positions[order[position]] = position
        is_taken[position], followers[position] = diagonal[position] == 0, -1
    for position in range(n):
        i = order[position]
        if diagonal[i] != 0:
            continue
        max_contribution, partner = 0.0, -1
        for k in range(indptr[i], indptr[i + 1]):
            contribution = abs_squared(data[k]) / row_norms[indices[k]]
            max_contribution = fast_max(max_contribution, contribution)
        for k in range(indptr[i], indptr[i + 1]):
            j = signed(indices[k])
            min_square = MIN_RELATIVE_CONTRIBUTION * max_contribution * row_norms[j]
            is_earlier = partner < 0 or positions[j] < positions[partner]
            if is_earlier and not is_taken[j] and abs_squared(data[k]) >= min_square:
                partner = j
        if partner >= 0:
            is_taken[partner], is_postponed[i] = 1, positions[partner] > position
            followers[partner] = signed(i) if is_postponed[i] else -1
    new_order, count = np.empty(n, INDEX), 0
    for position in range(n):
        i = order[position]
        if not is_postponed[i]:
            new_order[count] = i
            count += 1
        if followers[i] >= 0:
            new_order[count] = followers[i]
            count += 1
    return new_order
