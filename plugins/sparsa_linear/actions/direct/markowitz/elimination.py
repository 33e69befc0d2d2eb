"""Right-looking elimination of the nucleus, while it is sparse.

Rows store values, and columns only patterns. Each occupies a segment of a pool, and moves to the
end of the pool when it exceeds its capacity. A pivot row stays in place as a row of U. L is a list
of row operations. Boolean operands keep the inner loops branch-free.
"""

from typing import Any

import numpy as np

from sparsa import kernel
from sparsa.threads import is_flag_set
from sparsa_linear.actions.direct.markowitz.dense_schur import (
    factorise_dense_schur,
    index_schur_columns,
)
from sparsa_linear.actions.direct.markowitz.pivots import (
    LAST_BUCKET,
    choose_pivot,
    link_node,
    unlink_node,
)
from sparsa_linear.actions.direct.markowitz.singletons import (
    eliminate_column_singletons,
    eliminate_row_singletons,
)
from sparsa_linear.kernels.csr import (
    INDEX,
    ONE,
    Csr,
    FloatArray,
    IndexArray,
    grow_array,
    signed,
    unsigned,
)

SPARE_ENTRY_COUNT = 4
"""The unused entries after each row and column, which let it grow in place."""
MAX_DEFERRED_ROWS = 32
# Approximate nanoseconds per pivot, updated row or column, sparse entry, and dense entry.
PIVOT_WORK, LINE_WORK, ENTRY_WORK, DENSE_WORK = 60, 16, 2.0, 0.12
FINISHED, SINGULAR, FILL_LIMIT_EXCEEDED, NEEDS_STORAGE = range(4)
# The indices into `state`.
STEP, ROW_POOL_SIZE, COLUMN_POOL_SIZE, LOWER_SIZE, WORK, MAX_ROW_LENGTH, REQUIRED_ENTRIES = range(7)
DEFERRED = 2
"""The value of `eliminated` for a deferred row. A pivot row or column has 1."""


@kernel
def factorise_markowitz_numeric(
    A: Csr,
    max_work: float,
    max_entries: float,
    steps: IndexArray,
    phase_bounds: IndexArray,
    cancelled: IndexArray,
) -> Any:
    """Factorise `A` within `max_work` and `max_entries`, and fill `steps` and `phase_bounds`.

    Return the status, the columns and values of U, the (row, pivot row) pairs and multipliers of L,
    and the factors of the dense Schur complement.
    """
    indptr, _, data = A
    n, capacity = len(indptr) - 1, 3 * len(data) + 3 * SPARE_ENTRY_COUNT * len(indptr)
    columns = np.empty(capacity, INDEX)
    values = np.empty(capacity, data.dtype)
    rows = np.empty(capacity, INDEX)
    lower_pairs, lower_values = np.empty(2 * len(data), INDEX), np.empty(len(data), data.dtype)
    starts = np.empty(2 * n, INDEX)
    ends = np.empty(2 * n, INDEX)
    capacity_ends = np.empty(2 * n, INDEX)
    column_counts, eliminated = np.zeros(n, INDEX), np.zeros(2 * n, np.uint8)
    links = np.empty(4 * (n + LAST_BUCKET + 1), INDEX)
    state = np.zeros(REQUIRED_ENTRIES + 1, np.int64)
    lists = starts, ends, capacity_ends, column_counts, links, eliminated
    status = initialise_elimination(A, lists, columns, values, rows, steps, phase_bounds, state)
    while status == NEEDS_STORAGE:
        required_entries = state[REQUIRED_ENTRIES]
        if state[ROW_POOL_SIZE] + required_entries > max_entries:
            status = FILL_LIMIT_EXCEEDED
            break
        if state[ROW_POOL_SIZE] + required_entries > len(columns):
            columns = grow_array(columns, required_entries)
            values = grow_array(values, required_entries)
        if state[COLUMN_POOL_SIZE] + required_entries > len(rows):
            rows = grow_array(rows, required_entries)
        if state[LOWER_SIZE] + n > len(lower_values) and required_entries:
            lower_pairs, lower_values = grow_array(lower_pairs, 2 * n), grow_array(lower_values, n)
        pools = columns, values, rows, lower_pairs, lower_values
        status = eliminate_nucleus(lists, pools, steps, phase_bounds[3], state, max_work, cancelled)
    phase_bounds[2] = first_dense_step = state[STEP]
    schur_order, deferred_count = n - first_dense_step, n - phase_bounds[3]
    if (
        status == FINISHED
        and schur_order * schur_order + deferred_count * first_dense_step > max_entries
    ):
        status = FILL_LIMIT_EXCEEDED
    dense_schur = np.zeros(
        0 if status != FINISHED else schur_order * schur_order + deferred_count * first_dense_step,
        data.dtype,
    )
    if status == FINISHED and schur_order:
        row = column = first_dense_step
        for node in range(n):
            if not eliminated[node]:
                steps[3 * row], row = node, row + 1
            if not eliminated[n + node]:
                steps[3 * column + 1], column = node, column + 1
        index_schur_columns(steps, first_dense_step, column_counts)
        for r in range(schur_order - deferred_count):
            i = steps[3 * (first_dense_step + r)]
            for k in range(starts[i], ends[i]):
                dense_schur[unsigned(r * schur_order + column_counts[columns[k]])] = values[k]
        status = (
            FINISHED
            if factorise_dense_schur(A, steps, phase_bounds, columns, values, dense_schur)
            else SINGULAR
        )
    return (
        status,
        columns[: state[ROW_POOL_SIZE]],
        values,
        lower_pairs,
        lower_values[: state[LOWER_SIZE]],
        dense_schur,
    )


