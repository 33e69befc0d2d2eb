"""Statistics of the rows and columns of a matrix that do not depend on their order."""

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import in_parts
from sparsa_linear.kernels.csr import Csr, FloatArray, get_row_range, signed, unsigned
from sparsa_linear.kernels.vectors import fast_abs, fast_max, fast_min

ASSEMBLY_TOLERANCE = 1e-13
"""A sum below this fraction of its row's norm is the rounding error of assembly."""
SAMPLE_ROW_COUNT = 16

# The columns that `compute_row_statistics` fills: sums, then maxima, then negated minima.
SQUARED_LENGTH_SUM, SHORT_ROW_COUNT, ZERO_DIAGONAL_COUNT, NEGATIVE_DIAGONAL_COUNT = range(4)
DOMINANT_ROW_COUNT, DIAGONAL_WEIGHT, OPPOSING_WEIGHT, LARGEST_ENTRY_WEIGHT = range(4, 8)
ROW_SUM_TOTAL, EXCESS_SUM, MAX_LENGTH, MAX_ROW_SUM, MAX_DIAGONAL, MAX_NORM = range(8, 14)
MIN_LENGTH, MIN_DIAGONAL, MIN_NORM, MIN_RELATIVE_ENTRY, MIN_RELATIVE_DIAGONAL = range(14, 19)
MIN_POSITIVE_EXCESS, MIN_EXCESS, MIN_ROW_SUM, STATISTIC_COUNT = range(19, 23)


@in_parts
def compute_row_statistics(
    chunk_index: int, chunk_count: int, A: Csr, row_norms: FloatArray, chunk_results: FloatArray
) -> None:
    """Fill `row_norms` with 1-norms, and row `chunk_index` of `chunk_results` with statistics.

    A row's excess is |aᵢᵢ| − Σ|aᵢⱼ| over j ≠ i. Excesses, weights and row sums are relative to the
    row's norm. A short row has at most two entries.
    """
    indptr, indices, data = A
    max_length, min_length, squared_length_sum = 0.0, np.inf, 0.0
    short_row_count, zero_diagonal_count, negative_diagonal_count, dominant_row_count = 0, 0, 0, 0
    diagonal_weight = 0.0
    opposing_weight = 0.0
    largest_entry_weight = 0.0
    row_sum_total = 0.0
    excess_sum = 0.0
    max_row_sum, min_row_sum = 0.0, 1.0
    min_diagonal, max_diagonal, min_norm, max_norm = np.inf, 0.0, np.inf, 0.0
    min_relative_entry, min_relative_diagonal, min_positive_excess, min_excess = 1.0, 1.0, 1.0, 1.0
    for i in range(*get_row_range(chunk_index, chunk_count, indptr)):
        start, end = indptr[i], indptr[i + unsigned(1)]
        diagonal, total = data.dtype.type(0), data.dtype.type(0)
        off_norm, max_entry, min_entry = 0.0, 0.0, np.inf
        for k in range(start, end):
            if indices[k] == i:
                diagonal = data[k]
            else:
                magnitude = fast_abs(data[k])
                off_norm, total = off_norm + magnitude, total + data[k]
                max_entry = fast_max(max_entry, magnitude)
                min_entry = fast_min(min_entry, magnitude)
        length, pivot = float(signed(end - start)), fast_abs(diagonal)
        max_length, min_length = fast_max(max_length, length), fast_min(min_length, length)
        squared_length_sum += length * length
        short_row_count += length <= 2
        zero_diagonal_count += pivot == 0
        negative_diagonal_count += diagonal.real < 0
        row_norms[i] = norm = off_norm + pivot
        if norm == 0:
            min_excess, min_row_sum = -1.0, 0.0
            continue
        inverse_norm = 1 / fast_max(norm, 1e-300)
        excess = (pivot - off_norm) * inverse_norm
        dominant_row_count += excess > -ASSEMBLY_TOLERANCE
        min_excess = fast_min(min_excess, excess)
        excess_sum = excess_sum + (excess if off_norm else 0.0)
        min_positive_excess = fast_min(
            min_positive_excess, excess if excess > ASSEMBLY_TOLERANCE else 1.0
        )
        diagonal_weight = diagonal_weight + pivot * inverse_norm
        largest_entry_weight = largest_entry_weight + max_entry * inverse_norm
        opposing_weight += (
            (off_norm + (total.real if diagonal.real < 0 else -total.real)) * inverse_norm / 2
        )
        row_sum = fast_abs(total + diagonal) * inverse_norm
        row_sum_total, max_row_sum = row_sum_total + row_sum, fast_max(max_row_sum, row_sum)
        min_row_sum = fast_min(min_row_sum, row_sum)
        min_relative_entry = fast_min(min_relative_entry, min_entry * inverse_norm)
        min_norm, max_norm = fast_min(min_norm, norm), fast_max(max_norm, norm)
        if pivot > 0:
            min_diagonal = fast_min(min_diagonal, pivot)
            max_diagonal = fast_max(max_diagonal, pivot)
            min_relative_diagonal = fast_min(min_relative_diagonal, pivot * inverse_norm)
    statistics = (
        *(squared_length_sum, float(short_row_count), float(zero_diagonal_count)),
        *(float(negative_diagonal_count), float(dominant_row_count)),
        *(diagonal_weight, opposing_weight, largest_entry_weight, row_sum_total, excess_sum),
        *(max_length, max_row_sum, max_diagonal, max_norm),
        *(-min_length, -min_diagonal, -min_norm, -min_relative_entry, -min_relative_diagonal),
        *(-min_positive_excess, -min_excess, -min_row_sum),
    )
    for k in range(len(statistics)):
        chunk_results[chunk_index, k] = statistics[k]


