"""Correct the iterate of one column of b until it is accepted or stagnates."""

import math
from collections.abc import Generator
from dataclasses import replace

from sparsa import Failure, Remedy
from sparsa_linear.core.protocols import (
    Vector,
)
from sparsa_linear.verification.correctors import KrylovSolve, deflate_factors
from sparsa_linear.verification.criteria import (
    ErrorTest,
    Excess,
    compute_excess,
    has_stagnated,
    tighten_row_tolerance,
)
from sparsa_linear.verification.error_tests import estimate_error
from sparsa_linear.verification.iterates import Iterate, is_backward_stable
from sparsa_linear.verification.rounds import correct_with_factors, correct_with_iteration
from sparsa_linear.verification.state import ColumnState, Start
from sparsa_linear.verification.status import (
    ROUNDING_LEVEL,
    SOLVED,
    Outcome,
    build_outcome,
    classify_stagnation,
)

MAX_ROUND_COUNT = 60
"""Enough for a solution that decays through the whole range of double precision."""
NOISE_FACTOR = 1e6
"""Entries of x within this factor of `unresolved_level` may be rounding noise on exact zeros."""
UNKNOWN_EXCESS = Excess(math.inf, 0.0)


def solve_column(state: ColumnState, start: Start | None) -> Generator[None, None, Outcome]:
    """Return the outcome. Yields wherever the agent may abandon an iteration."""
    change = 1.0 if start is None else apply_start(state, start)
    A, criterion, corrector = state.A, state.criterion, state.corrector
    krylov_solve = None if corrector.monitor is None else KrylovSolve(corrector, corrector.monitor)
    previous, error, excess, has_restarted = None, math.inf, UNKNOWN_EXCESS, True
    for round_index in range(MAX_ROUND_COUNT + 1):
        current, is_stagnant = state.current, False
        # Complete factors always correct a guess, so that a time loop loses no small change.
        if current is not None and (round_index or not corrector.M.exact):
            is_stable = is_backward_stable(A, current)
            error, excess = math.inf, compute_excess(criterion, current, 0, change, A.roundoff)
            if excess.normwise <= 1 or is_stable:
                error = yield from estimate_error(state, current)
            if error < math.inf or excess.normwise <= 1:
                excess = compute_excess(criterion, current, error, change, A.roundoff)
            if excess.normwise <= 1 and (accepted := apply_componentwise_test(state, current)):
                return build_outcome(SOLVED, accepted, error, corrector)
            if is_stable and state.has_failed_probe and not corrector.M.exact:
                return classify_stagnation(state, current, error)
            is_stagnant = previous is not None and has_stagnated(
                previous, current, state.corrections, criterion, A.roundoff
            )
            # A run that was continued may only have lost track of its true residual.
            if (is_stagnant and has_restarted) or round_index == MAX_ROUND_COUNT:
                break
            A.limits.check_time()
        try:
            if krylov_solve is None:
                x = correct_with_factors(state, excess)
            else:
                round_steps = correct_with_iteration(state, krylov_solve, excess, is_stagnant)
                x, has_restarted = yield from round_steps
        except Failure as failure:
            # A method may fail on the mere rounding errors of a good x.
            if failure.remedy is not Remedy.RETRY or current is None:
                raise
            return classify_stagnation(state, current, error, str(failure))
        previous = current
        advance_state(state, x)
    assert current is not None
    if outcome := (yield from retry_with_deflation(state, error)):
        return outcome
    # The last correction of a singular system may only have added a null vector.
    if previous is not None and error == math.inf and is_backward_stable(A, previous):
        is_as_good = previous.relative_residual <= max(criterion.rtol, current.relative_residual)
        current = previous if is_as_good else current
    return classify_stagnation(state, current, error)


def apply_start(state: ColumnState, start: Start) -> float:
    """Adopt the guess and the row tolerance of `start`, and return its normwise change."""
    state.current = start.iterate
    if not state.corrector.M.exact:
        criterion = tighten_row_tolerance(state.criterion, start.row_change)
        if criterion is not state.criterion:
            state.criterion = criterion
            state.current = start.iterate and state.measure(start.iterate.x)
    return start.change


def advance_state(state: ColumnState, x: Vector) -> None:
    """Make `x` the current iterate. Its residual is extended if complete factors corrected it."""
    is_exact, correction = state.corrector.M.exact, state.correction
    current = state.measure(x, is_extended=is_exact and correction is not None)
    state.history.append(current.relative_residual)
    if not current.relative_residual < math.inf:
        raise Failure("the answer is not finite", Remedy.LAST_RESORT if is_exact else Remedy.RETRY)
    size = 1.0
    if correction is not None:
        size = state.A.domain.norm(correction) / current.x_norm if current.x_norm else math.inf
        state.largest_correction = max(state.largest_correction, size)
    state.current, state.corrections = current, (state.corrections[1], size)


def apply_componentwise_test(state: ColumnState, iterate: Iterate) -> Iterate | None:
    """Return `iterate` if it passes the componentwise test, perhaps with its noise set to zero.

    A row whose unknowns are all exactly zero passes only if they are computed as zero.
    """
    if not iterate.componentwise_error:
        return iterate
    if state.criterion.tests_zero_rows and iterate.componentwise_error > 1 / NOISE_FACTOR:
        x = state.A.domain.drop_small(iterate.x, NOISE_FACTOR * iterate.unresolved_level)
        candidate = state.measure(x)
        if not candidate.componentwise_error:
            return candidate
    return None


def retry_with_deflation(state: ColumnState, error: float) -> Generator[None, None, Outcome | None]:
    """Return a fully accurate outcome if refinement stagnated along one vector only."""
    corrector = state.corrector
    is_plain_refinement = not (corrector.monitor or corrector.deflation or corrector.null_space)
    if (
        state.criterion.error_test is ErrorTest.REFINEMENT
        and ROUNDING_LEVEL < error < math.inf
        and not state.is_singular
        and state.correction is not None
        and is_plain_refinement
        and not corrector.M.singular
        and (deflated := deflate_factors(state.A, corrector, state.correction))
    ):
        fresh_state = replace(state, corrector=deflated, current=None, correction=None)
        outcome = yield from solve_column(fresh_state, None)
        if outcome.grade is SOLVED and outcome.failure is None:
            return outcome
    return None
