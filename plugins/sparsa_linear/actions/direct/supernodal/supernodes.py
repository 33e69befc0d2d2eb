"""Group the columns of a Cholesky factor into supernodes, which share one list of rows.

The rows of column j are those of A, and those of its children in the elimination tree.
A column joins the supernode before it if that is a child, and few zeros have to be stored.
"""

from typing import NamedTuple

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import is_flag_set
from sparsa_linear.kernels.csr import INDEX, IndexArray, grow_array, unsigned

MAX_SUPERNODE_WIDTH = 96
"""Splitting wide supernodes keeps an update in the cache, and lets threads overlap."""
ZERO_ALLOWANCE = 64
MAX_ZERO_FRACTION = 0.15
"""A relaxed supernode may store this fraction of explicit zeros, plus `ZERO_ALLOWANCE`."""


class Supernodes(NamedTuple):
    supernode_starts: IndexArray
    row_starts: IndexArray
    rows: IndexArray
    """The sorted row indices of each supernode. Empty if the analysis stopped early."""
    entry_count: float
    work: float


@kernel
def find_supernodes(
    indptr: IndexArray, indices: IndexArray, max_entries: float, cancelled: IndexArray
) -> tuple[IndexArray, IndexArray, IndexArray, float, float]:
    """Return the fields of `Supernodes` for the symmetric pattern `indptr`, `indices`.

    The analysis stops early if the factor exceeds `max_entries`, or if `cancelled` is set.
    """
    n = len(indptr) - 1
    supernode_starts, row_starts = np.empty(n + 1, np.int64), np.empty(n + 1, np.int64)
    rows, mark = np.empty(len(indices) + 2 * n, INDEX), np.zeros(n, INDEX)
    child, sibling = np.empty(n + 1, np.int32), np.empty(n, np.int32)
    for j in range(n + 1):
        child[j] = -1
    supernode_count, row_count, zero_count, entry_count, work = 0, 0, 0, 0.0, 0.0
    for j in range(n + 1):
        if j:
            height = float(
                row_count
                - row_starts[supernode_count - 1]
                - (j - 1 - supernode_starts[supernode_count - 1])
            )
            entry_count, work = entry_count + height, work + height * height
        if entry_count > max_entries or is_flag_set(cancelled, 0):
            return supernode_starts[:1], row_starts[:1], rows[:0], entry_count, work
        if j == n:
            break
        if row_count + 2 * (n - j) > len(rows):
            rows = grow_array(rows, len(rows))  # Doubling keeps the total copying linear.
        # Supernode s marks its rows with s + 1.
        width = j - supernode_starts[supernode_count - 1] if supernode_count else 0
        is_parent = supernode_count > 0 and mark[j] == supernode_count
        if is_parent and width < MAX_SUPERNODE_WIDTH:
            row_end = append_column_rows(
                indptr,
                indices,
                j,
                child,
                sibling,
                row_starts,
                rows,
                mark,
                supernode_count,
                row_count,
            )
            merged_zero_count = zero_count + (row_end - row_count) * width
            if (
                row_end == row_count
                or merged_zero_count
                <= ZERO_ALLOWANCE
                + MAX_ZERO_FRACTION * width * (row_end - row_starts[supernode_count - 1])
            ):
                row_count, zero_count = row_end, merged_zero_count
                continue
        if supernode_count:
            parent = n
            for q in range(row_starts[supernode_count - 1], row_count):
                parent = rows[q] if j <= rows[q] < parent else parent
            sibling[supernode_count - 1], child[parent] = child[parent], supernode_count - 1
        supernode_starts[supernode_count], row_starts[supernode_count], zero_count = j, row_count, 0
        supernode_count += 1
        rows[row_count], mark[j] = j, supernode_count
        row_count = append_column_rows(
            indptr,
            indices,
            j,
            child,
            sibling,
            row_starts,
            rows,
            mark,
            supernode_count,
            row_count + 1,
        )
    supernode_starts[supernode_count], row_starts[supernode_count] = n, row_count
    sort_rows(row_starts[: supernode_count + 1], rows, n)
    return (
        supernode_starts[: supernode_count + 1],
        row_starts[: supernode_count + 1],
        rows[:row_count],
        entry_count,
        work,
    )


@subkernel
def append_column_rows(
    indptr: IndexArray,
    indices: IndexArray,
    j: int,
    child: IndexArray,
    sibling: IndexArray,
    row_starts: IndexArray,
    rows: IndexArray,
    mark: IndexArray,
    stamp: int,
    row_count: int,
) -> int:
    """Append to `rows` those of column `j` not marked with `stamp`, and return the new count."""
    for k in range(indptr[j], indptr[j + 1]):
        if indices[k] > j and mark[indices[k]] != stamp:
            mark[indices[k]], rows[row_count] = stamp, indices[k]
            row_count += 1
    s = child[j]
    while s >= 0:
        for q in range(row_starts[s], row_starts[s + 1]):
            i = rows[unsigned(q)]
            if i > j and mark[i] != stamp:
                mark[i], rows[row_count] = stamp, i
                row_count += 1
        s = sibling[s]
    return row_count


@kernel
def sort_rows(row_starts: IndexArray, rows: IndexArray, n: int) -> None:
    """Sort the `rows` of every supernode, with one counting sort in linear time."""
    bucket_starts, cursor = np.zeros(n + 2, np.int64), np.empty(len(row_starts), np.int64)
    row_supernodes = np.empty(row_starts[-1], INDEX)
    for q in range(row_starts[-1]):
        bucket_starts[rows[q] + 2] += 1
    for i in range(n):
        bucket_starts[i + 2] += bucket_starts[i + 1]
    for s in range(len(row_starts) - 1):
        cursor[s] = row_starts[s]
        for q in range(row_starts[s], row_starts[s + 1]):
            row_supernodes[bucket_starts[rows[q] + 1]] = s
            bucket_starts[rows[q] + 1] += 1
    for i in range(n):
        for q in range(bucket_starts[i], bucket_starts[i + 1]):
            rows[cursor[row_supernodes[q]]] = i
            cursor[row_supernodes[q]] += 1
