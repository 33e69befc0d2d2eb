"""The structural rank, from a maximum matching by Pothen and Fan's depth-first phases.

SciPy's matchings can take exponential time.
"""

import numpy as np

from sparsa import Failure, Remedy, kernel
from sparsa.threads import is_flag_set
from sparsa_linear.kernels.csr import INDEX, IndexArray, signed
from sparsa_linear.operators.csr_matrix import Matrix


def require_full_rank(A: Matrix) -> None:
    """Raise `Failure` if `A` is structurally singular."""
    if "nonzero_diagonal" not in A.facts and (deficiency := count_unmatched_rows(A)):
        cause = f"A is structurally singular: its rank is at most {A.n - deficiency} of {A.n}"
        raise Failure(cause, Remedy.LAST_RESORT)


def count_unmatched_rows(A: Matrix) -> int:
    """Return the order of `A` minus its structural rank."""
    return A.limits.run_cancellable(A.n * A.nnz, find_maximum_matching, *A.csr[:2])


@kernel
def find_maximum_matching(indptr: IndexArray, indices: IndexArray, cancelled: IndexArray) -> int:
    """Return the number of rows that a maximum matching leaves without a column."""
    n = len(indptr) - 1
    row_of, lookahead, tried_count = np.empty(n, INDEX), np.empty(n, INDEX), np.empty(n, INDEX)
    rows, columns, unmatched_rows = np.empty(n + 1, INDEX), np.empty(n, INDEX), np.empty(n, INDEX)
    visited_phase = np.zeros(n, INDEX)
    for i in range(n):
        row_of[i], lookahead[i], unmatched_rows[i] = n, indptr[i], i
    unmatched_count, previous_count, phase = n, n + 1, 0
    while 0 < unmatched_count < previous_count and not is_flag_set(cancelled, 0):
        previous_count, unmatched_count, phase = unmatched_count, 0, phase + 1
        for q in range(previous_count):
            depth, rows[0], tried_count[unmatched_rows[q]] = 0, unmatched_rows[q], 0
            while depth >= 0:
                i = rows[depth]
                while lookahead[i] < indptr[i + 1] and row_of[indices[lookahead[i]]] != n:
                    lookahead[i] += 1
                if lookahead[i] < indptr[i + 1]:
                    columns[depth] = indices[lookahead[i]]
                    break
                if indptr[i] + tried_count[i] == indptr[i + 1]:
                    depth -= 1
                    continue
                # Alternating the direction each phase avoids repeating long failed searches.
                start, end = signed(indptr[i]), signed(indptr[i + 1])
                j = indices[start + tried_count[i] if phase & 1 else end - 1 - tried_count[i]]
                tried_count[i] += 1
                if visited_phase[j] != phase:
                    visited_phase[j], columns[depth] = phase, j
                    depth += 1
                    rows[depth], tried_count[row_of[j]] = row_of[j], 0
            for step in range(depth + 1):
                row_of[columns[step]], visited_phase[columns[step]] = rows[step], phase
            if depth < 0:
                unmatched_rows[unmatched_count] = unmatched_rows[q]
                unmatched_count += 1
    return unmatched_count
