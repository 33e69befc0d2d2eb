"""Choose among the error estimates, as `Criterion.error_test` asks."""

import math
from collections.abc import Generator

from sparsa_linear.verification.criteria import ErrorTest
from sparsa_linear.verification.error_estimates import (
    InverseNorm,
    bound_error_by_dominance,
    bound_error_by_inverse_norm,
    estimate_rounding_sensitivity,
    estimate_worst_sensitivity,
)
from sparsa_linear.verification.iterates import Iterate, is_backward_stable
from sparsa_linear.verification.probes import probe_with_factors, probe_with_iteration
from sparsa_linear.verification.state import ColumnState
from sparsa_linear.verification.status import MAX_DETERMINED_ERROR, MAX_MODERATE_GROWTH

MAX_DOMINANCE_EXCESS = 1e3
"""Iterating until Varah's bound has fallen by this factor is cheaper than a probe."""
MIN_SUSPECT_CORRECTION = 1e-4
"""Refinement whose corrections are all smaller shows that A is numerically nonsingular."""
MAX_WORST_SENSITIVITY = 10


def estimate_error(state: ColumnState, iterate: Iterate) -> Generator[None, None, float]:
    """Return the relative error of `iterate`, or infinity if it is not known yet.

    Yields wherever the agent may abandon the iteration of a probe.
    """
    A, corrector, cache, criterion = state.A, state.corrector, state.probe_cache, state.criterion
    if criterion.error_test is ErrorTest.NONE:
        return 0.0
    if criterion.error_test is ErrorTest.REFINEMENT:
        return estimate_refinement_error(state, iterate)
    if corrector.M.singular:
        return math.inf
    bound = bound_error_by_dominance(A, iterate)
    if cache.inverse_norm is None:
        can_iterate = not corrector.M.exact and not is_backward_stable(A, iterate)
        if bound <= criterion.error * (MAX_DOMINANCE_EXCESS if can_iterate else 1):
            return bound
        if corrector.null_space is not None and not corrector.null_space.knows_range:
            cache.inverse_norm = InverseNorm(math.inf)  # The probe would have no solution.
        elif corrector.M.exact:
            cache.inverse_norm = probe_with_factors(A, corrector)
        else:
            cache.inverse_norm = yield from probe_with_iteration(A, corrector, cache)
    if cache.inverse_norm.value == math.inf:
        return bound
    is_proven = bound <= criterion.error
    bound = min(bound, bound_error_by_inverse_norm(A, iterate, cache.inverse_norm))
    # Near the tolerance, complete factors can measure what the probe only bounds.
    if is_proven or not corrector.M.exact or bound <= criterion.error / 10:
        return bound
    return estimate_correction_error(state, iterate)


def estimate_correction_error(state: ColumnState, iterate: Iterate) -> float:
    """Return twice the last correction by complete factors, plus the effect of rounding A and b.

    The probe has shown that each correction at least halves the error.
    """
    A, corrector, tolerance = state.A, state.corrector, state.criterion.error
    if state.correction is None:
        return math.inf
    if (error := 2 * state.corrections[1]) > tolerance:
        return error
    error += estimate_rounding_sensitivity(A, corrector, iterate, sample_count=1)
    if error > tolerance and estimate_worst_sensitivity(A, corrector, iterate) >= 1:
        error = max(error, 1.0)
    state.is_singular = error >= MAX_DETERMINED_ERROR
    return error


def estimate_refinement_error(state: ColumnState, iterate: Iterate) -> float:
    """Return the error that remains if refinement converges as fast as in its last step."""
    A, corrector = state.A, state.corrector
    if not A.has_extended_precision:
        return 0.0 if is_backward_stable(A, iterate) else math.inf
    if not corrector.M.exact:
        return 0.0 if state.is_refined else math.inf
    if state.correction is None:
        return math.inf
    earlier, last = state.corrections
    error = last * min(last / earlier, 1) if 0 < earlier < math.inf else last
    # Refinement may converge to a huge x where only rounding errors make A nonsingular.
    is_suspect = state.largest_correction > MIN_SUSPECT_CORRECTION or corrector.deflation
    if is_suspect and error < MAX_DETERMINED_ERROR and iterate.growth > MAX_MODERATE_GROWTH:
        if state.is_singular is None:
            state.is_singular = (
                estimate_worst_sensitivity(A, corrector, iterate) >= MAX_WORST_SENSITIVITY
                or estimate_rounding_sensitivity(A, corrector, iterate, sample_count=2) >= 1
            )
        return 1.0 if state.is_singular else error
    return error
