"""Numeric left-looking supernodal factorisation (Ng and Peyton, 1993).

Each panel accumulates the updates of the descendants whose rows intersect its columns, and is then
factorised in blocks of a few columns.
"""

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import fetch_and_increment, in_parts, is_flag_set, set_flag, wait_for_flag
from sparsa_linear.actions.direct.static_pivots import perturb_small_pivot
from sparsa_linear.actions.direct.supernodal.schedule import Schedule
from sparsa_linear.actions.direct.supernodal.supernodes import MAX_SUPERNODE_WIDTH
from sparsa_linear.kernels.csr import Csr, FloatArray, IndexArray, signed, unsigned
from sparsa_linear.kernels.simd.codegen import VECTOR_BYTES
from sparsa_linear.kernels.simd.tile import (
    TILE_ROWS,
    prefetch_entry,
    subtract_narrow,
    subtract_wide,
)
from sparsa_linear.kernels.vectors import fast_abs

MIN_SINGLE_PRECISION_PIVOT = 1e-5
"""A pivot below this fraction of its scale keeps at most two of its seven digits."""
MAX_LOST_PIVOTS = 8
"""Each such pivot costs a Krylov method about one more step."""
NEXT_TASK, LOST_PIVOT_COUNT, HAS_LOST_PRECISION = range(3)
COUNTER_SPACING = 8
"""The counters that threads share are a cache line apart."""
CACHE_LINE_BYTES = 64
PREFETCH_COUNT = 8
"""The cache lines of the next source rows that are requested before each tile."""
FLUSH_TO_ZERO_THRESHOLD = 1e-18
"""In single precision the product of smaller numbers is subnormal, which is slow on some CPUs."""


@kernel
def factorise_supernodal_numeric(
    A: Csr,
    transpose_data: FloatArray,
    pivot_scales: FloatArray,
    scale: float,
    schedule: Schedule,
    G: FloatArray,
    H: FloatArray,
    inverse_pivots: FloatArray,
    is_symmetric: bool,
    cancelled: IndexArray,
) -> bool:
    """Factorise `scale`·A into the panels `G` and `H`. `inverse_pivots` receives D⁻¹.

    Return False if they have single precision, and too many pivots have lost their digits.
    """
    # Allocate here, because a chunk whose allocation failed would leave the others waiting.
    row_offsets = np.empty((schedule.chunk_count, len(inverse_pivots) + 16), np.int32)
    weights = np.empty(
        (schedule.chunk_count, 2 * MAX_SUPERNODE_WIDTH * (MAX_SUPERNODE_WIDTH + 16)), G.dtype
    )
    blocks = np.empty((schedule.chunk_count, MAX_SUPERNODE_WIDTH, 2), np.int64)
    finished_flags = np.zeros(len(schedule.supernode_starts), np.int64)
    counters = np.zeros((3, COUNTER_SPACING), np.int64)
    factors, workspaces = (G, H, inverse_pivots), (row_offsets, weights, blocks)
    system = A, transpose_data, pivot_scales, scale
    triangle_count = 1 if is_symmetric else 2
    run_tasks(
        schedule.chunk_count,
        system,
        schedule,
        factors,
        triangle_count,
        workspaces,
        finished_flags,
        counters,
        cancelled,
    )
    return not counters[HAS_LOST_PRECISION, 0]