@kernel
def initialise_elimination(
    A: Csr,
    lists: Any,
    columns: IndexArray,
    values: FloatArray,
    rows: IndexArray,
    steps: IndexArray,
    phase_bounds: IndexArray,
    state: IndexArray,
) -> int:
    """Eliminate the singletons of `A`, defer its long rows, and copy the others into the pools.

    Return NEEDS_STORAGE if a nucleus remains, and otherwise FINISHED or SINGULAR.
    """
    (indptr, indices, data), (starts, ends, capacity_ends, column_counts, links, eliminated) = (
        A,
        lists,
    )
    n, column_pool_size = len(column_counts), 0
    phase_bounds[0] = phase_bounds[1] = state[STEP] = step = eliminate_column_singletons(
        indptr, indices, column_counts, eliminated, steps
    )
    phase_bounds[3] = n
    if step < 0 or step == n:
        return SINGULAR if step < 0 else FINISHED
    for j in range(n):
        starts[n + j] = ends[n + j] = column_pool_size
        capacity_ends[n + j] = column_pool_size = (
            column_pool_size + column_counts[j] + SPARE_ENTRY_COUNT
        )
    for i in range(n):
        for k in range(indptr[i], indptr[i] if eliminated[i] else indptr[i + 1]):
            j = unsigned(n + indices[k])
            rows[ends[j]] = i
            ends[j] += 1
    state[COLUMN_POOL_SIZE] = column_pool_size
    phase_bounds[1] = state[STEP] = step = eliminate_row_singletons(
        indptr, indices, (starts, ends, rows), eliminated, steps, step
    )
    if step < 0 or step == n:
        return SINGULAR if step < 0 else FINISHED
    for head in range(2 * n, 2 * (n + LAST_BUCKET + 1)):
        links[2 * head] = links[2 * head + 1] = head
    index, max_row_length = unsigned(0), 0
    for i in range(n):
        if eliminated[i]:
            continue
        starts[i] = index
        for k in range(indptr[i], indptr[i + 1]):
            columns[index], values[index] = indices[k], data[k]
            index += unsigned(eliminated[unsigned(n + indices[k])] == 0)
        length = signed(index) - signed(starts[i])
        # Defer a long row: a scan for each pivot costs more than one final pass over U.
        if length * length > len(data) + 8 * n and n - phase_bounds[3] < MAX_DEFERRED_ROWS:
            phase_bounds[3] -= 1
            steps[3 * phase_bounds[3]], eliminated[i] = i, DEFERRED
            for k in range(unsigned(starts[i]), index):
                column_counts[columns[k]] -= 1
            index = unsigned(starts[i])
            continue
        ends[i], index, max_row_length = (
            index,
            index + unsigned(SPARE_ENTRY_COUNT),
            max(max_row_length, length),
        )
        capacity_ends[i] = index
        link_node(links, i, length, n)
    for j in range(n):
        if not eliminated[n + j]:
            link_node(links, n + j, signed(column_counts[j]), n)
    state[ROW_POOL_SIZE], state[MAX_ROW_LENGTH] = index, max_row_length
    return NEEDS_STORAGE


