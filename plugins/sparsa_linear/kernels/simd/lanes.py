"""SIMD intrinsics for vectors of four doubles, and for tiles of four such columns.

LLVM does not keep these in registers by itself. A complex vector is a vector of real parts and one
of imaginary parts. A scalar `factor` is broadcast to every lane.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from sparsa_linear.kernels.simd.codegen import (
    VECTOR_BYTES,
    broadcast_scalar,
    get_data_pointer,
    shuffle_lanes,
)

LANES = VECTOR_BYTES // 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
FAST_MATH_FLAGS = ["contract", "nsz"]

Components = list[Any]
"""The real part, and the imaginary part if there is one."""


class Lanes(types.Type):
    def __init__(self, scalar_type: Any) -> None:
        self.scalar_type, self.component_count = scalar_type, scalar_type.bitwidth // 64
        super().__init__(f"Lanes({scalar_type})")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, ir.ArrayType(VECTOR, numba_type.component_count))


class Emitter:
    """Emits the LLVM instructions of one intrinsic."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def unpack_argument(self, numba_type: Any, value: Any) -> Any:
        """Convert `value` to components, to a list if it is a tuple, or to an array's pointer."""
        if isinstance(numba_type, types.Array):
            return get_data_pointer(self.context, self.builder, numba_type, value)
        if isinstance(numba_type, types.Integer):
            return self.context.cast(self.builder, value, numba_type, types.int64)
        if isinstance(numba_type, types.Float):
            return [value]
        members = cgutils.unpack_tuple(self.builder, value)
        if isinstance(numba_type, types.UniTuple):
            return [self.unpack_argument(numba_type.dtype, member) for member in members]
        return members

    def pack_result(self, numba_type: Any, value: Any) -> Any:
        """Convert `value` to the LLVM representation of `numba_type`."""
        if isinstance(numba_type, types.UniTuple):
            value = [self.pack_result(numba_type.dtype, member) for member in value]
        elif numba_type == types.none:
            return self.context.get_dummy_value()
        elif isinstance(numba_type, types.Float):
            return value[0]
        aggregate = self.context.get_value_type(numba_type)(None)
        for index, member in enumerate(value):
            aggregate = self.builder.insert_value(aggregate, member, index)
        return aggregate

    def get_vector_pointer(self, data: Any, start: Any, offset: int, count: int) -> Any:
        """Return a vector pointer to the `count` entries from `data[start + offset]`."""
        pointer = self.builder.gep(data, [self.builder.add(start, start.type(offset))])
        double_count = count * (1 if data.type.pointee == VECTOR.element else 2)
        return self.builder.bitcast(
            pointer, ir.VectorType(VECTOR.element, double_count).as_pointer()
        )

    def load_components(
        self, data: Any, start: Any, offset: int = 0, count: int = LANES
    ) -> Components:
        """Load `count` entries from `data[start + offset]`. A single entry is broadcast."""
        loaded = self.builder.load(self.get_vector_pointer(data, start, offset, count), align=8)
        component_count = loaded.type.count // count
        return [
            shuffle_lanes(
                self.builder,
                loaded,
                loaded,
                (lane % count * component_count + component for lane in range(LANES)),
            )
            for component in range(component_count)
        ]

    def multiply_components(self, left: Components, right: Components) -> list[Any]:
        """Return the product of each component of `left` with each component of `right`."""
        builder = self.builder
        if right[0].type != VECTOR:
            right = [broadcast_scalar(builder, component, LANES) for component in right]
        return [builder.fmul(a, b, flags=FAST_MATH_FLAGS) for a in left for b in right]

    def multiply(self, left: Components, right: Components) -> Components:
        builder, partial_products = self.builder, self.multiply_components(left, right)
        if len(partial_products) < 4:
            return partial_products
        return [
            builder.fsub(*partial_products[::3], flags=FAST_MATH_FLAGS),
            builder.fadd(*partial_products[1:3], flags=FAST_MATH_FLAGS),
        ]

    def multiply_subtract(
        self, total: Components, left: Components, right: Components
    ) -> Components:
        """Return `total` − `left` · `right`."""
        builder, partial_products = self.builder, self.multiply_components(left, right)
        difference = [
            builder.fsub(*pair, flags=FAST_MATH_FLAGS)
            for pair in zip(total, partial_products[:2], strict=False)
        ]
        if len(partial_products) < 4:
            return difference
        real = builder.fadd(difference[0], partial_products[3], flags=FAST_MATH_FLAGS)
        return [real, builder.fsub(difference[1], partial_products[2], flags=FAST_MATH_FLAGS)]