@in_parts
def run_tasks(
    chunk_index: int,
    _: int,
    system: tuple[Csr, FloatArray, FloatArray, float],
    schedule: Schedule,
    factors: tuple[FloatArray, FloatArray, FloatArray],
    triangle_count: int,
    workspaces: tuple[IndexArray, FloatArray, IndexArray],
    finished_flags: IndexArray,
    counters: IndexArray,
    cancelled: IndexArray,
) -> None:
    """Claim tasks of `schedule` through `counters`, and factorise their supernodes."""
    (
        supernode_starts,
        row_starts,
        rows,
        offsets,
        update_starts,
        updates,
        tasks,
        subtree_task_count,
        _,
        _work,
    ) = schedule
    (indptr, indices, data), transpose_data, pivot_scales, scale = system
    G, H, inverse_pivots = factors
    row_offsets = workspaces[0][chunk_index]
    W, blocks = workspaces[1][chunk_index], workspaces[2][chunk_index]
    block_width = 2 * VECTOR_BYTES // G.itemsize
    has_lost_precision, lost_pivot_count = counters[HAS_LOST_PRECISION], counters[LOST_PIVOT_COUNT]
    while not (is_flag_set(cancelled, 0) or is_flag_set(has_lost_precision, 0)):
        task = fetch_and_increment(counters[NEXT_TASK])
        if task >= len(tasks):
            break
        for s in range(tasks[task, 0], tasks[task, 1]):
            first_column = supernode_starts[s]
            width = supernode_starts[s + 1] - supernode_starts[s]
            panel_offset = offsets[s]
            height = row_starts[s + 1] - row_starts[s]
            for r in range(height):
                row_offsets[rows[unsigned(row_starts[s] + r)]] = r * width
            for side in range(triangle_count):
                target_factor = H if side else G
                for index in range(unsigned(panel_offset), unsigned(offsets[s + 1])):
                    target_factor[index] = 0
            for c in range(width):
                for k in range(indptr[first_column + c], indptr[first_column + c + 1]):
                    if indices[k] >= first_column + c:
                        index = unsigned(panel_offset + row_offsets[indices[k]] + c)
                        H[index], G[index] = scale * data[k], scale * transpose_data[k]
                inverse_pivots[first_column + c] = G[panel_offset + c * width + c]

            # After the descendants' updates, each column block is updated by those to its left.
            update_count = update_starts[s + 1] - update_starts[s]
            for update_index in range(update_count + (width + block_width - 1) // block_width):
                if is_flag_set(cancelled, 0) or is_flag_set(has_lost_precision, 0):
                    break  # The finished flag is still set below, as another chunk may be waiting.
                if update_index < update_count:
                    descendant = signed(updates[update_starts[s] + update_index, 0])
                    first_row = signed(updates[update_starts[s] + update_index, 1])
                    depth = supernode_starts[descendant + 1] - supernode_starts[descendant]
                    column_end = first_column + width
                    if task >= subtree_task_count:
                        wait_for_flag(finished_flags, descendant)
                else:
                    descendant, first_row = s, (update_index - update_count) * block_width
                    depth = first_row
                    column_end = first_column + min(first_row + block_width, width)
                stride = supernode_starts[descendant + 1] - supernode_starts[descendant]
                row_start = row_starts[descendant] + first_row
                row_end = row_starts[descendant + 1]
                source_offset = offsets[descendant] + first_row * stride
                for side in range(triangle_count if depth else 0):
                    target_factor, source_factor = (H, G) if side else (G, H)
                    weight_source = source_offset, stride, supernode_starts[descendant], depth
                    block_count = pack_weights(
                        source_factor,
                        inverse_pivots,
                        weight_source,
                        rows,
                        row_start,
                        row_end,
                        first_column,
                        column_end,
                        W,
                        blocks,
                    )
                    update_source = source_offset, stride, depth, row_start, row_end
                    subtract_update(
                        target_factor,
                        panel_offset,
                        width,
                        update_source,
                        rows,
                        row_offsets,
                        W,
                        blocks,
                        block_count,
                    )
                if update_index < update_count:
                    continue
                block_order = column_end - first_column - first_row
                block_offset = source_offset + first_row
                factorise_diagonal_block(
                    factors,
                    pivot_scales,
                    scale,
                    triangle_count,
                    block_offset,
                    width,
                    first_column + first_row,
                    block_order,
                )
                for side in range(
                    triangle_count if block_order > 1 and row_start + block_order < row_end else 0
                ):
                    target_factor, source_factor = (H, G) if side else (G, H)
                    pack_inverse_weights(
                        source_factor,
                        inverse_pivots,
                        block_offset,
                        width,
                        first_column + first_row,
                        block_order,
                        W,
                        blocks,
                    )
                    blocks[0, 0] = first_row
                    update_source = (
                        block_offset + block_order * width,
                        width,
                        block_order,
                        row_start + block_order,
                        row_end,
                    )
                    subtract_update(
                        target_factor,
                        panel_offset,
                        width,
                        update_source,
                        rows,
                        row_offsets,
                        W,
                        blocks,
                        1,
                    )

            is_single = G.itemsize < data.itemsize
            for j in range(first_column, first_column + width if is_single else first_column):
                relative_size = fast_abs(inverse_pivots[j]) * scale * abs(pivot_scales[j])
                is_lost = not relative_size * MIN_SINGLE_PRECISION_PIVOT < 1
                if is_lost and fetch_and_increment(lost_pivot_count) >= MAX_LOST_PIVOTS:
                    set_flag(has_lost_precision, 0)
            for side in range(triangle_count if is_single else 0):
                target_factor = H if side else G
                for index in range(unsigned(panel_offset), unsigned(offsets[s + 1])):
                    value = target_factor[index]
                    target_factor[index] = (
                        value if abs(value.real) + abs(value.imag) > FLUSH_TO_ZERO_THRESHOLD else 0
                    )
            set_flag(finished_flags, s)


@subkernel
def get_rows_per_weight(W: FloatArray) -> int:
    """Return the rows of `W` per weight: 2 if it is complex, for w and iw, and otherwise 1."""
    return 2 if isinstance(W[0], (np.complex64, np.complex128)) else 1


@subkernel
def store_weight(W: FloatArray, start: int, block_width: int, k: int, value: complex) -> None:
    """Store `value` as weight `k` of the column of `W` that begins at `start`."""
    if isinstance(W[0], (np.complex64, np.complex128)):
        W[unsigned(start + 2 * k * block_width)] = value
        W[unsigned(start + (2 * k + 1) * block_width)] = complex(-value.imag, value.real)
    else:
        W[unsigned(start + k * block_width)] = value


@subkernel
def pack_weights(
    panel: FloatArray,
    inverse_pivots: FloatArray,
    source: tuple[int, int, int, int],
    rows: IndexArray,
    row_start: int,
    row_end: int,
    first_column: int,
    column_end: int,
    W: FloatArray,
    blocks: IndexArray,
) -> int:
    """Pack into `W` the rows of `panel` with indices below `column_end`, multiplied by D⁻¹.

    Each row becomes the weights of one target column. A block spans one tile's width of the target,
    with zeros for absent columns. `blocks` receives the first column and the width of each. Return
    the number of blocks.
    """
    start, stride, first_pivot, depth = source
    lane_count, block_count, weight_count, q = VECTOR_BYTES // W.itemsize, 0, 0, row_start
    while q < row_end and rows[unsigned(q)] < column_end:
        block_column, stop = signed(rows[unsigned(q)]), q + 1
        while stop < row_end and rows[unsigned(stop)] < min(
            column_end, block_column + 2 * lane_count
        ):
            stop += 1
        block_width = (
            lane_count if rows[unsigned(stop - 1)] < block_column + lane_count else 2 * lane_count
        )
        block_size = block_width * depth * get_rows_per_weight(W)
        # The boolean factor skips the zero fill of a full block without a branch.
        for index in range(
            unsigned(weight_count), unsigned(weight_count + block_size * (stop - q < block_width))
        ):
            W[index] = 0
        for row_index in range(q, stop):
            row = start + (row_index - row_start) * stride
            column = weight_count + rows[unsigned(row_index)] - block_column
            for k in range(depth):
                value = panel[unsigned(row + k)] * inverse_pivots[unsigned(first_pivot + k)]
                store_weight(W, column, block_width, k, value)
        blocks[block_count, 0], blocks[block_count, 1] = block_column - first_column, block_width
        block_count, weight_count, q = block_count + 1, weight_count + block_size, stop
    return block_count


@subkernel
def subtract_update(
    values: FloatArray,
    panel_offset: int,
    width: int,
    source: tuple[int, int, int, int, int],
    rows: IndexArray,
    row_offsets: IndexArray,
    W: FloatArray,
    blocks: IndexArray,
    block_count: int,
) -> None:
    """Subtract the rows of `source`, times `W`, from the same rows of the target panel."""
    start, stride, depth, row_start, row_end = source
    lane_count, weight_row_count = VECTOR_BYTES // W.itemsize, depth * get_rows_per_weight(W)
    for q in range(row_start, row_end, TILE_ROWS):
        last, offset = row_end - 1, 0
        a, b = row_offsets[rows[unsigned(q)]], row_offsets[rows[unsigned(min(q + 1, last))]]
        c = row_offsets[rows[unsigned(min(q + 2, last))]]
        d = row_offsets[rows[unsigned(min(q + 3, last))]]
        e = row_offsets[rows[unsigned(min(q + 4, last))]]
        f = row_offsets[rows[unsigned(min(q + 5, last))]]
        ahead, line = start + TILE_ROWS * stride, CACHE_LINE_BYTES // W.itemsize
        ahead_end = ahead + TILE_ROWS * stride
        for block in range(block_count):
            column, block_width = blocks[unsigned(block), 0], blocks[unsigned(block), 1]
            if column * width > f:  # The block lies above the diagonal.
                break
            index = panel_offset + column
            target_offsets = index + a, index + b, index + c, index + d, index + e, index + f
            for _ in range(PREFETCH_COUNT):
                prefetch_entry(values, min(ahead, ahead_end))
                ahead += line
            if block_width == lane_count:
                subtract_narrow(
                    values, target_offsets, row_end - q, values, start, stride, W, offset, depth
                )
            else:
                subtract_wide(
                    values, target_offsets, row_end - q, values, start, stride, W, offset, depth
                )
            offset += block_width * weight_row_count
        start += TILE_ROWS * stride


@subkernel
def factorise_diagonal_block(
    factors: tuple[FloatArray, FloatArray, FloatArray],
    pivot_scales: FloatArray,
    scale: float,
    triangle_count: int,
    block_offset: int,
    width: int,
    first_column: int,
    block_order: int,
) -> None:
    """Factorise the diagonal block at `block_offset`, whose order is `block_order`.

    On entry, `inverse_pivots` holds the diagonal of A for the columns of the block.
    """
    G, H, inverse_pivots = factors
    for k in range(block_order):
        j, index = unsigned(first_column + k), unsigned(block_offset + k * width + k)
        inverse_pivots[j] = 1 / perturb_small_pivot(
            G[index], inverse_pivots[j], scale * pivot_scales[j]
        )
        for side in range(triangle_count):
            target_factor, source_factor = (H, G) if side else (G, H)
            for c in range(k + 1, block_order):
                weight = source_factor[unsigned(block_offset + c * width + k)] * inverse_pivots[j]
                for r in range(c, block_order):
                    row = block_offset + r * width
                    target_factor[unsigned(row + c)] -= target_factor[unsigned(row + k)] * weight


@subkernel
def pack_inverse_weights(
    panel: FloatArray,
    inverse_pivots: FloatArray,
    block_offset: int,
    width: int,
    first_column: int,
    block_order: int,
    W: FloatArray,
    blocks: IndexArray,
) -> None:
    """Pack into `W` the weights V = I − (I + N)⁻¹, which solve for the rows below a block.

    N is the strict upper triangle of D⁻¹ times the transposed diagonal block. V = N − NV is
    computed from the last row to the first.
    """
    lane_count = VECTOR_BYTES // W.itemsize
    blocks[0, 1] = block_width = lane_count if block_order <= lane_count else 2 * lane_count
    pitch = block_width * get_rows_per_weight(W)
    for index in range(pitch * block_order):
        W[index] = 0
    for k in range(block_order - 2, -1, -1):
        for c in range(k + 1, block_order):
            total = panel[unsigned(block_offset + c * width + k)]
            for m in range(k + 1, c):
                total -= panel[unsigned(block_offset + m * width + k)] * W[unsigned(m * pitch + c)]
            store_weight(W, c, block_width, k, total * inverse_pivots[unsigned(first_column + k)])
