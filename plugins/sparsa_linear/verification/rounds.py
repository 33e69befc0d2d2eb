"""Plan and run one round of correction: its right-hand side, and how far to solve for it."""

from collections.abc import Generator
from contextlib import nullcontext

from sparsa_linear.core.protocols import (
    UNIT_ROUNDOFF,
    Vector,
)
from sparsa_linear.verification.correctors import KrylovSolve
from sparsa_linear.verification.criteria import ErrorTest, Excess
from sparsa_linear.verification.iterates import STABLE_BACKWARD_ERROR, Iterate, is_backward_stable
from sparsa_linear.verification.probes import PROBE_STEP_FACTOR
from sparsa_linear.verification.state import ColumnState

MIN_REDUCTION, MAX_REDUCTION = 1e-12, 0.1
"""The limits on the factor by which one round of an iteration reduces its residual."""
MIN_SINGULAR_REDUCTION = 1e-9
"""Beyond this, the rounding errors that a run accumulates outside the range of A can break it."""
MASKING_FACTOR = 100
"""A correction of the failing rows changes no row whose residual is this many times larger."""
REFINED_BACKWARD_ERROR = UNIT_ROUNDOFF / 1000
"""For full accuracy, an iteration reaches this before x is rounded. Its residual lies along the
smallest singular vectors, where the random rounding errors of a factorisation mostly cancel."""
REFINED_ROW_ERROR = UNIT_ROUNDOFF / 100
"""The same for each row."""
MAX_EXTRA_ADVANCES = 3


def select_rhs(state: ColumnState, excess: Excess) -> Vector:
    """Return the right-hand side of the next correction.

    Where only the componentwise test fails, it leaves out the residuals that are larger than
    those of the failing rows. They are at their rounding level, and would mask the others.
    """
    corrector = state.corrector
    if (current := state.current) is None:
        return corrector.remove_incompatible_part(state.column.b)
    if corrector.M.exact and not current.is_extended:
        current = state.measure(current.x, is_extended=True)
    if excess.normwise > 1:
        return current.r
    level = MASKING_FACTOR * current.unresolved_level
    rhs = corrector.space.drop_large(current.r, level, state.A.row_norms)
    return corrector.remove_incompatible_part(rhs)


def correct_with_factors(state: ColumnState, excess: Excess) -> Vector:
    """Return the current iterate plus M⁻¹r."""
    correction = state.corrector.apply_preconditioner(select_rhs(state, excess))
    if state.current is None:
        return correction
    state.correction = correction
    return state.corrector.space.add(state.current.x, correction)


def correct_with_iteration(
    state: ColumnState, krylov_solve: KrylovSolve, excess: Excess, must_restart: bool
) -> Generator[None, None, tuple[Vector, bool]]:
    """Run one round. Return the new iterate, and whether the round restarted the method."""
    current, corrector, criterion = state.current, state.corrector, state.criterion
    min_reduction = MIN_REDUCTION if corrector.null_space is None else MIN_SINGULAR_REDUCTION
    if current is None:
        krylov_solve.restart(None, select_rhs(state, excess), 1.0)
        return (yield from krylov_solve.advance(max(0.9 * criterion.rtol, min_reduction))), True
    is_refining = (
        criterion.error_test is ErrorTest.REFINEMENT
        and not state.is_refined
        and is_backward_stable(state.A, current)
    )
    if is_refining:
        reduction, is_past_rounding = REFINED_BACKWARD_ERROR / (current.backward_error or 1), True
    else:
        reduction, is_past_rounding = choose_reduction(state, current, excess)
    level = current.r_norm / state.column.norm
    restarts = must_restart or is_past_rounding or corrector.M.exact
    if restarts := restarts or not krylov_solve.can_continue(level):
        if not corrector.space.norm(rhs := select_rhs(state, excess)):
            state.is_refined, state.correction = True, rhs
            return current.x, True
        krylov_solve.restart(current.x, rhs, level)
    # A singular system with an unknown range may have no x with a smaller residual.
    is_optional = corrector.null_space is not None and current.relative_residual <= criterion.rtol
    with (
        krylov_solve.monitor.allow_extra_steps(PROBE_STEP_FACTOR, True)
        if is_optional
        else nullcontext()
    ):
        x = yield from krylov_solve.advance(min(max(reduction, min_reduction), MAX_REDUCTION))
        tests_step = restarts and criterion.error_test is ErrorTest.REFINEMENT
        for _ in range(MAX_EXTRA_ADVANCES if tests_step else 0):
            if not (extra := find_extra_reduction(state, current, rhs, krylov_solve)):
                break
            x = yield from krylov_solve.advance(extra)
    state.is_refined |= is_refining
    state.correction = corrector.space.subtract(x, current.x)
    return x, restarts


def find_extra_reduction(
    state: ColumnState, current: Iterate, rhs: Vector, krylov_solve: KrylovSolve
) -> float | None:
    """Return how much further the run on `rhs` must go, if some row would only just pass.

    The run's norm hardly sees rows of small scale, and after x is rounded no residual can tell
    their smooth error from noise. So this tests the residual of the unrounded correction.
    """
    A = state.A
    remainder, _ = A.compute_residual(rhs, krylov_solve.get_step(), False)
    arguments = state.column.b, current.magnitudes, A.row_norms, REFINED_ROW_ERROR, True
    *_, row_error, _ = A.range.compute_residual_norms(current.x, remainder, *arguments)
    is_marginal = 0 < row_error < MASKING_FACTOR * UNIT_ROUNDOFF and A.has_extended_precision
    return MAX_REDUCTION * REFINED_ROW_ERROR / row_error if is_marginal else None


def choose_reduction(state: ColumnState, current: Iterate, excess: Excess) -> tuple[float, bool]:
    """Return the factor that should bring acceptance, and whether it passes the rounding level."""
    attainable = state.A.roundoff / (current.backward_error or state.A.roundoff)
    if excess.normwise > 1:
        # Without a bound on the error, A may be singular, and a stable x is all that can be had.
        if state.has_failed_probe or state.criterion.error_test is ErrorTest.REFINEMENT:
            attainable *= STABLE_BACKWARD_ERROR / 2
        return max(0.5 / max(excess), attainable), False
    if (reduction := 0.5 / excess.componentwise) > 100 * attainable:
        return reduction, False
    # A row with no correct digit does not tell how many digits it lacks.
    return reduction / 500 if current.componentwise_error < 0.01 else 0.0, True