@kernel
def eliminate_nucleus(
    lists: Any,
    pools: Any,
    steps: IndexArray,
    last_step: int,
    state: IndexArray,
    max_work: float,
    cancelled: IndexArray,
) -> int:
    """Continue the elimination from `state`, and return the status.

    It stops at `last_step`, when dense elimination becomes cheaper, when `pools` are full, or when
    the predicted work exceeds `max_work`.
    """
    starts, ends, capacity_ends, column_counts, links, eliminated = lists
    columns, values, rows, lower_pairs, lower_values = pools
    n = len(column_counts)
    step = state[STEP]
    max_row_length = state[MAX_ROW_LENGTH]
    work = float(state[WORK])
    row_pool_size = state[ROW_POOL_SIZE]
    column_pool_size = state[COLUMN_POOL_SIZE]
    lower_size = unsigned(state[LOWER_SIZE])
    # Each column has a slot in the pivot row. Columns outside it share slot 0, which holds 0.
    slots = np.zeros(n, INDEX)
    slot_stamps = np.zeros(n + 1, INDEX)
    pivot_row = np.empty(n + 1, values.dtype)
    pivot_row[0], step_cost, status = 0, 0.0, FINISHED
    while step < last_step:
        remaining_order = float(n - step)
        dense_step_cost = DENSE_WORK * remaining_order * remaining_order + 3 * remaining_order
        if work + min(step_cost, dense_step_cost) * remaining_order / 3 > max_work or is_flag_set(
            cancelled, 0
        ):
            status = FILL_LIMIT_EXCEEDED
            break
        if step_cost > dense_step_cost:
            break
        p, pivot_index = choose_pivot(
            links, starts, ends, column_counts, eliminated, columns, values, rows, last_step < n
        )
        if p < 0:
            status = SINGULAR
            break
        first, last = unsigned(starts[unsigned(p)]), unsigned(ends[unsigned(p)]) - ONE
        q, width = columns[unsigned(pivot_index)], signed(last - first)
        height, column_storage = signed(column_counts[q]), 0
        for k in range(first, last + ONE):
            # A column may fill its spare entries, and then move to twice the capacity.
            column_storage += 2 * signed(column_counts[columns[k]]) + 3 * height
        row_storage = 2 * height * (max_row_length + width + 1)
        if (
            row_pool_size + row_storage > len(columns)
            or column_pool_size + column_storage > len(rows)
            or signed(lower_size) + height > len(lower_values)
        ):
            state[REQUIRED_ENTRIES], status = max(row_storage, column_storage), NEEDS_STORAGE
            break

        inverse_pivot = 1 / values[unsigned(pivot_index)]
        columns[unsigned(pivot_index)], values[unsigned(pivot_index)] = columns[last], values[last]
        columns[last], values[last], eliminated[unsigned(p)], eliminated[unsigned(n + q)] = (
            q,
            inverse_pivot,
            1,
            1,
        )
        unlink_node(links, p)
        unlink_node(links, n + q)
        for k in range(first, last):
            slots[columns[k]], pivot_row[k - first + ONE] = k - first + ONE, values[k]
        scanned_count = 0
        for column_entry in range(starts[unsigned(n + q)], ends[unsigned(n + q)]):
            i = rows[column_entry]
            if eliminated[i]:
                continue
            start, end = unsigned(starts[i]), unsigned(ends[i]) - ONE
            index = end
            while columns[index] != q:
                index -= ONE
            multiplier = values[index] * inverse_pivot
            columns[index], values[index] = columns[end], values[end]
            lower_pairs[lower_size + lower_size], lower_pairs[lower_size + lower_size + ONE] = i, p
            lower_values[lower_size] = multiplier
            lower_size += ONE
            fill_count, stamp = width, INDEX(lower_size)
            for k in range(start, end if width else start):
                slot = slots[columns[k]]
                values[k] -= multiplier * pivot_row[slot]
                slot_stamps[slot] = stamp
                fill_count -= slot != 0
            if fill_count:
                if signed(end) + fill_count >= capacity_ends[i]:
                    starts[i] = row_pool_size
                    for k in range(start, end):
                        columns[unsigned(row_pool_size)], values[unsigned(row_pool_size)] = (
                            columns[k],
                            values[k],
                        )
                        row_pool_size += 1
                    start, end = unsigned(starts[i]), unsigned(row_pool_size)
                    capacity_ends[i] = row_pool_size = 2 * (row_pool_size + fill_count) - signed(
                        start
                    )
                for k in range(first, last):
                    columns[end], values[end] = columns[k], -multiplier * values[k]
                    end += unsigned(slot_stamps[k - first + ONE] != stamp)
                for k in range(end - unsigned(fill_count), end):
                    j = columns[k]
                    node = unsigned(n + j)
                    if ends[node] == capacity_ends[node]:
                        old_start, starts[node] = unsigned(starts[node]), column_pool_size
                        for index in range(old_start, unsigned(ends[node])):
                            rows[unsigned(column_pool_size)] = rows[index]
                            column_pool_size += eliminated[rows[index]] == 0
                        ends[node] = column_pool_size
                        capacity_ends[node] = column_pool_size = (
                            column_pool_size + signed(column_counts[j]) + height
                        )
                    rows[ends[node]] = i
                    ends[node] += 1
                    column_counts[j] += 1
            ends[i], length = end, signed(end - start)
            max_row_length = max(max_row_length, length)
            scanned_count = scanned_count + length + 3 * fill_count
            unlink_node(links, signed(i))
            link_node(links, signed(i), length, n)
        for k in range(first, last):
            j = columns[k]
            slots[j] = 0
            column_counts[j] -= 1
            unlink_node(links, n + j)
            link_node(links, n + j, signed(column_counts[j]), n)
        steps[3 * step], steps[3 * step + 1], steps[3 * step + 2] = p, first, last
        cost = PIVOT_WORK + LINE_WORK * (width + height) + ENTRY_WORK * scanned_count
        step, work, step_cost = step + 1, work + cost, step_cost + (cost - step_cost) / 8
    state[STEP], state[MAX_ROW_LENGTH], state[WORK] = step, max_row_length, work
    state[ROW_POOL_SIZE], state[COLUMN_POOL_SIZE], state[LOWER_SIZE] = (
        row_pool_size,
        column_pool_size,
        lower_size,
    )
    return status
