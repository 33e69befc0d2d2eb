"""Grade an iterate that stagnated, and decide whether another route should be tried."""

import math
from enum import IntEnum
from typing import NamedTuple

from sparsa import Failure, Remedy
from sparsa_linear.core.protocols import (
    Vector,
    VectorSpace,
)
from sparsa_linear.verification.correctors import Corrector
from sparsa_linear.verification.criteria import ErrorTest
from sparsa_linear.verification.iterates import (
    Iterate,
    is_backward_stable,
    measure_null_residual,
    multiply_extended,
)
from sparsa_linear.verification.state import ColumnState

MAX_DETERMINED_ERROR = 0.1
"""A backward stable x with a larger error shows that A is singular to working precision."""
MAX_MODERATE_GROWTH = 100
"""A bound on `Iterate.growth`, below which the null-space part of x is harmless."""
MAX_LOAD_GROWTH = 1e7
"""The growth that a smooth load can explain, on a mesh of practical size."""
MIN_CLEAR_INCONSISTENCY = 1e-3
"""With less of b than this along a computed null vector, the vector's own error may explain it."""
MAX_EXACT_NULL_RESIDUAL = 10
"""A bound on `measure_null_residual`, beyond which better pivots might solve the system."""
ROUNDING_LEVEL = 1e-14
"""Refinement that stagnates below this would gain nothing from other factors."""
MAX_SINGULAR_RESIDUAL, MAX_ILL_CONDITIONED_RESIDUAL = 100, 1e6
"""Bounds on `measure_null_residual`: A is numerically singular, or needs factors."""


class Grade(IntEnum):
    """Higher is better."""

    FAILED = 0
    FLOOR = 1
    NOT_UNIQUE = 2
    ILL_CONDITIONED = 3
    SOLVED = 4


FAILED, FLOOR, NOT_UNIQUE, ILL_CONDITIONED, SOLVED = Grade


class FactorsNeeded(Failure):
    """An iteration converged, and its result shows that no iteration can meet the criterion."""


class Outcome(NamedTuple):
    grade: Grade
    iterate: Iterate
    error: float
    """The estimated relative error. It is infinite where x is not unique."""
    failure: Failure | None = None
    """Why another route should be tried. The iterate stands unless that one does better."""


def build_outcome(grade: Grade, iterate: Iterate, error: float, corrector: Corrector) -> Outcome:
    """Return the outcome, with no claim on the error if A is known to be singular."""
    if corrector.null_space is None and not corrector.M.singular:
        return Outcome(grade, iterate, error)
    return Outcome(min(grade, NOT_UNIQUE), iterate, math.inf)


def classify_stagnation(
    state: ColumnState, iterate: Iterate, error: float, cause: str = ""
) -> Outcome:
    """Grade `iterate`, whose estimated error is `error`. `cause` is why an iteration failed."""
    corrector, null_space = state.corrector, state.corrector.null_space
    has_unknown_range = corrector.M.singular or (null_space and not null_space.knows_range)
    if error < MAX_DETERMINED_ERROR and not has_unknown_range:
        outcome = classify_determined(state, iterate, error)
    else:
        outcome = classify_undetermined(state, iterate, error)
    if outcome is not None:
        return outcome
    # Where complete factors give no answer, A needs better pivots, and no other ordinary route.
    level = max(iterate.relative_residual, iterate.scaled_residual)
    remedy = Remedy.LAST_RESORT if corrector.M.exact else Remedy.RETRY
    failure = Failure(cause or f"the residual stalled at {level:.1e}", remedy)
    return Outcome(FAILED, iterate, math.inf, failure)


def classify_determined(state: ColumnState, iterate: Iterate, error: float) -> Outcome | None:
    """Grade an iterate whose error is known to be small. Return None if the route has stalled."""
    A, criterion, corrector = state.A, state.criterion, state.corrector
    meets_residual = iterate.relative_residual <= criterion.residual
    meets_error = error <= criterion.error
    if meets_residual and meets_error and not iterate.componentwise_error:
        return build_outcome(SOLVED, iterate, error, corrector)
    has_floor = criterion.error_test is ErrorTest.BOUND
    if not is_backward_stable(A, iterate) or not (meets_residual or has_floor):
        return None
    grade = FLOOR if not meets_residual else SOLVED if meets_error else ILL_CONDITIONED
    outcome = build_outcome(grade, iterate, error, corrector)
    row_cause = f"the componentwise backward error stalled at {iterate.componentwise_error:.1e}"
    # The part of b outside the range of a singular A can fail any row.
    meets_rows = iterate.componentwise_error <= ROUNDING_LEVEL or corrector.null_space is not None
    if not corrector.M.exact:
        if not meets_rows:
            return Outcome(FAILED, iterate, error, FactorsNeeded(row_cause))
        cause = f"A is so ill-conditioned that an iteration bounds the error only by {error:.1e}"
        return outcome if meets_error else outcome._replace(failure=FactorsNeeded(cause))
    is_refined = criterion.error_test is not ErrorTest.REFINEMENT or error <= ROUNDING_LEVEL
    if meets_rows and is_refined:
        return outcome
    if measure_null_residual(A, find_near_null_vector(state)) <= MAX_SINGULAR_RESIDUAL:
        return outcome
    cause = f"refinement stalled at a correction of {error:.1e}" if meets_rows else row_cause
    return outcome._replace(failure=Failure(cause, Remedy.LAST_RESORT))


