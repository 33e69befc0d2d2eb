"""What each call requires of an iterate: the acceptance test, and the stagnation test."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from sparsa_linear.core.protocols import (
    UNIT_ROUNDOFF,
)
from sparsa_linear.verification.iterates import STABLE_BACKWARD_ERROR, Iterate

SCALED_RESIDUAL_FACTOR = 4
ROW_TOLERANCE_FACTOR = 10
"""Multiples of rtol that an evenly scaled system meets as soon as its residual norm does."""
MAX_CHANGE_ERROR = 0.01
"""In a sequence, the error that is allowed as a fraction of the change from the last solution."""
MIN_SEQUENCE_ROW_TOLERANCE = 1e-13
SINGLE_PRECISION_ROUNDING = 2.0**-22
DIRECT_RTOL = 1e-13
"""The first target of an iteration, and what the policy is told, where x must be fully accurate."""


class ErrorTest(Enum):
    """How the error of an iterate is estimated."""

    NONE = auto()
    BOUND = auto()
    """From the residual and a measured norm of the inverse."""
    REFINEMENT = auto()
    """From the convergence of refinement on extended-precision residuals."""


@dataclass(frozen=True)
class Criterion:
    """Tolerances on the fields of an `Iterate`. An infinite one tests nothing."""

    rtol: float
    """The relative residual that an iteration first aims for."""
    residual: float = math.inf
    scaled_residual: float = math.inf
    """It is waived once x is backward stable."""
    row: float = math.inf
    """On the componentwise backward error."""
    tests_zero_rows: bool = False
    """Whether `row` applies to rows with bᵢ = 0 too."""
    error: float = math.inf
    error_test: ErrorTest = ErrorTest.NONE
    projects_null_space: bool = False
    """Whether constant null vectors are projected out, and a b along one is refused."""

    @cached_property
    def digits(self) -> float:
        """The decimal digits that `rtol` asks for, as the policy sees them."""
        return -math.log10(max(self.rtol, 1e-16))

    @cached_property
    def max_inconsistency(self) -> float:
        """The fraction of b that may lie outside the range of a singular A."""
        return max(self.rtol, SINGLE_PRECISION_ROUNDING)


@lru_cache
def build_error_bound_criterion(rtol: float) -> Criterion:
    """Return the criterion of `solve` and `Solver`."""
    return Criterion(
        rtol,
        residual=rtol,
        scaled_residual=SCALED_RESIDUAL_FACTOR * rtol,
        row=max(ROW_TOLERANCE_FACTOR * rtol, STABLE_BACKWARD_ERROR * UNIT_ROUNDOFF),
        error=math.sqrt(rtol),
        error_test=ErrorTest.BOUND,
        projects_null_space=True,
    )


def tighten_row_tolerance(criterion: Criterion, row_change: float) -> Criterion:
    """Return a criterion that resolves a slow field beside a fast one. See `Start.row_change`."""
    tolerance = max(MAX_CHANGE_ERROR * row_change, MIN_SEQUENCE_ROW_TOLERANCE)
    return replace(criterion, row=tolerance) if tolerance < criterion.row < math.inf else criterion


def build_residual_criterion(rtol: float) -> Criterion:
    """Return a criterion on the relative residual only, as Kuefler and Chen use."""
    return Criterion(rtol, residual=rtol)


FULL_ACCURACY = Criterion(
    DIRECT_RTOL,
    row=UNIT_ROUNDOFF,
    tests_zero_rows=True,
    error=2 * UNIT_ROUNDOFF,
    error_test=ErrorTest.REFINEMENT,
    projects_null_space=True,
)
"""The criterion of `spsolve` and `factorized`."""

BACKWARD_STABILITY = Criterion(
    DIRECT_RTOL, row=STABLE_BACKWARD_ERROR * UNIT_ROUNDOFF, tests_zero_rows=True
)
"""The criterion of `inverse`. It holds for a numerically singular A too."""


class Excess(NamedTuple):
    """The factors by which an iterate exceeds its tolerances."""

    normwise: float
    componentwise: float


def compute_excess(
    criterion: Criterion, iterate: Iterate, error: float, change: float, roundoff: float
) -> Excess:
    """The acceptance test: return the factors by which `iterate` exceeds its tolerances.

    `solve_column` accepts it if `normwise` is at most 1 and `apply_componentwise_test` passes.
    `componentwise` sizes the next correction.

    `error` is its estimated relative error. `change` is the scaled residual of the previous
    solution of a sequence, or else 1. In a time loop that change is the signal, so the tolerances
    tighten with it, down to the rounding level that `roundoff` sets.
    """
    required_excess = max(iterate.relative_residual / criterion.residual, error / criterion.error)
    desired_excess = iterate.scaled_residual / criterion.scaled_residual
    if change < 1:
        change = max(change, roundoff)
        residual_excess = iterate.scaled_residual / (criterion.error * change)
        desired_excess = max(desired_excess, residual_excess, error / (MAX_CHANGE_ERROR * change))
    attainable_excess = iterate.backward_error / (STABLE_BACKWARD_ERROR * roundoff)
    normwise = max(required_excess, min(desired_excess, attainable_excess))
    return Excess(normwise, iterate.componentwise_error / criterion.row)


def has_stagnated(
    previous: Iterate,
    current: Iterate,
    corrections: tuple[float, float],
    criterion: Criterion,
    roundoff: float,
) -> bool:
    """Return whether the last round halved no quantity that was above its rounding level.

    This is the stagnation test. `corrections` are the relative norms of the last two corrections.
    """
    if criterion.error / 10 < corrections[0] > 2 * corrections[1]:
        return False
    # An x that grows along a null vector lowers its backward error without getting better.
    is_growing = current.x_norm > 1.2 * previous.x_norm
    is_unstable = previous.backward_error > STABLE_BACKWARD_ERROR * roundoff
    return not (
        current.r_norm < previous.r_norm / 2
        or current.unresolved_level < previous.unresolved_level / 2
        or (is_unstable and not is_growing and current.backward_error < previous.backward_error / 2)
    )
