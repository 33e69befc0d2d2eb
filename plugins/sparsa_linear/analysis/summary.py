"""Combine the statistics of a matrix into its features and its `MatrixProperty` bits."""

from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import parts_for
from sparsa_linear.analysis import values as v
from sparsa_linear.analysis.shape import (
    MAX_SEARCH_VERTICES,
    MAX_SEPARATOR_SEARCH_VERTICES,
    compute_upper_envelope_work,
    extrapolate_level_sets,
    measure_band,
    measure_level_sets,
    sample_entry_positions,
)
from sparsa_linear.analysis.symmetry import compare_with_transpose
from sparsa_linear.core.feature_names import MATRIX_FEATURES
from sparsa_linear.core.properties import MatrixProperty
from sparsa_linear.kernels.csr import MIN_NONZEROS_PER_THREAD, Csr, FloatArray, IndexArray
from sparsa_linear.kernels.vectors import fast_max, fast_min, reduce_sums_and_maxima

# A kernel cannot read a global dict, but it compiles the fields of a named tuple as constants.
FeatureIndices = namedtuple("FeatureIndices", MATRIX_FEATURES)  # type: ignore[misc]
PropertyBits = namedtuple("PropertyBits", MatrixProperty)  # type: ignore[misc]
FEATURE: Any = FeatureIndices._make(range(len(MATRIX_FEATURES)))
"""The index of each feature in `MatrixSummary.features`, by name."""
BIT: Any = PropertyBits._make(member.bit for member in MatrixProperty)
"""The bit of each property in `MatrixSummary.facts`, by name."""

MIN_CONTRAST_RATIO = 1e-4
"""In a low-contrast matrix, relative entries and dominance excesses are above this ratio."""
MIN_DOMINANCE_MARGIN = 1e-3
"""Above this relative margin, diagonal dominance gives a useful bound on the error."""
MAX_ASYMMETRY = 1e-11
"""Entries (i, j) and (j, i) count as equal within this fraction of their row norms.

That covers a file with twelve digits. Refinement on the caller's matrix removes the difference.
"""
HUB_DEGREE_RATIO = 8
"""A row this many times the mean length is ordered last, so it makes no separator larger."""
SMALL_ORDER_LIMIT = 2000
MAX_NARROW_ENVELOPE_WORK = 2.7
"""The base-10 logarithm of the operations per entry above which an envelope is wide."""


class MatrixSummary(NamedTuple):
    features: FloatArray
    row_norms: FloatArray
    facts: int
    """The union of `MatrixProperty.bit` over the properties that hold."""
    lower_bandwidth: int
    upper_bandwidth: int
    row_margin: float
    """min (|aᵢᵢ| − Σ|aᵢⱼ|) / ‖row i‖₁. It is positive for strict dominance."""
    column_margin: float
    """min (|aⱼⱼ| − Σ|aᵢⱼ|) over the columns."""
    block: int
    """The number of unknowns per node if they are components of a vector, and otherwise 1."""
    component_stride: int
    """The length of each run of unknowns that belong to one component."""
    min_row_sum: float
    """min |Σaᵢⱼ| / ‖row i‖₁ over the rows."""


def summarise_matrix(A: Csr) -> MatrixSummary:
    """Return the summary of `A`, which has at least one row, sorted rows and no stored zeros."""
    features, row_norms = np.empty(len(FEATURE)), np.empty(len(A.indptr) - 1)
    return MatrixSummary(features, row_norms, *compute_features(*A, features, row_norms))


def permute_summary(summary: MatrixSummary, B: Csr, order: IndexArray) -> MatrixSummary:
    """Return the summary of `B` = A[order][:, order], given the `summary` of A."""
    features, original_norms, facts, _, _, row_margin, column_margin, _, _, min_row_sum = summary
    features, row_norms = features.copy(), np.empty(len(original_norms))
    facts_and_bandwidths = permute_features(
        B.indptr, B.indices, facts, features, order, original_norms, row_norms
    )
    return MatrixSummary(
        features, row_norms, *facts_and_bandwidths, row_margin, column_margin, 1, 1, min_row_sum
    )


@kernel
def permute_features(
    indptr: IndexArray,
    indices: IndexArray,
    facts: int,
    features: FloatArray,
    order: IndexArray,
    original_norms: FloatArray,
    row_norms: FloatArray,
) -> tuple[int, int, int]:
    """Update `features` and fill `row_norms` for `order`. Return the facts and bandwidths."""
    for i in range(len(original_norms)):
        row_norms[i] = original_norms[order[i]]
    return update_order_features(indptr, indices, facts & ~BIT.wide, features)


@subkernel
def compute_clamped_log(value: float) -> float:
    """Return the base-10 logarithm of `value`, clamped to [−16, 16]."""
    return np.log10(fast_min(fast_max(value, 1e-16), 1e16))


