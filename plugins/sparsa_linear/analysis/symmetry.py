"""Compare a matrix with its transpose and its conjugate transpose."""

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import in_parts
from sparsa_linear.kernels.csr import (
    INDEX,
    Csr,
    FloatArray,
    Scalar,
    get_entry,
    get_row_range,
    signed,
)
from sparsa_linear.kernels.vectors import fast_abs, fast_max, fast_min, reduce_sums_and_maxima

MAX_SAMPLE_COUNT, ENTRIES_PER_SAMPLE = 256, 32
MAX_UNSAMPLED_NONZEROS = 2000
MIN_CONCLUSIVE_DIFFERENCE = 1e-9
ROUNDING_TOLERANCE = 1e-14


@kernel
def compare_with_transpose(
    A: Csr, row_norms: FloatArray, chunk_count: int
) -> tuple[float, float, float, float]:
    """Return four measures of the asymmetry of `A`, with differences relative to `row_norms`.

    They are the number of entries (i, j) with no stored entry (j, i), the sum and the maximum of |A
    − Aᵀ|, and the maximum of |A − Aᴴ|. If a sample rules out every kind of symmetry, they are
    estimated from that sample.
    """
    if len(A.data) > MAX_UNSAMPLED_NONZEROS:
        unmatched_count, total, max_difference = sample_asymmetry(A, row_norms)
        if unmatched_count and max_difference > MIN_CONCLUSIVE_DIFFERENCE:
            return unmatched_count, total, max_difference, max_difference
    chunk_results = np.empty((chunk_count, 4), np.float64)
    compare_rows(chunk_count, A, row_norms, chunk_results)
    results = reduce_sums_and_maxima(chunk_results, 2)
    return results[0], results[1], results[2], results[3]


@subkernel
def compute_relative_difference(
    value: Scalar, transposed: Scalar, row_norm: float, transposed_row_norm: float
) -> float:
    """Return |value − transposed| divided by the smaller row norm, capped at 1."""
    return fast_min(
        fast_abs(value - transposed) / fast_max(fast_min(row_norm, transposed_row_norm), 1e-300),
        1.0,
    )


@subkernel
def is_real_pair(value: Scalar, transposed: Scalar) -> bool:
    """Return whether `value` and `transposed` are both real, and `transposed` is nonzero."""
    return value.imag == 0 and transposed.imag == 0 and transposed != 0


@subkernel
def sample_asymmetry(A: Csr, row_norms: FloatArray) -> tuple[float, float, float]:
    """Estimate the unmatched entry count and the sum and maximum of |A − Aᵀ| from a sample.

    The maximum covers only the entries (i, j) with no stored entry (j, i).
    """
    indptr, indices, data = A
    unmatched_count, total, max_difference = 0, 0.0, 0.0
    sample_count = min(len(data) // ENTRIES_PER_SAMPLE, MAX_SAMPLE_COUNT)
    for sample in range(sample_count):
        i = int((0.618034 * sample) % 1 * len(row_norms))
        if indptr[i] == indptr[i + 1]:
            continue
        k = signed(indptr[i]) + sample % signed(indptr[i + 1] - indptr[i])
        j = signed(indices[k])
        transposed = get_entry(indptr, indices, data, j, i)
        difference = compute_relative_difference(data[k], transposed, row_norms[i], row_norms[j])
        if transposed != 0:
            total += difference / 2
        else:
            unmatched_count = unmatched_count + 1
            total = total + difference
            max_difference = fast_max(max_difference, difference)
    return (
        unmatched_count * len(data) / sample_count,
        total * len(data) / sample_count,
        max_difference,
    )


@in_parts
def compare_rows(
    chunk_index: int, chunk_count: int, A: Csr, row_norms: FloatArray, chunk_results: FloatArray
) -> None:
    """Compare the pairs (i, j) and (j, i), i ≤ j, whose row i is in this chunk.

    The four measures go to row `chunk_index` of `chunk_results`. Rows are sorted, so the entries
    (j, i) of each row j are reached in order, and `cursor[j]` locates the next.
    """
    indptr, indices, data = A
    bounds, n = get_row_range(chunk_index, chunk_count, indptr), len(row_norms)
    low, high = signed(bounds[0]), signed(bounds[1])
    cursor = np.empty(n, INDEX)
    for j in range(low, n):
        position = signed(indptr[j])
        while low and position < indptr[j + 1] and indices[position] < low:
            position += 1
        cursor[j] = position
    unmatched_count, total, max_difference, max_conjugate_difference = 0, 0.0, 0.0, 0.0
    for i in range(low, n):
        for k in range(cursor[i], indptr[i + 1]):
            j = indices[k]
            if i >= high and j >= high:
                break
            transposed = data[k] if j == i else data.dtype.type(0)
            if j > i:
                position, end = signed(cursor[j]), signed(indptr[j + 1])
                while position < end and indices[position] < i:
                    difference = fast_abs(data[position]) / row_norms[j]
                    unmatched_count, total = unmatched_count + 1, total + difference
                    max_difference = fast_max(max_difference, difference)
                    max_conjugate_difference = fast_max(max_conjugate_difference, difference)
                    position += 1
                if position < end and indices[position] == i:
                    transposed = data[position]
                    position += 1
                cursor[j] = position
            # Most assembled matrices differ from their transposes by rounding in many entries.
            tolerance = ROUNDING_TOLERANCE * fast_min(row_norms[i], row_norms[j])
            if not abs(data[k].real - transposed.real) <= tolerance or not is_real_pair(
                data[k], transposed
            ):
                difference = compute_relative_difference(
                    data[k], transposed, row_norms[i], row_norms[j]
                )
                unmatched_count = unmatched_count + (transposed == 0)
                total = total + difference
                max_difference = fast_max(max_difference, difference)
                if transposed.imag != 0:
                    difference = compute_relative_difference(
                        data[k], transposed.conjugate(), row_norms[i], row_norms[j]
                    )
                max_conjugate_difference = fast_max(max_conjugate_difference, difference)
    chunk_results[chunk_index, 0], chunk_results[chunk_index, 1] = unmatched_count, total
    chunk_results[chunk_index, 2] = max_difference
    chunk_results[chunk_index, 3] = max_conjugate_difference