@in_parts
def accumulate_columns(chunk_index: int, chunk_count: int, A: Csr, tables: FloatArray) -> None:
    """Store each column's entry count, 1-norm and diagonal magnitude in `tables[chunk_index]`."""
    indptr, indices, data = A
    table = tables[chunk_index]
    for k in range(len(table)):
        table[k] = 0
    for i in range(*get_row_range(chunk_index, chunk_count, indptr)):
        for k in range(indptr[i], indptr[i + unsigned(1)]):
            offset = unsigned(3 * indices[k])
            table[offset] += 1
            table[offset + unsigned(1)] += fast_abs(data[k])
            if indices[k] == i:
                table[offset + unsigned(2)] = fast_abs(data[k])


@kernel
def compute_column_statistics(A: Csr, chunk_count: int) -> tuple[float, float, float, float]:
    """Return the maximum column length, the extreme nonzero norms, and the dominance margin."""
    n = len(A.indptr) - 1
    chunk_count = chunk_count if chunk_count < 2 else 2  # More tables cost more than they save.
    tables = np.empty((chunk_count, 3 * n), np.float64)
    accumulate_columns(chunk_count, A, tables)
    max_length, min_norm, max_norm, margin = 0.0, np.inf, 0.0, np.inf
    for j in range(n):
        count, column_norm, diagonal = 0.0, 0.0, 0.0
        for chunk_index in range(chunk_count):
            count = count + tables[chunk_index, 3 * j]
            column_norm = column_norm + tables[chunk_index, 3 * j + 1]
            diagonal += tables[chunk_index, 3 * j + 2]
        max_length, max_norm = fast_max(max_length, count), fast_max(max_norm, column_norm)
        min_norm = fast_min(min_norm, column_norm) if column_norm > 0 else min_norm
        margin = fast_min(margin, 2 * diagonal - column_norm)
    return max_length, min_norm, max_norm, margin


@subkernel
def detect_vector_layout(A: Csr) -> tuple[int, int]:
    """Return the number of components and the stride, if the unknowns of `A` form a vector field.

    Unknown i belongs to the component i // stride % count. The components are interleaved, or
    numbered one after the other. For a scalar field, both numbers are 1.
    """
    n = len(A.indptr) - 1
    for block_size in range(3, 1, -1):
        for layout in range(2 if n % block_size == 0 else 0):
            stride = n // block_size if layout else 1
            if has_balanced_coupling(A, block_size, stride):
                return block_size, stride
    return 1, 1


@subkernel
def has_balanced_coupling(A: Csr, block_size: int, stride: int) -> bool:
    """Return whether, in most rows, the entries of another component are nonzero and sum to zero.

    That is so in elasticity.
    """
    indptr, indices, data = A
    n, mismatch_count = len(indptr) - 1, 0
    for sample in range(SAMPLE_ROW_COUNT):
        i = int((0.618034 * (sample + 1)) % 1 * n)
        other_component = (i // stride + 1) % block_size
        total = data.dtype.type(0)
        coupling_norm = 0.0
        row_norm = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            row_norm += fast_abs(data[k])
            j = indices[k]
            component = j % 3 if block_size == 3 else j & 1
            if stride > 1:
                component = signed(j >= stride) + signed(j >= 2 * stride)
            if component == other_component:
                total += data[k]
                coupling_norm += fast_abs(data[k])
        mismatch_count += not (
            coupling_norm > 0.02 * row_norm and fast_abs(total) < 1e-4 * coupling_norm
        )
        if 2 * mismatch_count > SAMPLE_ROW_COUNT:
            return False
    return True
