"""An approximate solution with its residual r = b − Ax. D holds the 1-norms of the rows of A."""

import math
from typing import Any, NamedTuple

from sparsa import Failure
from sparsa_linear.core.protocols import (
    NullSpace,
    Operator,
    RightHandSide,
    Vector,
)

STABLE_BACKWARD_ERROR = 90
"""In units of `Operator.roundoff`, so 1e-14 for a matrix. A stable factorisation reaches this."""


class Iterate(NamedTuple):
    x: Vector
    r: Vector
    """Without the part that is known to lie outside the range of A, as are the norms below."""
    magnitudes: Vector
    """|A||x| + |b|, to which the rounding error of each entry of r is proportional."""
    is_extended: bool
    """Whether r was computed in extended precision."""
    relative_residual: float
    """‖b − Ax‖ / ‖b‖, with no part removed."""
    x_norm: float
    r_norm: float
    scaled_norm: float
    """‖D⁻¹r‖."""
    scaled_max: float
    """‖D⁻¹r‖∞."""
    magnitude_norm: float
    """‖D⁻¹(|A||x| + |b|)‖."""
    magnitude_max: float
    """‖D⁻¹(|A||x| + |b|)‖∞."""
    scaled_residual: float
    """‖D⁻¹r‖ / ‖D⁻¹b‖."""
    backward_error: float
    """`scaled_max` / `magnitude_max`."""
    growth: float
    """`magnitude_max` / ‖D⁻¹b‖∞: how much larger x is than b alone suggests."""
    componentwise_error: float
    """max |rᵢ| / (|A||x| + |b|)ᵢ over the tested rows that exceed the row tolerance, or 0."""
    unresolved_level: float
    """max |rᵢ| / Dᵢ over the same rows, or 0."""


def measure_iterate(
    A: Operator,
    column: RightHandSide,
    x: Vector,
    is_extended: bool = False,
    row_tolerance: float = math.inf,
    tests_zero_rows: bool = False,
    null_space: NullSpace | None = None,
) -> Iterate:
    """Compute the residual of `x`. Rows with bᵢ = 0 are tested only if `tests_zero_rows`."""
    b, space = column.b, A.range
    if not A.domain.contains(x):
        raise Failure(f"the route returned no vector of {space.size} entries of type {space.dtype}")
    is_extended = is_extended and A.has_extended_precision
    r, magnitudes = A.compute_residual(b, x, is_extended)
    arguments = b, magnitudes, A.row_norms, row_tolerance, tests_zero_rows
    norms: Any = space.compute_residual_norms(x, r, *arguments)
    relative_residual = norms[1] / column.norm
    if null_space is not None:
        r = space.subtract(r, null_space.get_incompatible_part(r))
        norms = space.compute_residual_norms(x, r, *arguments)
    return Iterate(x, r, magnitudes, is_extended, relative_residual, *norms)


def is_backward_stable(A: Operator, iterate: Iterate, margin: float = 1) -> bool:
    return iterate.backward_error <= margin * STABLE_BACKWARD_ERROR * A.roundoff


def measure_null_residual(A: Operator, vector: Vector | None) -> float:
    """Return the backward error of `vector` as a solution of Ax = 0, in units of roundoff."""
    if vector is None:
        return math.inf
    iterate = measure_iterate(A, RightHandSide(A.range.zeros(), 1.0, 0), vector)
    return iterate.backward_error / A.roundoff if 0 < iterate.x_norm < math.inf else math.inf


def multiply_extended(A: Operator, vector: Vector) -> Vector:
    """Return the product of A and `vector`, computed in extended precision."""
    product, _ = A.compute_residual(A.range.zeros(), vector, A.has_extended_precision)
    return A.range.scale(-1, product)
