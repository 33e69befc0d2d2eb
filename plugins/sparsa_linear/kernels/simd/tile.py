"""The register-blocked micro-kernel of the supernodal factorisation.

Most updates are too small for BLAS: its call, its packing and a scatter of its result would cost
more than the product. This subtracts directly from the rows of the target instead.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa_linear.kernels.simd.codegen import (
    VECTOR_BYTES,
    broadcast_scalar,
    get_data_pointer,
)

TILE_ROWS = 6
"""Twelve accumulators, two weights and one broadcast value fit in sixteen vector registers."""
INT64 = ir.IntType(64)


def prefetch(builder: Any, pointer: Any) -> None:
    """Start to load the cache line at `pointer`. An invalid address is ignored."""
    byte_pointer, flag_type = cgutils.voidptr_t, cgutils.int32_t
    signature = ir.FunctionType(ir.VoidType(), [byte_pointer, *[flag_type] * 3])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    # The flags mean a read, into every cache level, of data.
    builder.call(function, [builder.bitcast(pointer, byte_pointer), *map(flag_type, (0, 3, 1))])


@intrinsic
def prefetch_entry(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]`, which may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = get_data_pointer(context, builder, array, values[0])
        prefetch(builder, builder.gep(data, [values[1]]))
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_code


def create_tile_intrinsic(vector_count: int) -> Any:
    """Return an intrinsic that updates `row_count` rows, each `vector_count` vectors wide.

    Row r begins at target[target_offsets[r]]. Σₖ source[start + r·stride + k] · wₖ is subtracted
    from it, over k < `depth`, where wₖ is row k of the weights from weights[offset] on. A complex
    product is a real one of twice the depth, so its weights store the rows wₖ and iwₖ alternately.
    """

    def subtract_tile(
        typing_context: Any,
        target: Any,
        target_offsets: Any,
        row_count: Any,
        source: Any,
        start: Any,
        stride: Any,
        weights: Any,
        offset: Any,
        depth: Any,
    ) -> Any:
        real_type = getattr(target.dtype, "underlying_float", target.dtype)
        lane_count, alignment = 8 * VECTOR_BYTES // real_type.bitwidth, real_type.bitwidth // 8

        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            _, target_offsets, row_count, _, start, stride, _, offset, depth = values
            scalar_type = context.get_value_type(real_type)
            vector_type = ir.VectorType(scalar_type, lane_count)

            def get_pointer(argument_index: int, index: Any, pointee_type: Any) -> Any:
                data = get_data_pointer(context, builder, target, values[argument_index])
                return builder.bitcast(builder.gep(data, [index]), pointee_type.as_pointer())

            def is_row_active(r: int) -> Any:
                return builder.icmp_signed("<", INT64(r), row_count)

            # An inactive row repeats the first, and is not stored.
            source_rows = [
                builder.select(is_row_active(r), INT64(r), INT64(0)) for r in range(TILE_ROWS)
            ]
            source_pointers = [
                get_pointer(3, builder.add(start, builder.mul(s, stride)), scalar_type)
                for s in source_rows
            ]
            target_pointers = [
                get_pointer(0, builder.extract_value(target_offsets, r), vector_type)
                for r in range(TILE_ROWS)
            ]
            for pointer in target_pointers:
                prefetch(builder, builder.gep(pointer, [INT64(vector_count - 1)]))
            weight_pointer = get_pointer(6, offset, vector_type)
            accumulators = [
                [cgutils.alloca_once_value(builder, vector_type(None)) for _ in range(vector_count)]
                for _ in range(TILE_ROWS)
            ]
            depth = builder.mul(depth, INT64(target.dtype.bitwidth // real_type.bitwidth))
            with cgutils.for_range(builder, depth) as loop:
                row = builder.gep(weight_pointer, [builder.mul(loop.index, INT64(vector_count))])
                factors = [
                    builder.load(builder.gep(row, [INT64(v)]), align=alignment)
                    for v in range(vector_count)
                ]
                for source_pointer, totals in zip(source_pointers, accumulators, strict=True):
                    value = builder.load(builder.gep(source_pointer, [loop.index]))
                    value = broadcast_scalar(builder, value, lane_count)
                    for factor, total in zip(factors, totals, strict=True):
                        term = builder.fmul(value, factor, flags=["contract"])
                        builder.store(
                            builder.fadd(builder.load(total), term, flags=["contract"]), total
                        )
            for r, totals in enumerate(accumulators):
                with builder.if_then(is_row_active(r), likely=True):
                    row = target_pointers[r]
                    for v, total in enumerate(totals):
                        pointer = builder.gep(row, [INT64(v)])
                        difference = builder.fsub(
                            builder.load(pointer, align=alignment), builder.load(total)
                        )
                        builder.store(difference, pointer, align=alignment)
            return context.get_dummy_value()

        index_type, offsets_type = types.int64, types.UniTuple(types.int64, TILE_ROWS)
        argument_types = (
            target,
            offsets_type,
            index_type,
            source,
            index_type,
            index_type,
            weights,
            index_type,
            index_type,
        )
        return types.void(*argument_types), generate_code

    return intrinsic(subtract_tile)


subtract_narrow, subtract_wide = create_tile_intrinsic(1), create_tile_intrinsic(2)
