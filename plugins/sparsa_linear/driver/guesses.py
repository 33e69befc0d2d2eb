"""Turn a guess into the start of a solve, and measure how far the system has moved from it."""

from typing import Any

import numpy as np

from sparsa import kernel
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.kernels.vectors import fast_abs
from sparsa_linear.operators import validation
from sparsa_linear.operators.columns import prepare_matrix
from sparsa_linear.verification.state import ColumnState, Start

SAMPLED_ROW_COUNT = 64
SLOW_ROW_FRACTION = 0.15
"""A field of at least this fraction of the rows has its change resolved, however slow it is."""


def prepare_guess(x0: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Validate `x0` against the `shape` of b, and return it as a matrix."""
    x0 = validation.as_numeric_array(x0, "x0")
    if x0.shape != shape and {x0.shape, shape} != {shape[:1], (shape[0], 1)}:
        raise ValueError(f"x0 has shape {x0.shape} but b has shape {shape}.")
    # A real system has a real solution, so only the real part of a guess can help.
    return prepare_matrix(x0 if dtype == validation.COMPLEX else x0.real, dtype, "x0")


def build_start(state: ColumnState, x0: FloatArray, keeps_null_part: bool) -> Start | None:
    """Return the start from `x0`. Of one worse than zero, at most the null part is kept."""
    iterate = state.measure(x0)
    if iterate.relative_residual < 1 and iterate.scaled_residual < 1:
        row_change = estimate_row_change(iterate.r, iterate.magnitudes)
        return Start(iterate, iterate.scaled_residual, row_change)
    if keeps_null_part and (null_space := state.corrector.null_space) is not None:
        return Start(state.measure(null_space.get_constant_part(x0)), 1.0)
    return None


def merge_starts(given: Start | None, other: Start | None) -> Start | None:
    """Return the better guess, with the smaller changes. `given` is from the caller's x0."""
    if given is None or given.iterate is None or other is None or other.iterate is None:
        return given or other
    is_better = other.iterate.scaled_residual < given.iterate.scaled_residual
    changes = min(given.change, other.change), min(given.row_change, other.row_change)
    return Start(other.iterate if is_better else given.iterate, *changes)


@kernel
def estimate_row_change(r: FloatArray, magnitudes: FloatArray) -> float:
    """Return the relative residual below which `SLOW_ROW_FRACTION` of the rows lie."""
    ratios = np.empty(SAMPLED_ROW_COUNT)
    for sample in range(SAMPLED_ROW_COUNT):
        row = select_row(sample, len(r))
        ratio, index = fast_abs(r[row]) / magnitudes[row] if magnitudes[row] else 1.0, sample
        while index and ratios[index - 1] > ratio:
            ratios[index], index = ratios[index - 1], index - 1
        ratios[index] = ratio
    return ratios[int(SLOW_ROW_FRACTION * SAMPLED_ROW_COUNT)]


@kernel
def select_row(sample: int, row_count: int) -> int:
    """Multiples of the golden ratio are spread evenly, and share no period with a field."""
    if row_count == SAMPLED_ROW_COUNT:
        return sample
    return int(0.6180339887 * (sample + 1) % 1 * row_count)
