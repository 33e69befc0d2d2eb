"""The SIMD intrinsics, against NumPy."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from sparsa_linear.kernels.simd import lanes
from sparsa_linear.kernels.simd.codegen import VECTOR_BYTES
from sparsa_linear.kernels.simd.lanes import LANES
from sparsa_linear.kernels.simd.tile import TILE_ROWS, subtract_narrow, subtract_wide

TILE_SIZE = LANES * LANES
OFFSET = 3  # An odd offset makes every load and store unaligned.

parametrize_double_types = pytest.mark.parametrize("dtype", [np.float64, np.complex128])


def draw_arrays(dtype, *shapes):
    rng = np.random.default_rng(0)
    components = [1, 1j] if np.dtype(dtype).kind == "c" else [1, 0]
    return [(rng.standard_normal((*shape, 2)) @ components).astype(dtype) for shape in shapes]


def view_tile(array, start=OFFSET):
    return array[start : start + TILE_SIZE].reshape(LANES, LANES, order="F")


@njit
def store_tile(output, tile):
    for column in range(LANES):
        lanes.store_vector(output, LANES * column, tile[column])


@njit
def copy_vector(source, target):
    lanes.store_vector(target, OFFSET, lanes.load_vector(source, 1))


@njit
def select_lanes(x, index, masked):
    vector = lanes.load_vector(x, 0)
    lanes.store_vector(masked, 0, lanes.mask_lanes(vector, index))
    return lanes.get_lane(vector, index)


@njit
def compute_vector_products(total, x, y, scalar, outputs):
    total_vector, x_vector = lanes.load_vector(total, 0), lanes.load_vector(x, 0)
    y_vector = lanes.load_vector(y, 0)
    lanes.store_vector(outputs[0], 0, lanes.multiply(x_vector, y_vector))
    lanes.store_vector(outputs[1], 0, lanes.multiply(x_vector, scalar))
    lanes.store_vector(outputs[2], 0, lanes.multiply_subtract(total_vector, x_vector, y_vector))
    lanes.store_vector(outputs[3], 0, lanes.multiply_subtract(total_vector, x_vector, scalar))


@njit
def compute_tile_operations(values, x, y, transposed, updated, residual):
    tile, x_vector = lanes.load_tile(values, OFFSET), lanes.load_vector(x, 0)
    store_tile(transposed, lanes.transpose_tile(tile))
    store_tile(updated, lanes.subtract_outer_product(tile, x_vector, y, 0))
    lanes.store_vector(residual, 0, lanes.subtract_matvec(lanes.load_vector(y, 0), tile, x_vector))


@njit
def compute_tile_product(values, left, right, tile_count, output):
    tile = lanes.load_tile(values, OFFSET)
    store_tile(output, lanes.subtract_tile_product(tile, left, OFFSET, right, 1, tile_count))


@njit
def update_rows(vector_count, target, offsets, row_count, source, stride, weights, depth):
    if vector_count == 1:
        subtract_narrow(target, offsets, row_count, source, OFFSET, stride, weights, 1, depth)
    else:
        subtract_wide(target, offsets, row_count, source, OFFSET, stride, weights, 1, depth)


@parametrize_double_types
def test_store_vector_overwrites_only_its_entries(dtype):
    source, target = draw_arrays(dtype, (10,), (10,))
    expected = target.copy()
    expected[OFFSET : OFFSET + LANES] = source[1 : 1 + LANES]
    copy_vector(source, target)
    assert_array_equal(target, expected)


@parametrize_double_types
@pytest.mark.parametrize("index", range(LANES))
def test_lane_selection_matches_indexing(dtype, index):
    x, masked = draw_arrays(dtype, (LANES,), (LANES,))
    assert select_lanes(x, index, masked) == x[index]
    assert_array_equal(masked, np.where(np.arange(LANES) > index, x, 0))


@parametrize_double_types
def test_vector_products_match_numpy(dtype):
    (total, x, y), (scalar,), outputs = draw_arrays(dtype, (3, LANES), (1,), (4, LANES))
    compute_vector_products(total, x, y, scalar, outputs)
    expected = [x * y, x * scalar, total - x * y, total - x * scalar]
    assert_allclose(outputs, expected, rtol=0, atol=1e-14)


@parametrize_double_types
def test_tile_operations_match_numpy(dtype):
    values, (x, y, residual), (transposed, updated) = draw_arrays(
        dtype, (OFFSET + TILE_SIZE,), (3, LANES), (2, TILE_SIZE)
    )
    compute_tile_operations(values, x, y, transposed, updated, residual)
    tile = view_tile(values)
    assert_array_equal(view_tile(transposed, 0), tile.T)
    assert_allclose(view_tile(updated, 0), tile - np.outer(x, y), rtol=0, atol=1e-14)
    assert_allclose(residual, y - tile @ x, rtol=0, atol=1e-14)


@parametrize_double_types
@pytest.mark.parametrize("tile_count", [0, 1, 3])
def test_subtract_tile_product_matches_numpy(dtype, tile_count):
    ((values, left, right, output),) = draw_arrays(dtype, (4, 4 * TILE_SIZE))
    compute_tile_product(values, left, right, tile_count, output)
    expected = view_tile(values) - sum(
        view_tile(left, OFFSET + k * TILE_SIZE) @ view_tile(right, 1 + k * TILE_SIZE).T
        for k in range(tile_count)
    )
    assert_allclose(view_tile(output, 0), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("vector_count", [1, 2], ids=["narrow", "wide"])
@pytest.mark.parametrize("row_count", [1, 3, TILE_ROWS, TILE_ROWS + 2])
@pytest.mark.parametrize("depth", [0, 5])
def test_tile_update_subtracts_product_from_active_rows_only(dtype, vector_count, row_count, depth):
    width, stride = vector_count * VECTOR_BYTES // np.dtype(dtype).itemsize, 7
    target, source, W = draw_arrays(dtype, (140,), (OFFSET + TILE_ROWS * stride,), (depth, width))
    weight_rows = np.stack([W, 1j * W], axis=1) if np.iscomplexobj(W) else W
    weights = np.append(np.nan, weight_rows).astype(dtype)
    offsets, expected = (41, 1, 80, 20, 121, 100), target.copy()
    products = source[OFFSET:].reshape(TILE_ROWS, stride)[:, :depth] @ W
    for offset, product in zip(offsets[:row_count], products, strict=False):
        expected[offset : offset + width] -= product
    update_rows(vector_count, target, offsets, row_count, source, stride, weights, depth)
    assert_allclose(target, expected, rtol=0, atol=100 * np.finfo(dtype).eps)
