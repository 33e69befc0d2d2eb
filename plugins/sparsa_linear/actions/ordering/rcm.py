"""Reverse Cuthill-McKee, from a pseudo-peripheral vertex of each component (George and Liu).

SciPy's starts from a vertex of minimum degree, which gives wider envelopes, and its call costs
more than a small solve.
"""

import numpy as np

from sparsa import kernel
from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import INDEX, IndexArray
from sparsa_linear.operators.csr_matrix import Matrix

MAX_SORTED_NEIGHBOURS = 32


def compute_rcm_ordering(A: Matrix) -> Transform:
    """Return the symmetric permutation that reduces the envelope of A + Aᵀ."""
    order = order_by_level_sets(*A.get_symmetric_pattern()[:2])
    return Transform(rows=order, columns=order)


@kernel
def order_by_level_sets(indptr: IndexArray, indices: IndexArray) -> IndexArray:
    """Return the reverse Cuthill-McKee permutation of the symmetric graph `indptr`, `indices`."""
    n = len(indptr) - 1
    queue, last_sweep = np.empty(n, INDEX), np.zeros(n, np.uint8)
    ordered_count = 0
    for root in range(n):
        if last_sweep[root]:
            continue
        # The first sweep only finds a pseudo-peripheral vertex for the second to start from.
        start, tail = root, ordered_count
        for sweep in range(1, 3):
            queue[ordered_count], last_sweep[start] = start, sweep
            head, tail = ordered_count, ordered_count + 1
            while head < tail:
                first_child = tail
                for k in range(indptr[queue[head]], indptr[queue[head] + 1]):
                    v = indices[k]
                    if last_sweep[v] == sweep:
                        continue
                    last_sweep[v], degree, position = sweep, indptr[v + 1] - indptr[v], tail
                    while first_child < position > tail - MAX_SORTED_NEIGHBOURS:
                        u = queue[position - 1]
                        if indptr[u + 1] - indptr[u] <= degree:
                            break
                        queue[position] = u
                        position -= 1
                    queue[position] = v
                    tail += 1
                head += 1
            start = queue[tail - 1]
        ordered_count = tail
    order = np.empty(n, INDEX)
    for i in range(n):
        order[i] = queue[n - 1 - i]
    return order
