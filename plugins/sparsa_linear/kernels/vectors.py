"""Scalar and vector kernels. The summation order depends only on the thread limit."""

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import in_parts, parts_for, span
from sparsa_linear.kernels.csr import FloatArray, Scalar, unsigned

MIN_ELEMENTS_PER_THREAD = 3000
"""With fewer elements, a thread costs more than it saves."""


@subkernel
def fast_max(a: float, b: float) -> float:
    """Return the larger of `a` and `b` without the NaN handling of `max`, which costs a branch."""
    return a if a > b else b


@subkernel
def fast_min(a: float, b: float) -> float:
    """Return the smaller of `a` and `b` without NaN handling."""
    return a if a < b else b


@subkernel
def fast_abs(value: Scalar) -> float:
    """Return |value|, calling the slow `hypot` only if squaring would overflow or underflow."""
    if value.imag == 0:
        return abs(value.real)
    square = value.real * value.real + value.imag * value.imag
    return np.sqrt(square) if 1e-290 < square < 1e290 else abs(value)


@subkernel
def abs_squared(value: Scalar) -> float:
    """Return |value|²."""
    return (value * value.conjugate()).real


@kernel
def reduce_sums_and_maxima(table: FloatArray, sum_count: int) -> FloatArray:
    """Reduce `table`, which has one row per chunk, into its first row and return that row.

    The first `sum_count` columns are summed, and the others are reduced to their maxima.
    """
    for chunk_index in range(1, len(table)):
        for k in range(table.shape[1]):
            accumulated, value = table[0, k], table[chunk_index, k]
            table[0, k] = accumulated + value if k < sum_count else fast_max(accumulated, value)
    return table[0]


@in_parts
def dot_chunk(
    chunk_index: int, chunk_count: int, x: FloatArray, y: FloatArray, is_conjugated: bool
) -> Scalar:
    """Return this chunk's terms of xᴴy if `is_conjugated`, and otherwise of xᵀy."""
    total = x.dtype.type(0)
    for i in range(*span(chunk_index, chunk_count, len(x))):
        total += (x[i].conjugate() if is_conjugated else x[i]) * y[i]
    return total


@kernel
def norm(x: FloatArray) -> float:
    """Return ‖x‖₂ without overflow or underflow."""
    total = dot(x, x).real
    if 1e-280 < total < 1e280 or total != total:
        return np.sqrt(total)
    total = 0.0
    for i in range(len(x)):
        total = np.hypot(total, abs(x[i]))
    return total


@kernel
def dot(x: FloatArray, y: FloatArray) -> Scalar:
    """Return xᴴy."""
    return dot_chunk(parts_for(len(x), MIN_ELEMENTS_PER_THREAD), x, y, True)


@kernel
def dot_unconjugated(x: FloatArray, y: FloatArray) -> Scalar:
    """Return xᵀy."""
    return dot_chunk(parts_for(len(x), MIN_ELEMENTS_PER_THREAD), x, y, False)


@subkernel
def dot_slice(x: FloatArray, x_start: int, y: FloatArray, y_start: int, count: int) -> Scalar:
    """Return xᵀy over `count` elements from `x_start` and `y_start`, without creating slices."""
    total = x.dtype.type(0)
    for k in range(count):
        total += x[unsigned(x_start + k)] * y[unsigned(y_start + k)]
    return total


@subkernel
def axpy_slice(
    y: FloatArray, y_start: int, a: Scalar, x: FloatArray, x_start: int, count: int
) -> None:
    """Add ax to `y` over `count` elements from `x_start` and `y_start`."""
    for k in range(count):
        y[unsigned(y_start + k)] += a * x[unsigned(x_start + k)]


@in_parts
def scale_and_add_chunk(
    chunk_index: int, chunk_count: int, b: Scalar, y: FloatArray, a: Scalar, x: FloatArray
) -> float:
    """Overwrite this chunk of `y` with by + ax, and return its squared norm."""
    total = 0.0
    for i in range(*span(chunk_index, chunk_count, len(y))):
        y[i] = b * y[i] + a * x[i]
        total += abs_squared(y[i])
    return total


@kernel
def scale_and_add(b: Scalar, y: FloatArray, a: Scalar, x: FloatArray) -> float:
    """Overwrite y with by + ax, and return its norm."""
    return np.sqrt(scale_and_add_chunk(parts_for(len(y), MIN_ELEMENTS_PER_THREAD), b, y, a, x))


@in_parts
def update_solution_and_residual_chunk(
    chunk_index: int,
    chunk_count: int,
    x: FloatArray,
    r: FloatArray,
    step: Scalar,
    p: FloatArray,
    Ap: FloatArray,
) -> float:
    """Update this chunk of `x` and `r`, and return the squared norm of that chunk of `r`."""
    total = 0.0
    for i in range(*span(chunk_index, chunk_count, len(x))):
        x[i] += step * p[i]
        r[i] -= step * Ap[i]
        total += abs_squared(r[i])
    return total


@kernel
def update_solution_and_residual(
    x: FloatArray, r: FloatArray, step: Scalar, p: FloatArray, Ap: FloatArray
) -> float:
    """Add step·p to `x`, subtract step·Ap from `r`, and return ‖r‖₂."""
    return np.sqrt(
        update_solution_and_residual_chunk(
            parts_for(len(x), MIN_ELEMENTS_PER_THREAD), x, r, step, p, Ap
        )
    )
