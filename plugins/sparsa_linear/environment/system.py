"""The parts of a solve that outlive its attempts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sparsa import Failure
from sparsa_linear.core.protocols import NullSpace, RightHandSide
from sparsa_linear.environment.diagnosis import detect_inconsistency
from sparsa_linear.environment.solutions import BestSolutions
from sparsa_linear.verification.criteria import Criterion
from sparsa_linear.verification.probes import ProbeCache
from sparsa_linear.verification.state import ColumnState, Start

Listener = Callable[[str, str, int, float], object]
"""Receives the stage, the action, the iterations so far and the relative residual."""
StartProvider = Callable[[int, ColumnState], Start | None]
"""Returns the initial guess for the column at a position, measured in the given state."""


class LinearSystem(NamedTuple):
    """What a call must solve. It is immutable."""

    A: Any
    """The caller's matrix or operator, normalised, under the call's limits and hints."""
    columns: Sequence[RightHandSide]
    """The nonzero columns of b."""
    criterion: Criterion
    get_start: StartProvider | None = None

    @property
    def null_space(self) -> NullSpace | None:
        """The null vectors that are projected out."""
        return self.A.null_space if self.criterion.projects_null_space else None


class SolveContext(NamedTuple):
    """What the attempts of one call share."""

    solutions: BestSolutions
    probe_cache: ProbeCache
    listener: Listener | None = None


class AttemptRecord(NamedTuple):
    route: str
    failure: Failure | None
    history: list[float]
    """The relative residuals. The identity of this list marks the solutions of the attempt."""


def prepare_solve(system: LinearSystem, solutions: BestSolutions) -> None:
    """Start the threads, and refuse each column that a known null vector rules out."""
    A = system.A
    A.start_threads()
    if system.null_space is not None:
        limit = system.criterion.max_inconsistency
        solutions.refuse_columns(system.columns, lambda b: detect_inconsistency(A, limit, b))