@kernel
def update_order_features(
    indptr: IndexArray, indices: IndexArray, facts: int, features: FloatArray
) -> tuple[int, int, int]:
    """Fill the `features` that depend on the ordering. Return the facts and the bandwidths."""
    n, nnz = len(indptr) - 1, fast_max(float(len(indices)), 1.0)
    lower_bandwidth, upper_bandwidth, envelope, work = measure_band(indptr, indices)
    if not facts & BIT.symmetric_pattern:  # A factorisation's envelope covers both triangles.
        work = fast_max(work, compute_upper_envelope_work(indptr, indices))
    band_work = (lower_bandwidth + 1.0) * (lower_bandwidth + upper_bandwidth + 1) * n / nnz
    for index, value in (
        (FEATURE.lower_bandwidth, lower_bandwidth + 1.0),
        (FEATURE.upper_bandwidth, upper_bandwidth + 1.0),
        (FEATURE.band_work, band_work),
        (FEATURE.envelope, (envelope + n) / nnz),
        (FEATURE.envelope_work, (work + n) / nnz),
    ):
        features[index] = compute_clamped_log(value)
    lower_fraction, adjacent_fraction = sample_entry_positions(indptr, indices)
    features[FEATURE.lower_share] = lower_fraction
    features[FEATURE.adjacent_share] = adjacent_fraction
    facts &= ~BIT.triangular
    if lower_bandwidth == 0 or upper_bandwidth == 0:
        facts |= BIT.triangular
    return facts, lower_bandwidth, upper_bandwidth


