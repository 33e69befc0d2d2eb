"""Numeric envelope factorisation. With G = LD, each tile depends on the tiles to its left:

Gᵢⱼ = (Aᵢⱼ − Σₖ Gᵢₖ Uₖⱼ) Uⱼⱼ⁻¹,   and on the diagonal   Lᵢᵢ Dᵢ Uᵢᵢ = Aᵢᵢ − Σₖ Gᵢₖ Uₖᵢ.
"""

import numpy as np

from sparsa import kernel
from sparsa_linear.actions.direct.envelope.layout import (
    FIRST_TILE,
    ORIGIN,
    TILE_SIZE,
    get_alignment_offset,
    scatter_to_panels,
)
from sparsa_linear.actions.direct.static_pivots import perturb_small_pivot
from sparsa_linear.core.limits import OPERATIONS_PER_TIME_CHECK
from sparsa_linear.kernels.csr import FloatArray, IndexArray, unsigned
from sparsa_linear.kernels.simd import lanes
from sparsa_linear.kernels.simd.lanes import LANES


@kernel
def factorise_envelope_numeric(
    first_block: int,
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    scales: FloatArray,
    panels: IndexArray,
    values: FloatArray,
    inverse_pivots: FloatArray,
) -> int:
    """Compute `values` and D⁻¹ from `first_block` on, and return the next block to compute.

    The call returns after a bounded amount of work, so that the caller can check the deadline.
    """
    upper_side, block_count, work = len(panels) - 1, panels.shape[1], 0
    if first_block == 0:
        scatter_to_panels(indptr, indices, data, panels, values, inverse_pivots)
    G = np.empty(TILE_SIZE * block_count + LANES, values.dtype)
    for block in range(first_block, block_count):
        if work > OPERATIONS_PER_TIME_CHECK // TILE_SIZE:
            return block
        for side in range(upper_side, -1, -1):
            first_tile, target = panels[side, block, FIRST_TILE], panels[side, block, ORIGIN]
            g_origin = get_alignment_offset(G) - TILE_SIZE * first_tile
            source_panels = panels[upper_side - side]
            for source_block in range(first_tile, block + 1 if side == 0 else block):
                source = source_panels[unsigned(source_block), ORIGIN]
                overlap_start = max(first_tile, source_panels[unsigned(source_block), FIRST_TILE])
                tile = lanes.load_tile(values, target + TILE_SIZE * source_block)
                tile = lanes.subtract_tile_product(
                    tile,
                    G,
                    g_origin + TILE_SIZE * overlap_start,
                    values,
                    source + TILE_SIZE * overlap_start,
                    source_block - overlap_start,
                )
                work += 1 + source_block - overlap_start
                for c in range(LANES if source_block < block else 0):
                    j = LANES * source_block + c
                    column = lanes.multiply(tile[c], inverse_pivots[unsigned(j)])
                    lanes.store_vector(G, g_origin + LANES * j, tile[c])
                    lanes.store_vector(values, target + LANES * j, column)
                    tile = lanes.subtract_outer_product(tile, tile[c], values, source + LANES * j)
        for c in range(LANES):
            j = LANES * block + c
            scale = scales[unsigned(min(j, len(scales) - 1))]
            inverse_pivot = 1 / perturb_small_pivot(
                lanes.get_lane(tile[c], c), inverse_pivots[unsigned(j)], scale
            )
            inverse_pivots[unsigned(j)] = inverse_pivot
            column = lanes.mask_lanes(lanes.multiply(tile[c], inverse_pivot), c)
            row = column
            if upper_side:
                row = lanes.mask_lanes(
                    lanes.multiply(lanes.transpose_tile(tile)[c], inverse_pivot), c
                )
            lanes.store_vector(values, target + LANES * j, column)
            lanes.store_vector(values, source + LANES * j, row)
            tile = lanes.subtract_outer_product(tile, tile[c], values, source + LANES * j)
    return block_count
