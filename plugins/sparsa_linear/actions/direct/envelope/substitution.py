"""Triangular solves with the panels: L by rows of tiles, and U by columns of tiles."""

import numpy as np

from sparsa import kernel
from sparsa_linear.actions.direct.envelope.layout import FIRST_TILE, ORIGIN, TILE_SIZE
from sparsa_linear.kernels.csr import FloatArray, IndexArray, unsigned
from sparsa_linear.kernels.simd import lanes
from sparsa_linear.kernels.simd.lanes import LANES


@kernel
def solve_envelope_factors(
    panels: IndexArray, values: FloatArray, inverse_pivots: FloatArray, b: FloatArray
) -> FloatArray:
    """Return (LDU)⁻¹`b`, where `values` holds L and U, and `inverse_pivots` holds D⁻¹."""
    x, upper_side = np.empty(len(inverse_pivots), b.dtype), len(panels) - 1
    for i in range(len(x)):
        x[i] = b[i] if i < len(b) else 0
    for block in range(panels.shape[1]):
        origin, x_block = panels[0, block, ORIGIN], lanes.load_vector(x, LANES * block)
        for k in range(panels[0, block, FIRST_TILE], block):
            tile = lanes.load_tile(values, origin + TILE_SIZE * k)
            x_block = lanes.subtract_matvec(x_block, tile, lanes.load_vector(x, LANES * k))
        tile = lanes.load_tile(values, origin + TILE_SIZE * block)
        for c in range(LANES - 1):
            x_block = lanes.multiply_subtract(x_block, tile[c], lanes.get_lane(x_block, c))
        lanes.store_vector(x, LANES * block, x_block)
    for i in range(len(x)):
        x[i] *= inverse_pivots[i]
    for step in range(panels.shape[1]):
        block = panels.shape[1] - 1 - step
        origin = panels[upper_side, unsigned(block), ORIGIN]
        x_block = lanes.load_vector(x, LANES * block)
        tile = lanes.transpose_tile(lanes.load_tile(values, origin + TILE_SIZE * block))
        for c in range(LANES - 1):
            x_block = lanes.multiply_subtract(
                x_block, tile[LANES - 1 - c], lanes.get_lane(x_block, LANES - 1 - c)
            )
        lanes.store_vector(x, LANES * block, x_block)
        for k in range(block - 1, panels[upper_side, unsigned(block), FIRST_TILE] - 1, -1):
            tile = lanes.transpose_tile(lanes.load_tile(values, origin + TILE_SIZE * k))
            lanes.store_vector(
                x, LANES * k, lanes.subtract_matvec(lanes.load_vector(x, LANES * k), tile, x_block)
            )
    return x[: len(b)]