@kernel
def compute_features(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    features: FloatArray,
    row_norms: FloatArray,
) -> tuple[int, int, int, float, float, int, int, float]:
    """Fill `features` and `row_norms`, and return the other fields of a `MatrixSummary`."""
    A = Csr(indptr, indices, data)
    n, nnz = len(row_norms), fast_max(float(len(A.data)), 1.0)
    chunk_count = parts_for(len(A.data), MIN_NONZEROS_PER_THREAD)
    chunk_results = np.empty((chunk_count, v.STATISTIC_COUNT), np.float64)
    v.compute_row_statistics(chunk_count, A, row_norms, chunk_results)
    rows = reduce_sums_and_maxima(chunk_results, v.MAX_LENGTH)
    for k in range(v.MIN_LENGTH, v.STATISTIC_COUNT):
        rows[k] = -rows[k]
    zero_count, negative_count = rows[v.ZERO_DIAGONAL_COUNT], rows[v.NEGATIVE_DIAGONAL_COUNT]
    row_margin, min_norm, max_norm = rows[v.MIN_EXCESS], rows[v.MIN_NORM], rows[v.MAX_NORM]

    unmatched_count, asymmetry, max_difference, max_conjugate_difference = compare_with_transpose(
        A, row_norms, chunk_count
    )
    equals_transpose = max_difference < MAX_ASYMMETRY
    is_hermitian = max_conjugate_difference < MAX_ASYMMETRY
    is_symmetric = equals_transpose or is_hermitian
    columns = rows[v.MAX_LENGTH], min_norm, max_norm, row_margin * min_norm
    if not is_symmetric:
        columns = v.compute_column_statistics(A, chunk_count)
    max_column_length, min_column_norm, max_column_norm, column_margin = columns
    levels = measure_level_sets(indptr, indices, MAX_SEARCH_VERTICES, np.inf)
    level_count, max_level_width, visited_fraction = levels
    max_degree = HUB_DEGREE_RATIO * nnz / n
    if n > 3 * MAX_SEARCH_VERTICES or rows[v.MAX_LENGTH] > max_degree:
        levels = measure_level_sets(indptr, indices, MAX_SEPARATOR_SEARCH_VERTICES, max_degree)
    separator_size, diameter = extrapolate_level_sets(n, max_level_width, levels[0], levels[1])
    block_size, component_stride = v.detect_vector_layout(A)

    off_diagonal_count = len(A.data) - (n - zero_count)
    diagonal_spread = rows[v.MAX_DIAGONAL] / rows[v.MIN_DIAGONAL]
    is_one_signed = zero_count == 0 and (negative_count == 0 or negative_count == n)
    is_complex = A.data.itemsize > 8
    # Low-contrast diffusion with enough Dirichlet boundary has no isolated small singular value.
    # If A is dominant by both rows and columns, its symmetric part is such a matrix.
    is_column_dominant = (
        is_one_signed and not is_complex and column_margin > -v.ASSEMBLY_TOLERANCE * min_column_norm
    )
    is_low_contrast_dominant = (
        (is_hermitian or is_column_dominant)
        and rows[v.DOMINANT_ROW_COUNT] == n
        and fast_min(rows[v.MIN_RELATIVE_ENTRY], rows[v.MIN_POSITIVE_EXCESS]) > MIN_CONTRAST_RATIO
        and (rows[v.EXCESS_SUM] > MIN_CONTRAST_RATIO * n or row_margin > MIN_CONTRAST_RATIO)
        and diagonal_spread * MIN_CONTRAST_RATIO < 1
    )
    has_error_bound = (
        is_low_contrast_dominant
        or row_margin > MIN_DOMINANCE_MARGIN
        or column_margin > MIN_DOMINANCE_MARGIN * rows[v.MAX_DIAGONAL]
    )
    is_diagonal_usable = zero_count <= 0.3 * n or unmatched_count <= 0.3 * off_diagonal_count
    is_singular = rows[v.MIN_LENGTH] == 0 or rows[v.MAX_ROW_SUM] < 1e-15
    facts = BIT.maybe_indefinite
    for bit, is_set in (
        (BIT.nonzero_diagonal, zero_count == 0),
        (BIT.diagonal, off_diagonal_count == 0),
        (BIT.symmetric_pattern, unmatched_count == 0),
        (BIT.equals_transpose, equals_transpose),
        (BIT.hermitian, is_hermitian),
        (BIT.symmetric, is_symmetric),
        (BIT.one_signed_diagonal, is_one_signed),
        (BIT.tame, is_low_contrast_dominant),
        (BIT.singular, is_singular),
        (BIT.usable_diagonal, is_diagonal_usable),
        (BIT.serial, chunk_count < 2),
        (BIT.small, n < SMALL_ORDER_LIMIT),
        (BIT.hollow, not is_diagonal_usable),
    ):
        if is_set:
            facts |= bit

    mean_length = nnz / n
    for index, value in (
        (FEATURE.unknowns, float(n)),
        (FEATURE.row_entries, mean_length),
        (FEATURE.longest_row, rows[v.MAX_LENGTH] / mean_length),
        (FEATURE.shortest_row, rows[v.MIN_LENGTH] + 1),
        (FEATURE.longest_column, max_column_length / mean_length),
        (FEATURE.row_variation, rows[v.SQUARED_LENGTH_SUM] / (nnz * mean_length)),
        (FEATURE.sweep_levels, level_count + 1.0),
        (FEATURE.sweep_front, float(max_level_width)),
        (FEATURE.separator, separator_size),
        (FEATURE.diameter, diameter),
        (FEATURE.diagonal_spread, fast_max(diagonal_spread, 1.0)),
        (FEATURE.row_norm_spread, fast_max(max_norm / min_norm, 1.0)),
        (FEATURE.column_norm_spread, fast_max(max_column_norm / min_column_norm, 1.0)),
        (FEATURE.norm_ratio, (max_column_norm + 1e-300) / (max_norm + 1e-300)),
        (FEATURE.row_sums, rows[v.ROW_SUM_TOTAL] / n + 1e-6),
        (FEATURE.weakest_link, rows[v.MIN_RELATIVE_ENTRY]),
        (FEATURE.weakest_diagonal, rows[v.MIN_RELATIVE_DIAGONAL]),
        (FEATURE.block, float(block_size)),
        (FEATURE.asymmetry, asymmetry / n + 1e-6),
    ):
        features[index] = compute_clamped_log(value)
    minority_sign_count = fast_min(negative_count, n - zero_count - negative_count)
    for index, value in (
        (FEATURE.pattern_symmetry, fast_max(1 - unmatched_count / (off_diagonal_count + 1), 0.0)),
        (FEATURE.single_rows, rows[v.SHORT_ROW_COUNT] / n),
        (FEATURE.zero_diagonal, zero_count / n),
        (FEATURE.mixed_signs, minority_sign_count / n),
        (FEATURE.dominant_rows, rows[v.DOMINANT_ROW_COUNT] / n),
        (FEATURE.diagonal_weight, rows[v.DIAGONAL_WEIGHT] / n),
        (FEATURE.opposing_weight, rows[v.OPPOSING_WEIGHT] / n),
        (FEATURE.strongest_link, rows[v.LARGEST_ENTRY_WEIGHT] / n),
        (FEATURE.sweep_reach, visited_fraction),
        (FEATURE.symmetric, 1.0 if is_symmetric else 0.0),
        (FEATURE.complex, 1.0 if is_complex else 0.0),
        (FEATURE.self_evident, 1.0 if has_error_bound else 0.0),
    ):
        features[index] = value
    facts, lower_bandwidth, upper_bandwidth = update_order_features(
        indptr, indices, facts, features
    )
    if features[FEATURE.envelope_work] > MAX_NARROW_ENVELOPE_WORK:
        facts |= BIT.wide
    return (
        facts,
        lower_bandwidth,
        upper_bandwidth,
        row_margin,
        column_margin,
        block_size,
        component_stride,
        rows[v.MIN_ROW_SUM],
    )
