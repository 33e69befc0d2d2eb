"""A linear system as the environment of the agent. Its state is that of the present attempt."""

import math
import sys
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from sparsa import Failure, Flowchart, Option, Remedy
from sparsa_linear.core.protocols import Preconditioner, RightHandSide, Transform
from sparsa_linear.environment.diagnosis import build_load_diagnosis
from sparsa_linear.environment.setup_solver import (
    can_diagnose_loads,
    create_monitor,
    solve_with_setup,
)
from sparsa_linear.environment.solutions import BestSolutions
from sparsa_linear.environment.system import LinearSystem, SolveContext, prepare_solve
from sparsa_linear.operators.columns import is_mostly_zero
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.operators.setup import Setup
from sparsa_linear.operators.transforms import apply_transform
from sparsa_linear.verification.criteria import Criterion
from sparsa_linear.verification.monitor import Monitor
from sparsa_linear.verification.probes import ProbeCache
from sparsa_linear.verification.status import FactorsNeeded

MAX_ITERATIONS = 20_000
MIN_NONZEROS_FOR_DIAGNOSIS = 200_000
"""On a smaller matrix, the fallback routes find an inconsistency as quickly."""
UNKNOWN_FILL = 0.0, 0.0, 0.0


class AttemptSettings(NamedTuple):
    """How a `Solver` steers the attempts that build its next set-up."""

    planned_column_count: int = 1
    """The policy is told of at least this many right-hand sides."""
    max_steps: int = sys.maxsize
    setup_matrix: Matrix | None = None
    """Another form of A to build the set-up for, such as one with stored zeros."""
    refused_preconditioners: Collection[str] = ()
    """An attempt stops if the policy selects one of these."""


DEFAULT_SETTINGS = AttemptSettings()


