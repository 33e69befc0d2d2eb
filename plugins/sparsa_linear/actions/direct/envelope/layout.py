"""The storage layout of the panels, and the copy of A into them."""

from sparsa import kernel, subkernel
from sparsa_linear.kernels.csr import FloatArray, IndexArray, signed, unsigned
from sparsa_linear.kernels.simd.lanes import LANES

TILE_SIZE = LANES * LANES
FIRST_TILE, ORIGIN = range(2)
"""The fields of a panel: the index of its first tile, and the offset that its tile 0 would have."""


@kernel
def compute_layout(
    indptr: IndexArray, indices: IndexArray, panels: IndexArray
) -> tuple[int, float]:
    """Fill `panels` from the pattern of A. Return the storage size and the estimated work."""
    upper_side, block_count = len(panels) - 1, panels.shape[1]
    for block in range(block_count):
        panels[0, block, FIRST_TILE] = panels[upper_side, block, FIRST_TILE] = block
    for i in range(len(indptr) - 2, -1, -1):
        block, start, end = i // LANES, unsigned(indptr[i]), unsigned(indptr[i + 1])
        if start < end:
            panels[0, block, FIRST_TILE] = min(
                panels[0, block, FIRST_TILE], signed(indices[start]) // LANES
            )
        # Rows are visited in descending order, so the last write is a column's first row.
        for k in range(start, end if upper_side else start):
            column_block = signed(indices[k]) // LANES
            panels[1, unsigned(column_block), FIRST_TILE] = min(block, column_block)
    entry_count, work = 0, 0.0
    for block in range(block_count):
        for side in range(upper_side + 1):
            first_tile = panels[side, block, FIRST_TILE]
            panels[side, block, ORIGIN] = entry_count - TILE_SIZE * first_tile
            entry_count += TILE_SIZE * (block + 1 - first_tile)
            # A tile's product covers at most the panel of its column, or half of its own.
            origin_distance = panels[side, block, ORIGIN] - panels[side, first_tile, ORIGIN]
            work += min(
                (origin_distance + TILE_SIZE * (block - first_tile)) / (upper_side + 1),
                TILE_SIZE * (block - first_tile) ** 2 / 2,
            )
    return entry_count + LANES, LANES * work


@subkernel
def get_alignment_offset(values: FloatArray) -> int:
    """Return the entries of `values` to skip so that no vector straddles two cache lines."""
    return (-signed(values.ctypes.data) & 8 * LANES - 1) // values.itemsize


@subkernel
def scatter_to_panels(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    panels: IndexArray,
    values: FloatArray,
    diagonal: FloatArray,
) -> None:
    """Copy A into `values`, and its diagonal into `diagonal`.

    Each diagonal tile is stored whole in the panel of L. The identity pads the last tile.
    """
    n, upper_side = len(indptr) - 1, len(panels) - 1
    for index in range(len(values)):
        values[index] = 0
    for block in range(panels.shape[1]):
        for side in range(upper_side + 1):
            panels[side, block, ORIGIN] += get_alignment_offset(values)
    for i in range(len(diagonal)):
        block = i // LANES
        row, block_end = panels[0, unsigned(block), ORIGIN] + i % LANES, LANES * (block + 1)
        if i >= n:
            values[row + LANES * i] = diagonal[i] = 1
            continue
        for k in range(indptr[i], indptr[i + 1]):
            j = signed(indices[k])
            if j >= block_end and not upper_side:
                break
            column = panels[upper_side, unsigned(j // LANES), ORIGIN] + j % LANES
            values[unsigned(row + LANES * j if j < block_end else column + LANES * i)] = data[k]
        diagonal[i] = values[unsigned(row + LANES * i)]
