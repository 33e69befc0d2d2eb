"""The parallel-for decorator, which turns a function of one chunk into a call of all chunks."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.jit.decorators import kernel, subkernel
from sparsa.threads.pool import MAX_THREADS, run_chunks

INT64_TYPE = ir.IntType(64)


def in_parts(function: Callable[..., Any]) -> Any:
    """Compile a function of one chunk as a parallel loop, which only kernels can call.

    Parameters
    ----------
    function : Callable[..., Any]
        A function `(chunk_index, chunk_count, *arguments)` that returns a number or None.

    Returns
    -------
    Any
        An intrinsic `(chunk_count, *arguments)` that runs every chunk and returns the sum of their
        results. `chunk_count` must come from `parts_for`.
    """
    # Python never calls a chunk directly, and that wrapper is slow to compile.
    compiled: Any = kernel(function, partial(njit, no_cpython_wrapper=True))

    def call(typing: Any, chunk_count: Any, *arguments: Any) -> Any:
        argument_types = (types.int64, types.int64, *map(types.unliteral, arguments))
        compiled.compile(argument_types)
        chunk_function = compiled.overloads[argument_types]
        result_type = chunk_function.signature.return_type

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # The caller's stack holds the arguments and a result slot for each chunk.
            slots = ir.ArrayType(context.get_value_type(result_type), MAX_THREADS)
            layout = ir.LiteralStructType([INT64_TYPE, values[1].type, slots])
            frame = cgutils.alloca_once(builder, layout)
            borrowed = strip_reference_counts(signature.args[1], values[1], context, builder)
            for index, value in enumerate((values[0], borrowed)):
                builder.store(value, cgutils.gep_inbounds(builder, frame, 0, index))
            entry = build_entry_point(chunk_function, layout, context, builder.module)
            addresses = [builder.ptrtoint(entry, INT64_TYPE), builder.ptrtoint(frame, INT64_TYPE)]
            dispatcher = types.Dispatcher(run_chunks)
            dispatch_signature = typing.resolve_function_type(dispatcher, (types.int64,) * 3, {})
            context.get_function(dispatcher, dispatch_signature)(builder, [*addresses, values[0]])
            if result_type == types.none:
                return context.get_dummy_value()
            total = cgutils.gep_inbounds(builder, frame, 0, 2, 0)
            add_terms = context.get_function(operator.add, result_type(result_type, result_type))
            with cgutils.for_range(builder, values[0], INT64_TYPE(1)) as loop:
                term = cgutils.gep_inbounds(builder, frame, 0, 2, loop.index)
                builder.store(add_terms(builder, [builder.load(total), builder.load(term)]), total)
            return builder.load(total)

        return result_type(types.int64, types.StarArgTuple(argument_types[2:])), generate

    call.__module__, call.__name__ = function.__module__, function.__name__
    return intrinsic(call)


def strip_reference_counts(value_type: Any, value: Any, context: Any, builder: Any) -> Any:
    """Return `value` with no reference counting on its arrays, on which threads would contend."""
    if isinstance(value_type, types.Array):
        array = context.make_array(value_type)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    for index, member in enumerate(value_type if isinstance(value_type, types.BaseTuple) else ()):
        borrowed = strip_reference_counts(
            member, builder.extract_value(value, index), context, builder
        )
        value = builder.insert_value(value, borrowed, index)
    return value


def build_entry_point(chunk_function: Any, layout: Any, context: Any, module: Any) -> Any:
    """Build a C function of a frame address and a chunk index that returns its error status."""
    entry = ir.Function(
        module,
        ir.FunctionType(INT64_TYPE, [INT64_TYPE, INT64_TYPE]),
        module.get_unique_name("part"),
    )
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    frame, chunk_index = builder.inttoptr(entry.args[0], layout.as_pointer()), entry.args[1]
    chunk_count, arguments = (
        builder.load(cgutils.gep_inbounds(builder, frame, 0, k)) for k in (0, 1)
    )
    context.add_linking_libs([chunk_function.library])
    status, value = context.call_internal_no_propagate(
        builder,
        chunk_function.fndesc,
        chunk_function.signature,
        [chunk_index, chunk_count, *cgutils.unpack_tuple(builder, arguments)],
    )
    builder.store(value, cgutils.gep_inbounds(builder, frame, 0, 2, chunk_index))
    builder.ret(builder.zext(status.is_error, INT64_TYPE))
    return entry


@subkernel
def span(chunk_index: int, chunk_count: int, count: int) -> tuple[int, int]:
    """Divide a range evenly among chunks.

    Parameters
    ----------
    chunk_index : int
        The index of the chunk.
    chunk_count : int
        The number of chunks.
    count : int
        The length of the range.

    Returns
    -------
    tuple[int, int]
        The chunk's start and stop. They are unsigned, so that indexing needs no sign check.
    """
    return types.uint64(count * chunk_index // chunk_count), types.uint64(
        count * (chunk_index + 1) // chunk_count
    )
