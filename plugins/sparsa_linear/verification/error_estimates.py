"""Estimates of the relative error ‖x − x*‖ / ‖x‖. D holds the 1-norms of the rows of A."""

import math
from typing import NamedTuple

from sparsa_linear.core.protocols import (
    Operator,
    Vector,
)
from sparsa_linear.verification.correctors import Corrector
from sparsa_linear.verification.iterates import Iterate

RESIDUAL_ROUNDING = 2
"""The rounding error of a computed residual, in units of roundoff times |A||x| + |b|."""
DATA_ROUNDING = 4
"""The relative uncertainty of the entries of A and b, in units of roundoff."""


class InverseNorm(NamedTuple):
    """A bound ‖A⁻¹r‖ ≤ `value`·‖D⁻¹r‖ for every r. It is infinite if the probe failed."""

    value: float
    uses_max_norm: bool = False
    """Whether ‖D⁻¹r‖ is the ∞-norm."""
    near_null_vector: Vector | None = None
    """The last vector of a failed probe. If A is singular, it is a null vector."""


def bound_error_by_inverse_norm(A: Operator, iterate: Iterate, inverse_norm: InverseNorm) -> float:
    """Return the bound. Its floor, from the rounding of r, is roundoff times the condition."""
    rounding = RESIDUAL_ROUNDING * A.roundoff
    if inverse_norm.uses_max_norm:
        residual = iterate.scaled_max + rounding * iterate.magnitude_max
    else:
        residual = iterate.scaled_norm + rounding * iterate.magnitude_norm
    return inverse_norm.value * residual / iterate.x_norm if iterate.x_norm else math.inf


def bound_error_by_dominance(A: Operator, iterate: Iterate) -> float:
    """Return Varah's bound, which is infinite unless A is strictly diagonally dominant."""
    (row_margin, column_margin), bound = A.dominance_margins, math.inf
    # A margin that is this small may be the rounding error of a zero one.
    min_margin = 100 * A.roundoff
    if row_margin > min_margin:
        inverse_norm = InverseNorm(math.sqrt(A.domain.size) / row_margin, uses_max_norm=True)
        bound = bound_error_by_inverse_norm(A, iterate, inverse_norm)
    if column_margin > 0 and iterate.x_norm:
        # The margin bounds ‖A⁻¹‖ in the 1-norm, and for a symmetric A in the 2-norm too.
        factor = 1 if "symmetric" in A.facts else math.sqrt(A.domain.size)
        residual = iterate.r_norm + RESIDUAL_ROUNDING * A.roundoff * A.domain.norm(
            iterate.magnitudes
        )
        bound = min(bound, factor * residual / (column_margin * iterate.x_norm))
    return bound


def estimate_rounding_sensitivity(
    A: Operator, corrector: Corrector, iterate: Iterate, sample_count: int
) -> float:
    """Return the relative change of x if each entry of A and b changes by its rounding error.

    It is the largest of `sample_count` random changes. `corrector` must have complete factors.
    """
    changes = []
    for seed in range(1, sample_count + 1):
        perturbation = A.range.create_noise(iterate.magnitudes, seed)
        changes.append(
            A.domain.norm(
                corrector.apply_preconditioner(corrector.remove_incompatible_part(perturbation))
            )
        )
    sensitivity = DATA_ROUNDING * A.roundoff * max(changes) / (iterate.x_norm or math.nan)
    return sensitivity if sensitivity < math.inf else math.inf


def estimate_worst_sensitivity(A: Operator, corrector: Corrector, iterate: Iterate) -> float:
    """As `estimate_rounding_sensitivity`, for changes of one roundoff with the signs of x.

    Where x lies along a small singular vector of a Hermitian A, those are the worst signs.
    """
    perturbation = corrector.remove_incompatible_part(
        A.range.copy_signs(iterate.magnitudes, iterate.x)
    )
    return A.roundoff * A.domain.norm(corrector.apply_preconditioner(perturbation)) / iterate.x_norm
