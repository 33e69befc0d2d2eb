"""Measure the norm of the inverse by solving Ay = Dz. D holds the 1-norms of the rows of A.

A small residual can hide a large error along a small singular value that b hardly excites. The
probe's z excites it. One probe serves every right-hand side of its matrix.

- For a random z, ‖y‖ estimates ‖(D⁻¹A)⁻¹‖ (Kenney and Laub, 1994). The estimate is too small only
  if z is nearly orthogonal to the singular vector.
- For an M-matrix, z = 1 gives a rigorous bound, and needs a far looser solve: any y > 0 with
  Ay > 0 gives |A⁻¹r| ≤ y · max |rᵢ| / (Ay)ᵢ.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass

from sparsa import Failure, Remedy
from sparsa_linear.core.protocols import (
    Operator,
    Preconditioner,
    RightHandSide,
    Vector,
)
from sparsa_linear.verification.correctors import Corrector, KrylovSolve
from sparsa_linear.verification.error_estimates import (
    RESIDUAL_ROUNDING,
    InverseNorm,
)
from sparsa_linear.verification.iterates import (
    STABLE_BACKWARD_ERROR,
    Iterate,
    is_backward_stable,
    measure_iterate,
)

SAFETY_FACTOR = 10
"""On ‖y‖, for a random z whose component along the singular vector is below its typical 1."""
ITERATION_TOLERANCE, FACTOR_TOLERANCE = 1e-3, 1e-5
"""On ‖z − D⁻¹Ay‖. Each is about the probability that a singular value is missed altogether."""
POSITIVE_TOLERANCE = 0.75
"""On ‖1 − D⁻¹Ay‖∞. Any value below 1 proves Ay > 0."""
MAX_ROUND_COUNT = 40
PROBE_STEP_FACTOR = 3
"""The steps that a probe may take before the agent is asked, over those of the main solve."""


@dataclass(slots=True)
class ProbeCache:
    """What is known of one matrix of a sequence."""

    inverse_norm: InverseNorm | None = None
    solution: Vector | None = None
    """The last y that an iteration found. It is the initial guess once the matrix has changed."""

    def begin_route(self, M: Preconditioner) -> None:
        """Forget a failed probe. New complete factors must prove that they converge, too."""
        if self.inverse_norm is not None and (M.exact or self.inverse_norm.value == math.inf):
            self.inverse_norm = None


def probe_with_factors(A: Operator, corrector: Corrector) -> InverseNorm:
    """Refine y with complete factors. Convergence also proves that refinement converges for b.

    Each step replaces the right-hand side by its residual, so the rounding of y sets no floor.
    """
    rhs, y_norm, previous_norm = build_random_rhs(A, corrector), 0.0, math.inf
    for step_index in range(MAX_ROUND_COUNT):
        column, correction = RightHandSide(rhs, 1.0, 0), corrector.apply_preconditioner(rhs)
        iterate = None
        if not step_index:
            iterate = measure_iterate(A, column, correction, null_space=corrector.null_space)
        if iterate is None or bound_scaled_residual(A, iterate) > FACTOR_TOLERANCE:
            iterate = measure_iterate(A, column, correction, True, null_space=corrector.null_space)
        if not iterate.x_norm <= previous_norm / 2:
            break
        rhs, y_norm, previous_norm = iterate.r, y_norm + iterate.x_norm, iterate.x_norm
        if iterate.scaled_norm <= FACTOR_TOLERANCE:
            return InverseNorm(SAFETY_FACTOR * y_norm)
        A.limits.check_time()
    return InverseNorm(math.inf, near_null_vector=correction)


def probe_with_iteration(
    A: Operator, corrector: Corrector, cache: ProbeCache
) -> Generator[None, None, InverseNorm]:
    """Solve for y by the route's Krylov method. Yields at the monitor's checkpoints."""
    assert corrector.monitor is not None
    krylov_solve = KrylovSolve(corrector, corrector.monitor, is_probe=True)
    # With one null vector there may be others, and the probe then has no solution.
    with corrector.monitor.allow_extra_steps(
        PROBE_STEP_FACTOR, is_limit=corrector.null_space is not None
    ):
        try:
            if corrector.null_space is None and (rhs := A.build_positive_rhs()) is not None:
                iterate = yield from solve_probe(
                    A, krylov_solve, rhs, cache, compute_positive_excess
                )
                if iterate is None:
                    return InverseNorm(math.inf, near_null_vector=krylov_solve.get_iterate())
                if A.domain.is_positive(iterate.x):
                    margin = 1 - POSITIVE_TOLERANCE * compute_positive_excess(A, iterate)
                    return InverseNorm(iterate.x_norm / margin, uses_max_norm=True)
            rhs = build_random_rhs(A, corrector)
            if iterate := (
                yield from solve_probe(A, krylov_solve, rhs, cache, compute_random_excess)
            ):
                return InverseNorm(SAFETY_FACTOR * iterate.x_norm)
        except Failure as failure:
            if failure.remedy is not Remedy.RETRY:
                raise
    return InverseNorm(math.inf, near_null_vector=krylov_solve.get_iterate())


def solve_probe(
    A: Operator,
    krylov_solve: KrylovSolve,
    rhs: Vector,
    cache: ProbeCache,
    compute_excess: Callable[[Operator, Iterate], float],
) -> Generator[None, None, Iterate | None]:
    """Iterate until `compute_excess` is at most 1. Return None if rounding prevents that."""
    column, null_space = (
        RightHandSide(rhs, A.range.norm(rhs) or 1.0, 0),
        krylov_solve.corrector.null_space,
    )
    iterate = None
    if cache.solution is not None:
        iterate = measure_iterate(A, column, cache.solution, null_space=null_space)
    if iterate is None or not iterate.scaled_residual < 1:
        iterate = measure_iterate(A, column, A.domain.zeros(), null_space=null_space)
    krylov_solve.restart(iterate.x, iterate.r, iterate.relative_residual)
    for _ in range(MAX_ROUND_COUNT):
        if (excess := compute_excess(A, iterate)) <= 1:
            cache.solution = iterate.x
            return iterate
        if not excess < math.inf or is_backward_stable(A, iterate):
            break
        if not krylov_solve.can_continue(iterate.relative_residual):
            # The rounding noise of a penalty row would mask all other rows.
            noise = STABLE_BACKWARD_ERROR * A.roundoff
            r = A.range.drop_small(iterate.r, noise, iterate.magnitudes)
            r = krylov_solve.corrector.remove_incompatible_part(r)
            krylov_solve.restart(iterate.x, r, iterate.relative_residual)
        y = yield from krylov_solve.advance(0.3 / excess)
        iterate = measure_iterate(A, column, y, null_space=null_space)
    return None


def bound_scaled_residual(A: Operator, iterate: Iterate) -> float:
    return iterate.scaled_norm + RESIDUAL_ROUNDING * A.roundoff * iterate.magnitude_norm


def compute_random_excess(A: Operator, iterate: Iterate) -> float:
    return bound_scaled_residual(A, iterate) / ITERATION_TOLERANCE


def compute_positive_excess(A: Operator, iterate: Iterate) -> float:
    rounding_error = RESIDUAL_ROUNDING * A.roundoff * iterate.magnitude_max
    return (iterate.scaled_max + rounding_error) / POSITIVE_TOLERANCE


def build_random_rhs(A: Operator, corrector: Corrector) -> Vector:
    return corrector.remove_incompatible_part(A.range.create_noise(A.row_norms, 0))
