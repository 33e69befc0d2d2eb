"""Kernels for the residual r = b − Ax and its norms. D holds the 1-norms of the rows of A."""

import numpy as np

from sparsa import kernel
from sparsa.threads import in_parts, parts_for, span
from sparsa_linear.kernels.csr import (
    MIN_NONZEROS_PER_THREAD,
    Csr,
    FloatArray,
    IndexArray,
    get_row_range,
    unsigned,
)
from sparsa_linear.kernels.simd.compensated import add_product, round_sum
from sparsa_linear.kernels.vectors import (
    MIN_ELEMENTS_PER_THREAD,
    abs_squared,
    fast_abs,
    fast_max,
    norm,
    reduce_sums_and_maxima,
)

UNDERFLOW_THRESHOLD = 1e-285
"""Below this magnitude, the rounding errors of a product are subnormal and lose accuracy."""


@in_parts
def compute_residual_rows(
    chunk_index: int,
    chunk_count: int,
    A: Csr,
    b: FloatArray,
    x: FloatArray,
    r: FloatArray,
    magnitudes: FloatArray,
) -> None:
    indptr, indices, data = A
    for row in range(*get_row_range(chunk_index, chunk_count, indptr)):
        total, magnitude = b[row], fast_abs(b[row])
        for k in range(indptr[row], indptr[row + unsigned(1)]):
            term = data[k] * x[indices[k]]
            total -= term
            magnitude += abs(term.real) + abs(term.imag)
        r[row], magnitudes[row] = total, magnitude


@kernel
def compute_residual(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    b: FloatArray,
    x: FloatArray,
    r: FloatArray,
    magnitudes: FloatArray,
) -> None:
    """Overwrite `r` with b − Ax, and `magnitudes` with |A||x| + |b|."""
    chunk_count = parts_for(len(data), MIN_NONZEROS_PER_THREAD)
    compute_residual_rows(chunk_count, Csr(indptr, indices, data), b, x, r, magnitudes)


@in_parts
def compute_extended_residual_rows(
    chunk_index: int,
    chunk_count: int,
    A: Csr,
    b: FloatArray,
    x: FloatArray,
    r_floats: FloatArray,
    magnitudes: FloatArray,
) -> None:
    indptr, indices, data = A
    is_complex = len(r_floats) > len(b)
    for row in range(*get_row_range(chunk_index, chunk_count, indptr)):
        real, real_error, imaginary, imaginary_error = b[row].real, 0.0, b[row].imag, 0.0
        magnitude = fast_abs(b[row])
        for k in range(indptr[row], indptr[row + unsigned(1)]):
            a, value = -data[k], x[indices[k]]
            real, real_error = add_product(real, real_error, a.real, value.real)
            if is_complex:
                real, real_error = add_product(real, real_error, -a.imag, value.imag)
                imaginary, imaginary_error = add_product(
                    imaginary, imaginary_error, a.real, value.imag
                )
                imaginary, imaginary_error = add_product(
                    imaginary, imaginary_error, a.imag, value.real
                )
            term = a * value
            magnitude += abs(term.real) + abs(term.imag)
        magnitudes[row] = magnitude
        if is_complex:
            r_floats[2 * row] = round_sum(real, real_error)
            r_floats[2 * row + 1] = round_sum(imaginary, imaginary_error)
        else:
            r_floats[row] = round_sum(real, real_error)


@kernel
def compute_extended_residual(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    b: FloatArray,
    x: FloatArray,
    r_floats: FloatArray,
    magnitudes: FloatArray,
) -> None:
    """As `compute_residual`, in twice the working precision. `r_floats` is r viewed as float64."""
    chunk_count = parts_for(len(data), MIN_NONZEROS_PER_THREAD // 3)
    A = Csr(indptr, indices, data)
    compute_extended_residual_rows(chunk_count, A, b, x, r_floats, magnitudes)


@in_parts
def accumulate_residual_norms(
    chunk_index: int,
    chunk_count: int,
    vectors: tuple[FloatArray, FloatArray, FloatArray, FloatArray],
    unit: float,
    row_tolerance: float,
    tests_zero_rows: bool,
    table: FloatArray,
) -> None:
    r, b, magnitudes, row_norms = vectors
    r_squares, b_squares, magnitude_squares = 0.0, 0.0, 0.0
    r_max, magnitude_max, b_max, componentwise, unresolved = 0.0, 0.0, 0.0, 0.0, 0.0
    for row in range(*span(chunk_index, chunk_count, len(r))):
        weight, r_modulus = 1 / fast_max(row_norms[row] * unit, 1e-300), fast_abs(r[row])
        r_squares += abs_squared(r_modulus * weight)
        b_squares += abs_squared(b[row] * weight)
        magnitude_squares += abs_squared(magnitudes[row] * weight)
        r_max = fast_max(r_max, r_modulus * weight)
        magnitude_max = fast_max(magnitude_max, magnitudes[row] * weight)
        b_max = fast_max(b_max, fast_abs(b[row]) * weight)
        magnitude = magnitudes[row] + UNDERFLOW_THRESHOLD * (1 + row_norms[row])
        if r_modulus > row_tolerance * magnitude and (tests_zero_rows or b[row] != 0):
            componentwise = fast_max(componentwise, r_modulus / magnitude)
            unresolved = fast_max(unresolved, r_modulus * weight)
    sums = r_squares, b_squares, magnitude_squares
    for k, value in enumerate((*sums, r_max, magnitude_max, b_max, componentwise, unresolved)):
        table[chunk_index, k] = value


@kernel
def compute_residual_norms(
    x: FloatArray,
    r: FloatArray,
    b: FloatArray,
    magnitudes: FloatArray,
    row_norms: FloatArray,
    row_tolerance: float,
    tests_zero_rows: bool,
) -> tuple[float, ...]:
    """Return the fields of an `Iterate` from `x_norm` to `unresolved_level`."""
    x_norm, chunk_count = norm(x), parts_for(len(x), MIN_ELEMENTS_PER_THREAD)
    # Row-scaled quantities are as large as x, so they are squared in units of its norm.
    unit, table = x_norm if x_norm > 0 else 1.0, np.empty((chunk_count, 8), np.float64)
    vectors = r, b, magnitudes, row_norms
    accumulate_residual_norms(chunk_count, vectors, unit, row_tolerance, tests_zero_rows, table)
    totals = reduce_sums_and_maxima(table, 3)
    return (
        x_norm,
        norm(r) if x_norm < np.inf else np.nan,
        np.sqrt(totals[0]) * unit,
        totals[3] * unit,
        np.sqrt(totals[2]) * unit,
        totals[4] * unit,
        np.sqrt(totals[0] / totals[1]),
        totals[3] / totals[4] if totals[4] else 0.0,
        totals[4] / totals[5],
        totals[6],
        totals[7] * unit,
    )
