"""The schedule of a supernodal factorisation, which depends only on the sparsity pattern."""

from typing import NamedTuple

import numpy as np

from sparsa import kernel
from sparsa.threads import parts_for
from sparsa_linear.kernels.csr import INDEX, IndexArray, unsigned
from sparsa_linear.kernels.simd.codegen import VECTOR_BYTES

MIN_WORK_PER_CHUNK = 400_000
"""The fewest operations that justify another thread."""
TASKS_PER_THREAD = 8
MIN_TASK_WORK, MAX_TASK_WORK = 3e4, 1e9
TASK_PADDING = 2 * VECTOR_BYTES // 4
"""A tile may rewrite this many entries past its panel, which must not belong to another task."""


class Schedule(NamedTuple):
    supernode_starts: IndexArray
    row_starts: IndexArray
    rows: IndexArray
    """Supernode s begins at column `supernode_starts[s]` and at `rows[row_starts[s]]`."""
    offsets: IndexArray
    """The storage offset of each panel."""
    update_starts: IndexArray
    updates: IndexArray
    """For each supernode, the descendants that update it, and the first row of each update."""
    tasks: IndexArray
    """The supernode range and the work of each task. A task never waits for a later one."""
    subtree_task_count: int
    """The number of leading tasks that are whole subtrees, and have no dependencies."""
    chunk_count: int
    work: float
    """The operations of the whole factorisation."""


@kernel
def build_schedule(
    supernode_starts: IndexArray, row_starts: IndexArray, rows: IndexArray
) -> tuple[IndexArray, IndexArray, IndexArray, IndexArray, int, int]:
    """Return the fields of a `Schedule` from `offsets` to `chunk_count`."""
    supernode_count = len(supernode_starts) - 1
    column_supernodes = np.empty(supernode_starts[supernode_count], INDEX)
    for s in range(supernode_count):
        for j in range(supernode_starts[s], supernode_starts[s + 1]):
            column_supernodes[unsigned(j)] = s
    update_starts, updates = list_updates(supernode_starts, row_starts, rows, column_supernodes)

    subtree_work = np.zeros(supernode_count + 1, np.float64)
    first_descendant = np.empty(supernode_count + 1, np.int64)
    node_work = np.zeros(supernode_count, np.float64)
    subtree_sizes = np.zeros(supernode_count + 1, np.int64)
    for s in range(supernode_count + 1):
        first_descendant[s] = s
    for s in range(supernode_count):
        width = supernode_starts[s + 1] - supernode_starts[s]
        height = row_starts[s + 1] - row_starts[s]
        node_work[s] = (width + 8.0) * height * height + 500
        subtree_work[s], subtree_sizes[s] = subtree_work[s] + node_work[s], subtree_sizes[s] + 1
        parent = (
            column_supernodes[rows[row_starts[s] + width]] if height > width else supernode_count
        )
        subtree_work[parent], subtree_sizes[parent] = (
            subtree_work[parent] + subtree_work[s],
            subtree_sizes[parent] + subtree_sizes[s],
        )
        first_descendant[parent] = min(first_descendant[parent], first_descendant[s])
    chunk_count = parts_for(int(min(subtree_work[supernode_count], 1e18)), MIN_WORK_PER_CHUNK)
    max_task_work = min(
        subtree_work[supernode_count] / (TASKS_PER_THREAD * chunk_count)
        if chunk_count > 1
        else np.inf,
        MAX_TASK_WORK,
    )

    # From the last supernode down, list whole small subtrees in table 0 and the rest in table 1.
    task_tables = np.empty((2, supernode_count, 3), np.int64)
    table_sizes = np.zeros(2, np.int64)
    s = supernode_count - 1
    while s >= 0:
        is_subtree = (
            subtree_work[s] <= max_task_work and subtree_sizes[s] == s + 1 - first_descendant[s]
        )
        table_index, first_supernode, cost = (
            (0, first_descendant[s], subtree_work[s]) if is_subtree else (1, s, node_work[s])
        )
        table, k = task_tables[table_index], table_sizes[table_index] - 1
        if (
            k < 0
            or table[k, 0] != s + 1
            or table[k, 2] + cost > (max_task_work if is_subtree else MIN_TASK_WORK)
        ):
            k, table_sizes[table_index] = k + 1, k + 2
            table[k, 1], table[k, 2] = s + 1, 0
        table[k, 0], table[k, 2], s = first_supernode, table[k, 2] + int(cost), first_supernode - 1
    tasks = np.empty((table_sizes[0] + table_sizes[1], 3), np.int64)
    offsets = np.zeros(supernode_count + 1, np.int64)
    for t in range(len(tasks)):
        table_index, k = (
            (0, table_sizes[0] - 1 - t) if t < table_sizes[0] else (1, len(tasks) - 1 - t)
        )
        for field in range(3):
            tasks[t, field] = task_tables[table_index, k, field]
        offsets[tasks[t, 1]] = TASK_PADDING
    for s in range(supernode_count):
        offsets[s + 1] += offsets[s] + (supernode_starts[s + 1] - supernode_starts[s]) * (
            row_starts[s + 1] - row_starts[s]
        )
    return offsets, update_starts, updates, tasks, table_sizes[0], chunk_count


@kernel
def list_updates(
    supernode_starts: IndexArray,
    row_starts: IndexArray,
    rows: IndexArray,
    column_supernodes: IndexArray,
) -> tuple[IndexArray, IndexArray]:
    """Return `update_starts` and `updates` of a `Schedule`. Pass 0 counts, and pass 1 fills."""
    supernode_count = len(supernode_starts) - 1
    bounds, updates = np.zeros(supernode_count + 2, np.int64), np.empty((0, 2), INDEX)
    for pass_index in range(2):
        for descendant in range(supernode_count):
            q = (
                row_starts[descendant]
                + supernode_starts[descendant + 1]
                - supernode_starts[descendant]
            )
            while q < row_starts[descendant + 1]:
                s = column_supernodes[rows[unsigned(q)]]
                if pass_index:
                    updates[bounds[s + 1], 0], updates[bounds[s + 1], 1] = (
                        descendant,
                        q - row_starts[descendant],
                    )
                bounds[s + 2 - pass_index] += 1
                while (
                    q < row_starts[descendant + 1] and rows[unsigned(q)] < supernode_starts[s + 1]
                ):
                    q += 1
        if not pass_index:
            for s in range(supernode_count):
                bounds[s + 2] += bounds[s + 1]
            updates = np.empty((bounds[supernode_count + 1], 2), INDEX)
    return bounds[:-1], updates
