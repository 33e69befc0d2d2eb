"""Group the unknowns into aggregates, and build the prolongators from them.

If the unknowns are components of a vector, `component_indices` gives the component of each, and
only unknowns of the same component are aggregated or interpolated together. Otherwise it is empty.
"""

import numpy as np

from sparsa import kernel
from sparsa.threads import in_parts, parts_for, span
from sparsa_linear.actions.multigrid.gapped_csr import GappedCsr
from sparsa_linear.kernels.csr import INDEX, MIN_NONZEROS_PER_THREAD, IndexArray, unsigned
from sparsa_linear.kernels.vectors import fast_abs, fast_max

WEAK, STRONG, OTHER_COMPONENT = 0, 1, 2


@in_parts
def compute_strength_chunk(
    chunk_index: int,
    chunk_count: int,
    A: GappedCsr,
    component_indices: IndexArray,
    threshold: float,
    connections: IndexArray,
) -> None:
    """Classify the entries of this chunk's rows in `connections`."""
    starts, ends, columns, values = A
    for i in range(*span(chunk_index, chunk_count, len(starts))):
        max_positive, max_negative, sign = 0.0, 0.0, 1.0
        for k in range(starts[i], ends[i]):
            if columns[k] == i:
                sign = -1.0 if values[k].real < 0 else 1.0
            elif (
                not len(component_indices) or component_indices[columns[k]] == component_indices[i]
            ):
                max_positive = fast_max(max_positive, values[k].real)
                max_negative = fast_max(max_negative, -values[k].real)
        cutoff = threshold * (max_negative if sign > 0 else max_positive)
        for k in range(starts[i], ends[i]):
            is_same_component = (
                not len(component_indices) or component_indices[columns[k]] == component_indices[i]
            )
            connections[k] = (
                (STRONG if -sign * values[k].real > cutoff else WEAK)
                if is_same_component
                else OTHER_COMPONENT
            )


@kernel
def compute_strength(
    A: GappedCsr, component_indices: IndexArray, threshold: float, connections: IndexArray
) -> None:
    """Classify each entry of `A` in `connections` as WEAK, STRONG or OTHER_COMPONENT.

    A strong entry has the opposite sign to the diagonal, and exceeds `threshold` times the largest
    such entry of its row.
    """
    compute_strength_chunk(
        parts_for(len(A.columns), MIN_NONZEROS_PER_THREAD),
        A,
        component_indices,
        threshold,
        connections,
    )


@kernel
def build_aggregates(A: GappedCsr, connections: IndexArray) -> tuple[IndexArray, int]:
    """Return each unknown's aggregate index, and the number of aggregates.

    An unknown with no strong connection gets the index n, which means no aggregate.
    """
    starts, ends, columns, _ = A
    n = len(starts)
    aggregates, aggregate_count = np.empty(n, INDEX), 0
    for i in range(n):
        aggregates[i] = n
    for i in range(n):
        if aggregates[i] != n:
            continue
        is_root = False
        for k in range(starts[i], ends[i]):
            if connections[k] == STRONG:
                is_root = aggregates[columns[k]] == n
                if not is_root:
                    break
        if is_root:
            aggregates[i] = aggregate_count
            for k in range(starts[i], ends[i]):
                if connections[k] == STRONG:
                    aggregates[columns[k]] = aggregate_count
            aggregate_count += 1
    final_aggregates = np.empty(n, INDEX)
    assign_remaining_unknowns(
        parts_for(len(columns), MIN_NONZEROS_PER_THREAD),
        A,
        connections,
        aggregates,
        final_aggregates,
    )
    return final_aggregates, aggregate_count


@in_parts
def assign_remaining_unknowns(
    chunk_index: int,
    chunk_count: int,
    A: GappedCsr,
    connections: IndexArray,
    aggregates: IndexArray,
    final_aggregates: IndexArray,
) -> None:
    """Assign each unaggregated unknown to the aggregate of its strongest aggregated neighbour."""
    starts, ends, columns, values = A
    n = len(starts)
    for i in range(*span(chunk_index, chunk_count, n)):
        final_aggregates[i], max_magnitude = aggregates[i], 0.0
        if aggregates[i] == n:
            for k in range(starts[i], ends[i]):
                if (
                    connections[k] == STRONG
                    and aggregates[columns[k]] != n
                    and fast_abs(values[k]) > max_magnitude
                ):
                    final_aggregates[i], max_magnitude = aggregates[columns[k]], fast_abs(values[k])


@kernel
def build_tentative_prolongator(aggregates: IndexArray, P: GappedCsr) -> None:
    """Fill `P` with the tentative prolongator T, which is constant on each of `aggregates`."""
    for i in range(len(aggregates)):
        P.starts[i], P.ends[i] = i, i + 1 if aggregates[i] != len(aggregates) else i
        P.columns[i], P.values[i] = aggregates[i], 1


@in_parts
def smooth_prolongator_chunk(
    chunk_index: int,
    chunk_count: int,
    A: GappedCsr,
    connections: IndexArray,
    aggregates: IndexArray,
    aggregate_count: int,
    P: GappedCsr,
) -> None:
    """Fill this chunk's rows of the smoothed prolongator `P`."""
    starts, ends, columns, values = A
    n, (low, high) = len(aggregates), span(chunk_index, chunk_count, len(aggregates))
    # No row of P is longer than that of A, so a chunk can start at the offset of its rows in A.
    positions = np.zeros(aggregate_count, INDEX)
    next_position = unsigned(starts[low] if low < high else 0)
    for i in range(low, high):
        lumped_diagonal, strong_norm = values.dtype.type(0), 0.0
        for k in range(starts[i], ends[i]):
            lumped_diagonal += values[k] if connections[k] == WEAK else 0
            strong_norm += fast_abs(values[k]) if connections[k] == STRONG else 0
        # ω is 4/3 divided by the row's Gershgorin bound.
        magnitude = fast_abs(lumped_diagonal)
        weight = (
            4 / 3 / (magnitude * (magnitude + strong_norm)) * lumped_diagonal.conjugate()
            if magnitude
            else lumped_diagonal
        )
        P.starts[i] = row_start = next_position
        for k in range(starts[i], ends[i]):
            aggregate_index = aggregates[columns[k]]
            if aggregate_index != n and (connections[k] == STRONG or columns[k] == i):
                value = -weight * values[k] if columns[k] != i else 1 - weight * lumped_diagonal
                if positions[aggregate_index] <= row_start:
                    P.columns[next_position], P.values[next_position] = aggregate_index, value
                    next_position += unsigned(1)
                    positions[aggregate_index] = next_position
                else:
                    P.values[positions[aggregate_index] - unsigned(1)] += value
        P.ends[i] = next_position


@kernel
def smooth_prolongator(
    A: GappedCsr,
    connections: IndexArray,
    aggregates: IndexArray,
    aggregate_count: int,
    P: GappedCsr,
) -> None:
    """Fill `P` with (I − ωD⁻¹F)T, where F is `A` with weak entries lumped into its diagonal D.

    `P` must have the capacity of `A`.
    """
    smooth_prolongator_chunk(
        parts_for(len(A.columns), MIN_NONZEROS_PER_THREAD),
        A,
        connections,
        aggregates,
        aggregate_count,
        P,
    )
