"""Explain why a system has no solution."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa_linear.core.protocols import RightHandSide
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.kernels.vectors import norm
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.operators.null_space import find_weak_grounds
from sparsa_linear.operators.validation import scale_by_power_of_two

MAX_ZERO_COLUMN_SUM = 1e-14
MAX_NOISE_FRACTION = 1e-12

Diagnosis = Callable[[RightHandSide], str | None]
"""Returns why the system has no solution for a column of b, or None if it finds no cause."""


def detect_inconsistency(A: Any, max_inconsistency: float, column: RightHandSide) -> str | None:
    """Return the cause if `column` loads an empty row, or a component of A's null space."""
    null_space, row_norms = A.null_space, A.row_norms
    empty_row_rhs = np.where(row_norms == 0, np.abs(column.b), 0)
    if empty_row_rhs[row := empty_row_rhs.argmax()]:
        value = scale_by_power_of_two(column.b, column.exponent)[row]
        return f"no solution: row {row} of A is empty but b[{row}] = {value:g}"
    outside, weights = null_space.get_incompatible_part(column.b), np.maximum(row_norms, 1e-300)
    # Without the row-scaled norm, a penalty row would hide the others.
    scaled_outside = outside / weights
    fraction = max(norm(outside) / column.norm, norm(scaled_outside) / norm(column.b / weights))
    indicators = null_space.indicators
    # A component in small units counts too, unless its load is the rounding noise of the others.
    imbalances, loads = indicators @ np.abs(outside), indicators @ np.abs(column.b)
    is_unbalanced = imbalances > max_inconsistency * loads
    scaled_imbalances = indicators @ np.abs(scaled_outside)
    if fraction <= max_inconsistency:
        scaled_imbalances *= is_unbalanced
        if fraction <= MAX_NOISE_FRACTION or not is_unbalanced.any():
            return None
    component = scaled_imbalances.argmax()
    members = indicators.indices[indicators.indptr[component] : indicators.indptr[component + 1]]
    return describe_unbalanced_part(A, column, members, members)


def build_load_diagnosis(A: Matrix, max_inconsistency: float) -> Diagnosis:
    """Find the connected parts whose equations add up to 0 = Σb. This takes several passes.

    Where the unknowns are the components of a vector, each component is added up on its own.
    """
    from scipy.sparse.csgraph import connected_components

    B, block_size = A.to_scipy(), A.summary.block
    magnitudes = abs(B)
    part_count, parts = connected_components(magnitudes, directed=False)
    part_sizes = np.bincount(parts)
    components = np.arange(A.n) // A.summary.component_stride % block_size
    selections = [components == index for index in range(block_size)]

    def find_floating_parts(rows: FloatArray) -> FloatArray:
        sums, norms = (1.0 * rows) @ B, (1.0 * rows) @ magnitudes
        has_support = np.bincount(parts, abs(sums) > MAX_ZERO_COLUMN_SUM * norms) > 0
        return ~(has_support | find_weak_grounds(parts, sums * rows, norms))

    is_floating = list(map(find_floating_parts, selections))

    def diagnose(column: RightHandSide) -> str | None:
        for rows, floating_parts in zip(selections, is_floating, strict=True):
            loads = np.zeros(part_count, A.dtype)
            np.add.at(loads, parts[rows], column.b[rows])
            imbalances = floating_parts * np.abs(loads) / np.sqrt(part_sizes / block_size)
            if imbalances[worst := imbalances.argmax()] > max_inconsistency * column.norm:
                members = np.flatnonzero(parts == worst)
                return describe_unbalanced_part(A, column, members, members[rows[members]])
        return None

    return diagnose


def describe_unbalanced_part(
    A: Matrix, column: RightHandSide, members: FloatArray, rows: FloatArray
) -> str:
    """Name the part of the unknowns `members`, whose equations `rows` add up to 0 = Σb."""
    total = scale_by_power_of_two(column.b, column.exponent)[rows].sum()
    part = f"the component of {len(members):,} unknowns that includes {members.min()}"
    part = "A" if len(members) == A.n else part
    return f"no solution: {part} is singular, and b sums to {total:.3g} on it, not to 0"
