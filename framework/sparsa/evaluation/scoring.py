"""Evaluation of policies against the exhaustive results."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sparsa.core.action_space import ActionSpace
from sparsa.core.agent import Agent
from sparsa.core.routes import format_route
from sparsa.experience.records import Trace
from sparsa.measurement.instance import Instance
from sparsa.measurement.limits import MeasurementLimits
from sparsa.measurement.policy_timer import time_policies
from sparsa.measurement.route_timer import SHORT_RUN_SECONDS

MAX_RESTARTS = 3


class PolicyResult(NamedTuple):
    """The result of a policy on one instance."""

    route: str
    """The route of the first attempt."""
    attempt_count: int | None
    """The number of attempts, or None if none succeeded."""
    seconds: float
    """The agent's total time, including that of the features."""


@dataclass(frozen=True)
class ExhaustiveResults:
    """The exhaustive results on one instance."""

    name: str
    route_count: int
    seconds: dict[str, float]
    """The time of each successful route, without that of the features."""

    @classmethod
    def from_traces(
        cls, instance: Instance, traces: list[Trace], action_space: ActionSpace
    ) -> "ExhaustiveResults":
        options = {option.key: option for option in action_space.options}
        seconds = {
            format_route(action_space, map(options.__getitem__, trace.path)): sum(
                step.measures["seconds"] - step.measures.get("observing", 0) for step in trace.steps
            )
            for trace in traces
            if not trace.failure and options.keys() >= set(trace.path)
        }
        return cls(instance.name, len(traces), seconds)

    @property
    def best_seconds(self) -> float:
        return min(self.seconds.values(), default=math.inf)


def evaluate_policies(
    agents: Sequence[Agent], instance: Instance, limits: MeasurementLimits, max_restarts: int
) -> list[PolicyResult]:
    """Return the result of each agent on `instance`, timed in the same way as the routes."""
    timings = time_policies(
        agents,
        instance,
        limits,
        timeout=2 * limits.timeout_seconds,
        should_stop=lambda times: min(times) > SHORT_RUN_SECONDS,
        max_attempts=1 + max_restarts,
    )
    return [
        PolicyResult(f"({error})", None, math.inf)
        if error
        else PolicyResult(
            runs[-1].first_route, runs[-1].attempt_count, min(run.seconds for run in runs)
        )
        for runs, error in timings
    ]


def summarise_results(
    exhaustive_results: Sequence[ExhaustiveResults], policy_results: Sequence[PolicyResult]
) -> dict[str, Any]:
    """Return success rates on the solvable instances, and median ratios on first-try successes."""
    pairs = [
        (exhaustive, result)
        for exhaustive, result in zip(exhaustive_results, policy_results, strict=True)
        if exhaustive.seconds or result.attempt_count
    ]
    first_try_pairs = [
        (exhaustive, result) for exhaustive, result in pairs if result.attempt_count == 1
    ]
    return {
        "solvable": len(pairs),
        "first_try": compute_fraction(len(first_try_pairs), len(pairs)),
        "with_restarts": compute_fraction(
            sum(bool(result.attempt_count) for _, result in pairs), len(pairs)
        ),
        "median_ratio": compute_median(
            [compute_time_ratio(exhaustive, result) for exhaustive, result in first_try_pairs]
        ),
        "median_route_ratio": compute_median(
            [
                exhaustive.seconds[result.route] / exhaustive.best_seconds
                for exhaustive, result in first_try_pairs
                if result.route in exhaustive.seconds
            ]
        ),
    }


def compute_time_ratio(exhaustive: ExhaustiveResults, result: PolicyResult) -> float:
    """Return the time of `result` over that of the fastest route, or infinity if it failed."""
    if not result.attempt_count:
        return math.inf
    return result.seconds / exhaustive.best_seconds if exhaustive.seconds else 1.0


def find_best_single_route(exhaustive_results: Sequence[ExhaustiveResults]) -> dict[str, Any]:
    """Return the route that solves the most instances, with ties broken by median time."""
    ratios: dict[str, list[float]] = defaultdict(list)
    for exhaustive in exhaustive_results:
        best_seconds = exhaustive.best_seconds
        for route, seconds in exhaustive.seconds.items():
            ratios[route].append(seconds / best_seconds)
    route = min(ratios, key=lambda r: (-len(ratios[r]), compute_median(ratios[r])), default="")
    solved_fraction = compute_fraction(
        len(ratios[route]), sum(bool(exhaustive.seconds) for exhaustive in exhaustive_results)
    )
    return {
        "route": route,
        "first_try": solved_fraction,
        "median_ratio": compute_median(ratios[route]),
    }


def compute_fraction(count: int, total: int) -> float:
    return count / total if total else math.nan


def compute_median(values: list[float]) -> float:
    return statistics.median(values) if values else math.nan