class LinearEnvironment:
    """Implements `sparsa.Episode`. `histories` holds the residuals of each attempt."""

    A: Any
    """The matrix after the transforms of this attempt."""
    facts: frozenset[str]
    needs_factors = is_diagnosed = False

    def __init__(
        self,
        system: LinearSystem,
        context: SolveContext,
        flowchart: Flowchart,
        settings: AttemptSettings = DEFAULT_SETTINGS,
    ) -> None:
        self.system, self.context, self.settings = system, context, settings
        self.has_monitor_stage, self.max_steps = get_iteration_settings(flowchart)
        self.histories: list[list[float]] = []
        self.computed_transforms: dict[tuple[Option, ...], Transform | None] = {}
        """The result of each transform by the steps up to it, which a later attempt reuses."""
        self.has_sparse_load = is_mostly_zero(system.columns[0].b)
        self.restart()

    def restart(self) -> None:
        self._set_matrix(self.settings.setup_matrix or self.system.A, UNKNOWN_FILL)
        self.transforms: tuple[Transform, ...] = ()
        self.transform_options: tuple[Option, ...] = ()
        self.step_budget = min(self.max_steps, self.settings.max_steps)
        self.setup: Setup | None = None
        self.preconditioner_option: Option | None = None
        self.method: Option | None = None
        self.monitor: Monitor | None = None
        self.checkpoints: Iterable[None] = ()
        self.setup_end_time = 0.0
        self.step_bytes: float | None = None
        self.feature_seconds = 0.0
        self.histories.append([])

    def __copy__(self) -> Self:
        """Return an environment that can continue this attempt independently."""
        clone = object.__new__(type(self))
        context = SolveContext(self.context.solutions.copy(), ProbeCache())
        vars(clone).update(vars(self), context=context, histories=[[]], computed_transforms={})
        return clone

    def act(self, option: Option) -> bool:
        stage, limits = option.action.stage, self.A.limits
        self.step_bytes, self.feature_seconds, limits.reserved_bytes = None, 0.0, 0
        limits.check_time()
        if len(self.histories) > 1 and self.histories[-2] and not self.is_diagnosed:
            self._diagnose_loads()
        if stage == "monitor":
            if not option.function():
                raise Failure("abandoned as too slow")
            return self._iterate()
        if stage == "precondition" and option.action.name in self.settings.refused_preconditioners:
            raise Failure(f"{option.action.name} has been tried", Remedy.REFUSED)
        if listener := self.context.listener:
            listener(stage, option.text, 0, math.nan)
        if stage == "iterate":
            assert self.setup is not None
            history, self.method = self.histories[-1], option
            self.monitor = create_monitor(self.setup, option, listener, history, self.step_budget)
            self.checkpoints = solve_with_setup(self.system, self.setup, self.monitor, self.context)
            return self._iterate()
        if stage == "precondition":
            self._precondition(option)
        elif (transform := self._compute_transform(option)) is not None:
            self._transform(transform)
        return False

    def measures(self) -> Mapping[str, float]:
        history = self.histories[-1]
        return {
            "bytes": self.A.limits.reserved_bytes if self.step_bytes is None else self.step_bytes,
            "observing": self.feature_seconds,
            "iterations": self.monitor.steps if self.monitor else 0,
            "residual": history[-1] if history else 1.0,
        }

    def _set_matrix(self, A: Any, fill: tuple[float, float, float]) -> None:
        self.A, self.facts, self.fill = A, A.facts, fill
        if fill is not UNKNOWN_FILL and "wide" in A.facts:
            self.facts -= {"wide"}
        if A.subdomain_bounds is not None:
            self.facts |= {"in_strips"}
        if self.system.A.hints.definite:
            self.facts -= {"maybe_indefinite"}
        if self.needs_factors:
            self.facts |= {"needs_factors"}

    def _compute_transform(self, option: Option) -> Transform | None:
        self.transform_options = key = (*self.transform_options, option)
        if key in self.computed_transforms:
            return self.computed_transforms[key]
        transform = option.function(self.A)
        if transform is None or transform.analysis is None:  # An analysis is too large to cache.
            self.computed_transforms[key] = transform
        return transform

    def _transform(self, transform: Transform) -> None:
        A, B = self.A, apply_transform(self.A, transform)
        self.step_bytes = 0 if B.csr is A.csr else sum(array.nbytes for array in B.csr)
        self.feature_seconds, self.transforms = B.feature_seconds, (*self.transforms, transform)
        self.step_budget = min(self.step_budget, transform.max_steps or sys.maxsize)
        fill = self.fill if transform.rows is None else UNKNOWN_FILL
        if transform.fill:
            entries, work = transform.fill
            fill = 1.0, math.log10(1 + entries / A.pass_work), math.log10(1 + work / A.pass_work)
        self._set_matrix(B, fill)

    def _precondition(self, option: Option) -> None:
        self.preconditioner_option, start_time = option, time.perf_counter()
        if not isinstance(M := option.function(self.A), Preconditioner):
            raise Failure(f"{option.action.name} returned {type(M).__name__}, not a Preconditioner")
        self.setup_end_time = time.perf_counter()
        self.setup = Setup(self.transforms, self.A, M, option, self.setup_end_time - start_time)
        self.step_bytes = M.entries * self.A.dtype.itemsize
        self.facts = self.setup.get_facts(self.facts)
        self.context.probe_cache.begin_route(M)

    def _iterate(self) -> bool:
        """Run to the next checkpoint at which the agent decides. Return whether x is solved."""
        try:
            for _ in self.checkpoints:
                if self.has_monitor_stage:
                    return False
        except FactorsNeeded:
            self.needs_factors, self.facts = True, self.facts | {"needs_factors"}
            raise
        return True

    def _diagnose_loads(self) -> None:
        """After a failed route on a large system, look for an unsupported part with a net load."""
        system, solutions, self.is_diagnosed = self.system, self.context.solutions, True
        if system.A.nnz > MIN_NONZEROS_FOR_DIAGNOSIS and can_diagnose_loads(system):
            diagnose = build_load_diagnosis(system.A, system.criterion.max_inconsistency)
            cause = solutions.refuse_columns(system.columns, diagnose)
            if cause and all(solutions.is_finished):
                raise Failure(cause, Remedy.STOP)


def build_environment(
    A: Matrix, columns: Sequence[RightHandSide], criterion: Criterion, flowchart: Flowchart
) -> LinearEnvironment:
    """Return an environment whose solutions are discarded, for training and recommendations."""
    system, solutions = LinearSystem(A, columns, criterion), BestSolutions(len(columns))
    prepare_solve(system, solutions)
    return LinearEnvironment(system, SolveContext(solutions, ProbeCache()), flowchart)


@lru_cache
def get_iteration_settings(flowchart: Flowchart) -> tuple[bool, int]:
    """Return whether the agent decides at checkpoints, and the limit on iterations."""
    has_monitor_stage = any(stage.name == "monitor" for stage in flowchart.stages)
    return has_monitor_stage, int(flowchart.settings.get("iterations", MAX_ITERATIONS))