def classify_undetermined(state: ColumnState, iterate: Iterate, error: float) -> Outcome | None:
    """Grade an iterate of a system that seems singular. Return None if the route has stalled."""
    A, column, criterion, M = state.A, state.column, state.criterion, state.corrector.M
    space = state.corrector.space
    # An iteration may break down just short of the rounding level.
    is_stable = is_backward_stable(A, iterate, margin=1 if M.exact else 10)
    near_null_vector = find_near_null_vector(state)
    null_space, null_residual = (
        state.corrector.null_space,
        measure_null_residual(A, near_null_vector),
    )
    is_singular = null_space or null_residual <= MAX_SINGULAR_RESIDUAL or state.is_singular
    has_converged = iterate.relative_residual <= criterion.rtol or (
        M.exact and state.corrections[1] <= criterion.max_inconsistency
    )
    grade = FAILED
    if is_stable or M.singular or (null_space is not None and has_converged):
        grade = grade_singular_solution(state, iterate)
    if grade and (M.singular or (is_singular and iterate.growth <= MAX_MODERATE_GROWTH)):
        return Outcome(grade, iterate, math.inf)
    if M.singular:
        failure = Failure(describe_inconsistency(state, iterate.r), Remedy.LAST_RESORT)
        return Outcome(FAILED, iterate, math.inf, failure)
    # The arbitrary part of x is what each correction adds to.
    is_moderate = state.corrections[1] < MAX_DETERMINED_ERROR and iterate.growth <= MAX_LOAD_GROWTH
    if (
        M.exact
        and is_singular
        and near_null_vector is not None
        and (size := space.norm(near_null_vector))
    ):
        direction = space.scale(1 / size, near_null_vector)
        if not grade and "hermitian" in A.facts and null_residual <= MAX_EXACT_NULL_RESIDUAL:
            outside = project_onto(space, direction, column.b)
            if space.norm(outside) > MIN_CLEAR_INCONSISTENCY * column.norm:
                failure = Failure(describe_inconsistency(state, outside), Remedy.STOP)
                return Outcome(FAILED, iterate, math.inf, failure)
        x = space.subtract(iterate.x, project_onto(space, direction, iterate.x))
        reduced = state.measure(x, is_extended=True)
        if is_stable and grade_singular_solution(state, reduced) is NOT_UNIQUE:
            return Outcome(NOT_UNIQUE, reduced, math.inf)
        is_moderate = is_moderate and iterate.x_norm <= MAX_MODERATE_GROWTH * reduced.x_norm
    if grade and is_singular and is_moderate:
        return Outcome(grade, iterate, math.inf)
    if not (grade or is_stable):
        return None
    if M.exact:  # The last resorts look for the solution of least norm.
        failure = Failure("A is singular to working precision", Remedy.LAST_RESORT)
    elif error < math.inf or null_residual <= MAX_ILL_CONDITIONED_RESIDUAL:
        failure = FactorsNeeded("A is too ill-conditioned for an iteration to bound the error")
    else:
        failure = Failure("the iteration converged for b, but could not bound the error")
    return Outcome(grade, iterate, math.inf, failure)


def grade_singular_solution(state: ColumnState, iterate: Iterate) -> Grade:
    # A huge x can make any residual vanish in the rounding of Ax.
    hidden_residual = 0.0 if iterate.is_extended else state.A.roundoff * iterate.growth
    inconsistency = max(iterate.relative_residual, iterate.scaled_residual, hidden_residual)
    if not inconsistency <= state.criterion.max_inconsistency:
        return FAILED
    return NOT_UNIQUE if iterate.relative_residual <= state.criterion.residual else FLOOR


def find_near_null_vector(state: ColumnState) -> Vector | None:
    """Return what the route has amplified most. It is a null vector if A has one."""
    corrector, correction = state.corrector, state.correction
    if state.current and state.current.growth * state.A.roundoff * MAX_EXACT_NULL_RESIDUAL > 1:
        return state.current.x  # b is lost in the rounding of Ax.
    if corrector.M.exact and correction is not None and corrector.space.norm(correction):
        # One step of the power method on I − M⁻¹A removes what refinement has resolved.
        resolved = corrector.apply_preconditioner(multiply_extended(state.A, correction))
        return corrector.space.subtract(correction, resolved)
    return state.probe_cache.inverse_norm and state.probe_cache.inverse_norm.near_null_vector


def project_onto(space: VectorSpace, unit_vector: Vector, x: Vector) -> Vector:
    return space.scale(space.dot(unit_vector, x), unit_vector)


def describe_inconsistency(state: ColumnState, outside: Vector) -> str:
    """Describe `outside`, the part of b that lies outside the range of A."""
    fraction = state.A.range.norm(outside) / state.column.norm
    return (
        f"no solution: A is singular to working precision, and {fraction:.1e} of b lies outside "
        f"its range. {state.A.describe_rows(outside)}: look there for a missing support or a "
        "repeated constraint"
    )