def define_intrinsic(get_return_type: Callable[[Any], Any]) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator for an intrinsic whose first argument determines its return type."""

    def decorate(emit: Callable[..., Any]) -> Any:
        @wraps(emit)
        def resolve_types(typing_context: Any, *argument_types: Any) -> Any:
            argument_types = tuple(map(types.unliteral, argument_types))

            def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                emitter = Emitter(context, builder)
                arguments = map(emitter.unpack_argument, argument_types, values)
                return emitter.pack_result(signature.return_type, emit(emitter, *arguments))

            return get_return_type(argument_types[0])(*argument_types), generate_code

        return intrinsic(resolve_types)

    return decorate


@define_intrinsic(lambda array: Lanes(array.dtype))
def load_vector(emitter: Emitter, array: Any, start: Any) -> Components:
    """Return the `LANES` entries from `array[start]` as a vector."""
    return emitter.load_components(array, start)


@define_intrinsic(lambda array: types.UniTuple(Lanes(array.dtype), LANES))
def load_tile(emitter: Emitter, array: Any, start: Any) -> list[Components]:
    """Return the column-major tile at `array[start]`, as a tuple of its columns."""
    return [emitter.load_components(array, start, c * LANES) for c in range(LANES)]


@define_intrinsic(lambda array: types.none)
def store_vector(emitter: Emitter, array: Any, start: Any, value: Components) -> None:
    """Store the vector `value` in the `LANES` entries from `array[start]`."""
    indices = (lane + component * LANES for lane in range(LANES) for component in range(len(value)))
    interleaved = shuffle_lanes(emitter.builder, value[0], value[-1], indices)
    emitter.builder.store(interleaved, emitter.get_vector_pointer(array, start, 0, LANES), align=8)


@define_intrinsic(lambda lanes: lanes)
def multiply(emitter: Emitter, lanes: Components, factor: Components) -> Components:
    """Return `lanes` · `factor`."""
    return emitter.multiply(lanes, factor)


@define_intrinsic(lambda lanes: lanes)
def multiply_subtract(
    emitter: Emitter, total: Components, lanes: Components, factor: Components
) -> Components:
    """Return `total` − `lanes` · `factor`."""
    return emitter.multiply_subtract(total, lanes, factor)


@define_intrinsic(lambda tile: tile)
def subtract_outer_product(
    emitter: Emitter, tile: list[Components], lanes: Components, array: Any, start: Any
) -> Any:
    """Return `tile`, with `lanes` · `array[start + c]` subtracted from each column c."""
    return [
        emitter.multiply_subtract(tile[c], lanes, emitter.load_components(array, start, c, 1))
        for c in range(LANES)
    ]


@define_intrinsic(lambda tile: tile)
def subtract_tile_product(
    emitter: Emitter,
    tile: list[Components],
    left: Any,
    left_start: Any,
    right: Any,
    right_start: Any,
    tile_count: Any,
) -> list[Components]:
    """Return `tile` − Σ LRᵀ over `tile_count` consecutive tiles L of `left` and R of `right`."""
    builder, component_count = emitter.builder, len(tile[0])
    # Eight independent accumulators hide the latency of the multiply-add.
    initial_values = [tile, [[VECTOR(None)]] * LANES] if component_count == 1 else [tile]
    accumulators = [
        [[cgutils.alloca_once_value(builder, v) for v in c] for c in t] for t in initial_values
    ]
    with cgutils.for_range(builder, tile_count) as loop:
        tile_offset = builder.mul(loop.index, tile_count.type(LANES * LANES))
        for k in range(LANES):
            left_column = emitter.load_components(
                left, builder.add(left_start, tile_offset), k * LANES
            )
            for c, slots in enumerate(accumulators[k % len(accumulators)]):
                weight = emitter.load_components(
                    right, builder.add(right_start, tile_offset), k * LANES + c, 1
                )
                difference = emitter.multiply_subtract(
                    [*map(builder.load, slots)], left_column, weight
                )
                for value, slot in zip(difference, slots, strict=True):
                    builder.store(value, slot)
    totals = [
        [[*map(builder.load, column)] for column in accumulator] for accumulator in accumulators
    ]
    return (
        totals[0]
        if component_count > 1
        else [[builder.fadd(*a, *b)] for a, b in zip(*totals, strict=True)]
    )


@define_intrinsic(lambda lanes: lanes)
def mask_lanes(emitter: Emitter, lanes: Components, index: Any) -> Components:
    """Return `lanes` with zeros in the lanes 0 to `index`, inclusive."""
    builder, index_vector_type = emitter.builder, ir.VectorType(index.type, LANES)
    is_kept = builder.icmp_signed(
        ">", index_vector_type([*range(LANES)]), broadcast_scalar(builder, index, LANES)
    )
    return [builder.select(is_kept, component, VECTOR(None)) for component in lanes]


@define_intrinsic(lambda lanes: lanes.scalar_type)
def get_lane(emitter: Emitter, lanes: Components, index: Any) -> Components:
    """Return the scalar in lane `index` of `lanes`."""
    return [emitter.builder.extract_element(component, index) for component in lanes]


@define_intrinsic(lambda tile: tile)
def transpose_tile(emitter: Emitter, tile: list[Components]) -> list[Components]:
    """Return the transpose of `tile`: transpose each 2 × 2 block, and then swap the blocks."""
    for step, masks in (1, ((0, 4, 2, 6), (1, 5, 3, 7))), (2, ((0, 1, 4, 5), (2, 3, 6, 7))):
        tile = [
            [
                shuffle_lanes(emitter.builder, *pair, masks[1 if c & step else 0])
                for pair in zip(tile[c & ~step], tile[c | step], strict=True)
            ]
            for c in range(LANES)
        ]
    return tile


@define_intrinsic(lambda lanes: lanes)
def subtract_matvec(
    emitter: Emitter, total: Components, tile: list[Components], x: Components
) -> Components:
    """Return `total` − `tile` · `x`. The product has no data dependency on `total`."""
    factors = [
        [shuffle_lanes(emitter.builder, component, component, [c] * LANES) for component in x]
        for c in range(LANES)
    ]
    difference = [
        emitter.builder.fneg(component) for component in emitter.multiply(tile[0], factors[0])
    ]
    for column, factor in zip(tile[1:], factors[1:], strict=True):
        difference = emitter.multiply_subtract(difference, column, factor)
    return [emitter.builder.fadd(*pair) for pair in zip(total, difference, strict=True)]
