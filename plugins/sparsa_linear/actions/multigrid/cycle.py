"""One level of the cycle: forward Gauss-Seidel presmoothing and backward postsmoothing.

With A = D(L + I + U), the sweep from zero solves (I + L)x = D⁻¹b and leaves the residual −DUx, so
presmoothing and restriction read each triangle once. Entries are stored in single precision.

Each thread sweeps its own chunk of rows, and reads the other chunks' unknowns from before the
sweep. Entries that couple chunks are therefore stored in U, and index a copy of x at offset n.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsa import kernel
from sparsa.threads import in_parts, parts_for, span
from sparsa_linear.actions.multigrid.gapped_csr import GappedCsr
from sparsa_linear.kernels.csr import (
    INDEX,
    MIN_NONZEROS_PER_THREAD,
    ONE,
    FloatArray,
    IndexArray,
    signed,
    unsigned,
)
from sparsa_linear.kernels.sweeps import subtract_row_product


class Smoother(NamedTuple):
    chunk_count: int
    bounds: IndexArray
    """The three values from index 2i + chunk_index are row i's L start, U start and U end."""
    columns: IndexArray
    values: FloatArray
    inverse_diagonal: FloatArray
    """D⁻¹."""
    is_shared: IndexArray
    """Whether another chunk reads each unknown."""


