"""The state of one column of b on one route, which the other modules of this package share."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sparsa_linear.core.protocols import (
    Operator,
    RightHandSide,
    Vector,
)
from sparsa_linear.verification.correctors import Corrector
from sparsa_linear.verification.criteria import Criterion, ErrorTest
from sparsa_linear.verification.iterates import STABLE_BACKWARD_ERROR, Iterate, measure_iterate
from sparsa_linear.verification.probes import ProbeCache


class Start(NamedTuple):
    """An initial guess, and the residual of the solution that precedes this one in a sequence."""

    iterate: Iterate | None
    change: float
    """That residual, scaled and in norm."""
    row_change: float = 1.0
    """The same row by row, in the rows that change most slowly."""


@dataclass(slots=True)
class ColumnState:
    A: Operator
    """The caller's matrix, against which every iterate is measured."""
    column: RightHandSide
    criterion: Criterion
    corrector: Corrector
    probe_cache: ProbeCache
    history: list[float]
    """Receives the relative residual of each new iterate."""
    current: Iterate | None = None
    correction: Vector | None = None
    """What was last added to an iterate."""
    corrections: tuple[float, float] = math.inf, math.inf
    """The relative norms of the last two corrections. The step from zero counts as 1."""
    largest_correction: float = 0.0
    is_singular: bool | None = None
    """Whether rounding A and b was measured to change x entirely. None until that is measured."""
    is_refined: bool = False
    """Whether an iteration has solved for the correction of a backward stable iterate."""

    def measure(self, x: Vector, is_extended: bool = False) -> Iterate:
        """Return `x` with its residual. Refinement always uses extended precision."""
        A, criterion = self.A, self.criterion
        row_tolerance = criterion.row
        if not A.has_extended_precision:
            row_tolerance = max(row_tolerance, STABLE_BACKWARD_ERROR * A.roundoff)
        is_extended = is_extended or criterion.error_test is ErrorTest.REFINEMENT
        row_test = row_tolerance, criterion.tests_zero_rows
        return measure_iterate(A, self.column, x, is_extended, *row_test, self.corrector.null_space)

    @property
    def has_failed_probe(self) -> bool:
        inverse_norm = self.probe_cache.inverse_norm
        return inverse_norm is not None and inverse_norm.value == math.inf
