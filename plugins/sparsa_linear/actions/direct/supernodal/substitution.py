"""Triangular solves with the panels: Gy = b, then Hᵀx = Dy. Subtrees are solved in parallel."""

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import in_parts, parts_for
from sparsa_linear.actions.direct.supernodal.schedule import Schedule
from sparsa_linear.actions.direct.supernodal.supernodes import MAX_SUPERNODE_WIDTH
from sparsa_linear.kernels.csr import FloatArray, IndexArray, unsigned
from sparsa_linear.kernels.vectors import axpy_slice, dot_slice

MIN_ENTRIES_PER_CHUNK = 20_000
MIN_VECTORISED_WIDTH = 24
"""Narrower panels are processed four columns at a time: their rows are too short to vectorise."""
RealArrays = tuple[FloatArray, FloatArray]
"""The panels viewed as real numbers, and a workspace. Only real loops are vectorised."""


@kernel
def solve_supernodal_factors(
    schedule: Schedule,
    G: FloatArray,
    H: FloatArray,
    inverse_pivots: FloatArray,
    scale: float,
    b: FloatArray,
) -> FloatArray:
    """Return A⁻¹`b`, where `G`, `H` and `inverse_pivots` are the factors of `scale`·A."""
    n, tasks, subtree_task_count = len(b), schedule.tasks, schedule.subtree_task_count
    chunk_count = parts_for(
        min(len(G), MIN_ENTRIES_PER_CHUNK * schedule.chunk_count), MIN_ENTRIES_PER_CHUNK
    )
    # Each further chunk accumulates its updates to the subtrees' ancestors in a private vector.
    x = np.empty(chunk_count * n, b.dtype)
    for j in range(n):
        x[j] = scale * b[j]
    task_bounds = partition_tasks(schedule, chunk_count)
    # Phase 0 solves the subtrees. Phase 1 sums the private vectors, and solves the ancestors.
    for phase in range(2):
        for t in range(subtree_task_count, len(tasks)):
            for j in range(
                schedule.supernode_starts[tasks[t, 0]], schedule.supernode_starts[tasks[t, 1]]
            ):
                for chunk_index in range(1, chunk_count):
                    x[j] += x[chunk_index * n + j] if phase else 0
                    x[chunk_index * n + j] = 0
        first_bound = phase * chunk_count
        sweep_panels(
            1 if phase else chunk_count,
            schedule,
            task_bounds[first_bound:],
            G,
            inverse_pivots,
            x,
            True,
        )
    for sweep_chunk_count, first_bound in (1, chunk_count), (chunk_count, 0):
        sweep_panels(
            sweep_chunk_count, schedule, task_bounds[first_bound:], H, inverse_pivots, x, False
        )
    return x[:n]