def build_smoother(A: GappedCsr, entry_count: int, single_dtype: Any) -> Smoother:
    """Return the Gauss-Seidel smoother of `A`, with its values stored as `single_dtype`."""
    n, chunk_count = len(A.starts), parts_for(entry_count, MIN_NONZEROS_PER_THREAD // 2)
    bounds, columns = np.empty(2 * n + chunk_count, INDEX), np.empty(len(A.columns), INDEX)
    values, inverse_diagonal = np.empty(len(columns), single_dtype), np.empty(n, A.values.dtype)
    smoother = Smoother(
        chunk_count, bounds, columns, values, inverse_diagonal, np.zeros(n, np.uint8)
    )
    fill_smoother(A, smoother)
    return smoother


@kernel
def fill_smoother(A: GappedCsr, S: Smoother) -> None:
    """Fill the arrays of `S` from `A`."""
    fill_smoother_chunk(S.chunk_count, A, S)


@in_parts
def fill_smoother_chunk(chunk_index: int, chunk_count: int, A: GappedCsr, S: Smoother) -> None:
    """Split this chunk's rows of D⁻¹A into L and U, and store them in `S`."""
    starts, ends, indices, data = A
    _, bounds, columns, values, inverse_diagonal, is_shared = S
    n, (low, high) = len(starts), span(chunk_index, chunk_count, len(starts))
    next_position = unsigned(starts[low] if low < high else 0)
    bounds = bounds[chunk_index:]
    bounds[low + low] = next_position
    for i in range(low, high):
        diagonal, lower = data.dtype.type(0), unsigned(0)
        for k in range(starts[i], ends[i]):
            diagonal = data[k] if indices[k] == i else diagonal
            lower += unsigned((low <= indices[k]) & (indices[k] < i))
        inverse_diagonal[i] = weight = 1 / diagonal if diagonal != 0 else diagonal + np.nan
        lower, next_position = next_position, next_position + lower
        bounds[i + i + unsigned(1)] = next_position
        for k in range(starts[i], ends[i]):
            j = indices[k]
            if not low <= j < high:
                columns[next_position] = n + j
                values[next_position] = data[k] * weight
                is_shared[j] = 1
                next_position += unsigned(1)
            elif j != i:
                position = lower if j < i else next_position
                columns[position], values[position] = j, data[k] * weight
                lower, next_position = lower + unsigned(j < i), next_position + unsigned(j > i)
        bounds[i + i + unsigned(2)] = next_position
        if lower < next_position:  # In a sorted row, this puts the next row's column last.
            columns[lower], columns[next_position - ONE] = (
                columns[next_position - ONE],
                columns[lower],
            )
            values[lower], values[next_position - ONE] = values[next_position - ONE], values[lower]


@in_parts
def sweep_forward_chunk(
    chunk_index: int, chunk_count: int, S: Smoother, b: FloatArray, x: FloatArray
) -> None:
    """Solve (I + L)x = D⁻¹b in this chunk's rows."""
    _, bounds, columns, values, inverse_diagonal, is_shared = S
    bounds, n, last_value = bounds[chunk_index:], unsigned(len(b)), x.dtype.type(0)
    for i in range(*span(chunk_index, chunk_count, len(b))):
        row = columns, values, unsigned(bounds[i + i]), unsigned(bounds[i + i + ONE])
        x[i] = last_value = subtract_row_product(
            b[i] * inverse_diagonal[i], row, x, i - ONE, last_value
        )
        if is_shared[i]:
            x[n + i] = last_value


@in_parts
def restrict_residual_chunk(
    chunk_index: int,
    chunk_count: int,
    S: Smoother,
    R: GappedCsr,
    x: FloatArray,
    chunk_sums: FloatArray,
) -> None:
    """Overwrite `chunk_sums[chunk_index]` with Rᴴ times this chunk of the residual −DUx."""
    _, bounds, columns, values, inverse_diagonal, _ = S
    r_starts, r_ends, r_columns, r_values = R
    bounds, coarse = bounds[chunk_index:], chunk_sums[chunk_index]
    for j in range(len(coarse)):
        coarse[j] = 0
    for i in range(*span(chunk_index, chunk_count, len(inverse_diagonal))):
        total = x.dtype.type(0)
        for k in range(bounds[i + i + unsigned(1)], bounds[i + i + unsigned(2)]):
            total -= values[k] * x[columns[k]]
        total = total / inverse_diagonal[i] if inverse_diagonal[i] != 0 else total
        for k in range(r_starts[i], r_ends[i]):
            coarse[r_columns[k]] += r_values[k].conjugate() * total


@kernel
def presmooth_and_restrict(
    S: Smoother, R: GappedCsr, coarse_size: int, b: FloatArray, x: FloatArray
) -> FloatArray:
    """Sweep forward from zero into `x`, and return Rᴴ times its residual."""
    chunk_sums = np.empty((S.chunk_count, coarse_size), b.dtype)
    sweep_forward_chunk(S.chunk_count, S, b, x)
    restrict_residual_chunk(S.chunk_count, S, R, x, chunk_sums)
    for chunk_index in range(1, S.chunk_count):
        for j in range(coarse_size):
            chunk_sums[0, j] += chunk_sums[chunk_index, j]
    return chunk_sums[0]


@in_parts
def prolong_chunk(
    chunk_index: int,
    chunk_count: int,
    is_shared: IndexArray,
    P: GappedCsr,
    coarse_x: FloatArray,
    x: FloatArray,
) -> None:
    """Add this chunk's rows of `P` times `coarse_x` to `x`."""
    starts, ends, columns, values = P
    for i in range(*span(chunk_index, chunk_count, len(starts))):
        total = x[i]
        for k in range(starts[i], ends[i]):
            total += values[k] * coarse_x[columns[k]]
        x[i] = total
        if is_shared[i]:
            x[unsigned(len(starts)) + i] = total


@in_parts
def sweep_backward_chunk(
    chunk_index: int, chunk_count: int, S: Smoother, b: FloatArray, x: FloatArray
) -> None:
    """Run a backward Gauss-Seidel sweep on this chunk's rows of `x`."""
    _, bounds, columns, values, inverse_diagonal, _ = S
    bounds, (low, high) = bounds[chunk_index:], span(chunk_index, chunk_count, len(b))
    last_value = x.dtype.type(0)
    for step in range(signed(high - low)):
        i = high - unsigned(step + 1)
        row = columns, values, unsigned(bounds[i + i]), unsigned(bounds[i + i + unsigned(2)])
        x[i] = last_value = subtract_row_product(
            b[i] * inverse_diagonal[i], row, x, i + ONE if step else i, last_value
        )


@kernel
def prolong_and_postsmooth(
    S: Smoother, P: GappedCsr, coarse_x: FloatArray, b: FloatArray, x: FloatArray
) -> None:
    """Add the coarse correction `P` times `coarse_x` to `x`, and sweep backward."""
    prolong_chunk(S.chunk_count, S.is_shared, P, coarse_x, x)
    sweep_backward_chunk(S.chunk_count, S, b, x)


@in_parts
def compute_residual_chunk(
    chunk_index: int, chunk_count: int, S: Smoother, b: FloatArray, x: FloatArray, r: FloatArray
) -> None:
    """Overwrite this chunk's rows of `r` with b − Ax."""
    _, bounds, columns, values, inverse_diagonal, _ = S
    bounds, n = bounds[chunk_index:], unsigned(len(b))
    for i in range(*span(chunk_index, chunk_count, len(b))):
        total = x[i]
        for k in range(bounds[i + i], bounds[i + i + unsigned(2)]):
            j = unsigned(columns[k])
            total += values[k] * x[j if j < n else j - n]
        r[i] = b[i] - total / inverse_diagonal[i] if inverse_diagonal[i] != 0 else b[i]


@kernel
def compute_residual(S: Smoother, b: FloatArray, x: FloatArray) -> FloatArray:
    """Return b − Ax, where A is the matrix that `S` stores."""
    r = np.empty(len(b), b.dtype)
    compute_residual_chunk(S.chunk_count, S, b, x, r)
    return r
