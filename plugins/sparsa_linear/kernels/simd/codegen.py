"""The vector width and the LLVM instruction sequences that the SIMD emitters share."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

VECTOR_BYTES = 32
LANE_INDEX = ir.IntType(32)


def get_data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """Return the pointer to the first entry of `array`, whose Numba type is `array_type`."""
    return context.make_array(array_type)(context, builder, array).data


def shuffle_lanes(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    """Return a vector of the lanes `indices` of the concatenation of `first` and `second`."""
    mask = [*map(LANE_INDEX, indices)]
    return builder.shuffle_vector(first, second, ir.VectorType(LANE_INDEX, len(mask))(mask))


def broadcast_scalar(builder: Any, scalar: Any, lane_count: int) -> Any:
    """Return a vector that holds `scalar` in each of its `lane_count` lanes."""
    zeros = ir.VectorType(scalar.type, lane_count)(None)
    vector = builder.insert_element(zeros, scalar, LANE_INDEX(0))
    return shuffle_lanes(builder, vector, vector, [0] * lane_count)
