"""Run a Krylov method: record its history, stop it when it fails, and describe its convergence."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sparsa import Failure
from sparsa_linear.core.protocols import (
    Task,
)

Method = Callable[[Task], Iterator[float]]
StepListener = Callable[[str, int, float], object]
"""Receives the stage, the iterations so far and the relative residual."""

MIN_INTERVAL_STEPS, MIN_INTERVAL_WORK = 8, 70_000
"""Between two checkpoints, since a decision costs as much as several steps on a small system."""
DIVERGENCE_FACTOR = 1e10
STALL_TEST_STEPS = 1000
"""From this many steps on, a run has stalled if its later three quarters did not halve the norm."""


def run_method(method: Method, task: Task) -> Iterator[float]:
    """Yield the norms of `method`. Methods divide freely, so a zero divisor is their breakdown."""
    try:
        yield from method(task)
    except (ZeroDivisionError, OverflowError):
        raise Failure("the iteration broke down") from None


@dataclass(slots=True)
class Run:
    """A method at work on one task. It can be suspended while another run advances."""

    task: Task
    iterator: Iterator[float]
    norms: list[float]
    """The norm of the task's b, and then the method's residual norm after each step."""
    scale: float
    """Converts those norms to residuals relative to the right-hand side of the whole solve."""
    is_probe: bool
    """A probe solves for another right-hand side, so its norms stay out of the history."""
    has_ended: bool = False


class Monitor:
    """Advances the runs of one attempt, and yields at ever longer intervals for the agent.

    `method` is None for plain refinement with complete factors, which needs no run.
    """

    def __init__(
        self,
        method: Method | None,
        listener: StepListener | None,
        history: list[float],
        max_steps: int,
    ) -> None:
        self.method, self.listener, self.history = method, listener, history
        self.max_steps = self.step_limit = max_steps
        self.steps = self.probe_steps = self.checkpoint = self.interval = 0
        self.column_start = 0
        """The value of `steps` when the present column of b was begun."""
        self.later_digits = 0.0
        """The digits that later columns must gain."""

    @property
    def product_count(self) -> int:
        """The products with A so far: those of the steps, the checks and the probe."""
        return len(self.history) + self.probe_steps

    def begin_column(self, later_digits: float) -> None:
        self.column_start, self.later_digits = self.steps, later_digits
        self.step_limit = self.steps + self.max_steps

    def start(self, task: Task, b_norm: float, level: float, is_probe: bool) -> Run:
        """Begin a run. `level` is the relative residual that the task's b stands for."""
        assert self.method is not None
        work_steps = min(MIN_INTERVAL_WORK // task.A.pass_work, 3 * MIN_INTERVAL_STEPS)
        self.interval = max(MIN_INTERVAL_STEPS, work_steps)
        self.checkpoint = max(self.checkpoint, self.steps + self.interval)
        return Run(task, run_method(self.method, task), [b_norm], level / b_norm, is_probe)

    @contextmanager
    def allow_extra_steps(self, factor: float, is_limit: bool) -> Iterator[None]:
        """Allow steps that do not count against the column's limit.

        The next checkpoint comes after `factor` times the steps that the column has taken. With
        `is_limit`, a run fails there instead, so the agent cannot abandon the attempt.
        """
        start, step_limit = self.steps, self.step_limit
        self.checkpoint = start + int(factor * (start - self.column_start + self.interval))
        self.step_limit = start + self.max_steps
        if is_limit:
            self.step_limit = min(self.step_limit, self.checkpoint)
        try:
            yield
        finally:
            self.step_limit = step_limit + self.steps - start

    def advance(self, run: Run, reduction: float) -> Iterator[None]:
        """Iterate until the norm of `run` has fallen by the factor `reduction`, or it ends."""
        self.run = run
        norms, limits, stage = run.norms, run.task.A.limits, "verify" if run.is_probe else "iterate"
        run.task.target = target = reduction * norms[-1]
        max_norm, is_timed = DIVERGENCE_FACTOR * norms[0], limits.has_deadline
        for norm in run.iterator:
            self.steps += 1
            norms.append(norm)
            if not norm < max_norm:
                raise Failure("the iteration diverged")
            if run.is_probe:
                self.probe_steps += 1
            else:
                self.history.append(norm * run.scale)
            if self.listener:
                self.listener(stage, self.steps, norm * run.scale)
            if norm <= target:
                return
            if self.steps >= self.step_limit:
                raise Failure(f"no convergence in {self.steps - self.column_start:,} iterations")
            if is_timed:
                limits.check_time()
            if self.steps >= self.checkpoint:
                if has_stalled(norms):
                    raise Failure("the iteration stalled")
                self.checkpoint = self.steps + max(self.steps // 2, self.interval)
                yield
        run.has_ended = True

    def compute_features(self) -> tuple[list[float], float]:
        """Return the features of the convergence, and the steps that remain at the recent rate.

        They follow from counted work only, so that a solve repeats exactly.
        """
        task, norms = self.run.task, self.run.norms
        half = len(norms) // 2
        best = min(norms[half:])
        rate = max(math.log10(min(norms[half // 2 : half]) / best) / (len(norms) - half), 1e-4)
        digits_left = max(math.log10(best / max(task.target, 1e-300)), 0) + self.later_digits
        step_work = (task.A.pass_work + task.M.entries) / task.A.pass_work
        features = [
            math.log10(self.steps),
            math.log10(step_work),
            math.log10(norms[0] / best),
            math.log10(1 + digits_left),
            math.log10(rate),
            min(math.log10(norms[-1] / min(norms)), 4),
            math.log10(1 + step_work * digits_left / rate),
            float(len(self.history) > self.steps - self.probe_steps),
        ]
        return features, digits_left / rate


def has_stalled(norms: list[float]) -> bool:
    quarter = len(norms) // 4
    return len(norms) > STALL_TEST_STEPS and min(norms[quarter:]) > 0.5 * min(norms[1:quarter])
