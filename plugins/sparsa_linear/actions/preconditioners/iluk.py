"""ILU(k): keep the fill of level at most k.

Entries of A have level 0, and eliminating through a pivot p gives level(i, p) + level(p, j) + 1.
"""

import numpy as np

from sparsa import Failure, Remedy, kernel
from sparsa.threads import is_flag_set
from sparsa_linear.actions.preconditioners.factors import factorise_with_shift
from sparsa_linear.actions.preconditioners.ilu0 import factorise_on_pattern
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import INDEX, Csr, IndexArray, grow_array, merge_patterns
from sparsa_linear.operators.csr_matrix import Matrix

MAX_FILL_RATIO = 30


def build_iluk(A: Matrix, level: int) -> Preconditioner:
    """Return the incomplete LU factorisation of `A` with fill up to `level`."""
    max_entries = min(MAX_FILL_RATIO * A.pass_work, 2**31)
    indptr, indices = A.limits.run_cancellable(
        A.n * A.nnz, compute_fill_pattern, *A.csr[:2], level, max_entries
    )
    if len(indptr) <= A.n:
        raise Failure(
            f"ILU({level}) has over {MAX_FILL_RATIO} times the entries of A", Remedy.REFUSED
        )
    A.limits.reserve(len(indices) * (4.5 * A.dtype.itemsize + 16))
    pattern = Csr(indptr, indices, np.zeros(len(indices), A.dtype))
    return factorise_with_shift(
        A, lambda csr: factorise_on_pattern(A, 0.0, merge_patterns(csr, pattern)[0])
    )


@kernel
def compute_fill_pattern(
    indptr: IndexArray, indices: IndexArray, max_level: int, max_entries: int, cancelled: IndexArray
) -> tuple[IndexArray, IndexArray]:
    """Return the row pointers and columns of the fill up to `max_level`, with the diagonal.

    The row pointers are truncated if the pattern exceeds `max_entries`.
    """
    n = len(indptr) - 1
    starts, upper_starts = np.zeros(n + 1, INDEX), np.empty(n, INDEX)
    columns, levels = np.empty(2 * len(indices) + n, INDEX), np.empty(2 * len(indices) + n, INDEX)
    # The current row is a sorted linked list, whose head is successor[n] and whose end is n.
    successor, level = np.empty(n + 1, INDEX), np.empty(n, INDEX)
    entry_count = 0
    for i in range(n):
        if entry_count > max_entries or is_flag_set(cancelled, 0):
            return starts[:i], columns[:0]
        if entry_count + n > len(columns):
            columns, levels = grow_array(columns, n), grow_array(levels, n)
        last = n
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] > i and (last == n or last < i):
                successor[last], last = i, i
            successor[last], last, level[indices[k]] = indices[k], indices[k], 0
        if last == n or last < i:
            successor[last], last = i, i
        successor[last], level[i] = n, 0
        p = successor[n]
        while p != n:
            columns[entry_count], levels[entry_count] = p, level[p]
            entry_count += 1
            if p == i:
                upper_starts[i] = entry_count
            if p < i and level[p] < max_level:
                previous = p
                for k in range(upper_starts[p], starts[p + 1]):
                    j, fill_level = columns[k], level[p] + levels[k] + 1
                    if fill_level <= max_level:
                        while successor[previous] < j:
                            previous = successor[previous]
                        if successor[previous] != j:
                            successor[j] = successor[previous]
                            successor[previous] = j
                            level[j] = fill_level
                        elif fill_level < level[j]:
                            level[j] = fill_level
            p = successor[p]
        starts[i + 1] = entry_count
    return starts, columns[:entry_count]