@kernel
def partition_tasks(schedule: Schedule, chunk_count: int) -> IndexArray:
    """Return the task bounds of `chunk_count` balanced groups of subtrees, and then of the rest."""
    tasks = schedule.tasks
    offsets = schedule.offsets
    task_bounds = np.zeros(chunk_count + 2, np.int64)
    total_entries, preceding_entries = 1, 0
    for t in range(schedule.subtree_task_count):
        total_entries += offsets[tasks[t, 1]] - offsets[tasks[t, 0]]
    for t in range(schedule.subtree_task_count):
        entry_count = offsets[tasks[t, 1]] - offsets[tasks[t, 0]]
        for chunk_index in range(
            (preceding_entries + entry_count // 2) * chunk_count // total_entries, chunk_count
        ):
            task_bounds[chunk_index + 1] = t + 1
        preceding_entries += entry_count
    task_bounds[chunk_count + 1] = len(tasks)
    return task_bounds


@in_parts
def sweep_panels(
    chunk_index: int,
    _: int,
    schedule: Schedule,
    task_bounds: IndexArray,
    panels: FloatArray,
    inverse_pivots: FloatArray,
    x: FloatArray,
    is_forward: bool,
) -> None:
    """Update `x` by forward or back substitution over the tasks of chunk `chunk_index`."""
    supernode_starts, row_starts, rows, offsets = schedule[:4]
    sums, tasks = np.empty(MAX_SUPERNODE_WIDTH + 4, x.dtype), schedule.tasks
    real_arrays = panels.view(panels.real.dtype), np.empty(4 * MAX_SUPERNODE_WIDTH, np.float64)
    for step in range(task_bounds[chunk_index + 1] - task_bounds[chunk_index]):
        t = (
            task_bounds[chunk_index] + step
            if is_forward
            else task_bounds[chunk_index + 1] - 1 - step
        )
        for position in range(tasks[t, 1] - tasks[t, 0]):
            s = unsigned(tasks[t, 0] + position if is_forward else tasks[t, 1] - 1 - position)
            first_column = supernode_starts[s]
            width = supernode_starts[s + unsigned(1)] - supernode_starts[s]
            panel = (
                offsets[s],
                first_column,
                width,
                row_starts[s] + width,
                row_starts[s + unsigned(1)],
            )
            if is_forward:
                solve_forward_panel(
                    panels,
                    panel,
                    rows,
                    inverse_pivots,
                    x,
                    supernode_starts[tasks[t, 1]],
                    chunk_index * len(inverse_pivots),
                    real_arrays,
                )
            else:
                solve_backward_panel(panels, panel, rows, inverse_pivots, x, sums, real_arrays)


@subkernel
def solve_forward_panel(
    G: FloatArray,
    panel: tuple[int, int, int, int, int],
    rows: IndexArray,
    inverse_pivots: FloatArray,
    x: FloatArray,
    first_shared_row: int,
    private_offset: int,
    real_arrays: RealArrays,
) -> None:
    """Solve for the entries of `x` in `panel`, and subtract their updates from the later rows.

    An update to a row from `first_shared_row` on is displaced by `private_offset`.
    """
    start, first_column, width, row_start, row_end = panel
    for r in range(width):
        j = unsigned(first_column + r)
        x[j] = (x[j] - dot_slice(G, start + r * width, x, first_column, r)) * inverse_pivots[j]
    start += width * width
    if width >= MIN_VECTORISED_WIDTH:
        real_panels, weights = real_arrays
        for c in range(width if x.itemsize > 8 else 0):
            value = x[first_column + c]
            weights[2 * c], weights[2 * c + 1] = value.real, -value.imag
            weights[2 * (width + c)], weights[2 * (width + c) + 1] = value.imag, value.real
        for q in range(row_start, row_end):
            i, offset = rows[unsigned(q)], start + (q - row_start) * width
            if isinstance(x[0], np.complex128):
                update = complex(
                    dot_slice(weights, 0, real_panels, 2 * offset, 2 * width),
                    dot_slice(weights, 2 * width, real_panels, 2 * offset, 2 * width),
                )
            else:
                update = dot_slice(x, first_column, G, offset, width)
            x[unsigned(i + (private_offset if i >= first_shared_row else 0))] -= update
        return
    zero = x.dtype.type(0)
    for c in range(0, width, 4):
        j, remaining_width = first_column + c, width - c
        y0, y1 = x[j], x[j + 1] if remaining_width > 1 else zero
        y2 = x[j + 2] if remaining_width > 2 else zero
        y3 = x[j + 3] if remaining_width > 3 else zero
        index = start + c
        for q in range(unsigned(row_start), unsigned(row_end)):
            update = G[unsigned(index)] * y0 + G[unsigned(index + 1)] * y1
            update += G[unsigned(index + 2)] * y2 + G[unsigned(index + 3)] * y3
            x[unsigned(rows[q] + (private_offset if rows[q] >= first_shared_row else 0))] -= update
            index += width


@subkernel
def solve_backward_panel(
    H: FloatArray,
    panel: tuple[int, int, int, int, int],
    rows: IndexArray,
    inverse_pivots: FloatArray,
    x: FloatArray,
    sums: FloatArray,
    real_arrays: RealArrays,
) -> None:
    """Solve for the entries of `x` in `panel` by back substitution. `sums` is a workspace."""
    start, first_column, width, row_start, row_end = panel
    subdiagonal_start, zero = start + width * width, x.dtype.type(0)
    if width >= MIN_VECTORISED_WIDTH:
        real_panels, totals = real_arrays
        length = width * x.itemsize // 8
        for c in range(2 * length):
            totals[c] = 0
        for q in range(row_start, row_end):
            value = x[rows[unsigned(q)]]
            offset = (subdiagonal_start + (q - row_start) * width) * x.itemsize // 8
            axpy_slice(totals, 0, value.real, real_panels, offset, length)
            if isinstance(value, np.complex128):
                axpy_slice(totals, length, value.imag, real_panels, offset, length)
        for c in range(width):
            if isinstance(x[0], np.complex128):
                sums[c] = complex(
                    totals[2 * c] - totals[length + 2 * c + 1],
                    totals[2 * c + 1] + totals[length + 2 * c],
                )
            else:
                sums[c] = totals[c]
    for c in range(0, width if width < MIN_VECTORISED_WIDTH else 0, 4):
        s0, s1, s2, s3, index = zero, zero, zero, zero, subdiagonal_start + c
        for q in range(unsigned(row_start), unsigned(row_end)):
            x_value = x[rows[q]]
            s0, s1 = s0 + H[unsigned(index)] * x_value, s1 + H[unsigned(index + 1)] * x_value
            s2, s3 = s2 + H[unsigned(index + 2)] * x_value, s3 + H[unsigned(index + 3)] * x_value
            index += width
        sums[c], sums[c + 1], sums[c + 2], sums[c + 3] = s0, s1, s2, s3
    for r in range(width - 1, -1, -1):
        j = unsigned(first_column + r)
        x[j] -= sums[r] * inverse_pivots[j]
        axpy_slice(sums, 0, x[j], H, start + r * width, r)
