"""Measurement of every route of a flowchart on an instance, with a cache of the results."""

import hashlib
import heapq
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from sparsa.core.agent import Agent
from sparsa.core.policies import UntrainedPolicy
from sparsa.experience.log import ExperienceLog
from sparsa.experience.records import OptionPath, Trace
from sparsa.measurement.branches import BranchTracker
from sparsa.measurement.instance import Instance
from sparsa.measurement.limits import TIMEOUT_SLACK_SECONDS, MeasurementLimits, get_initial_timeout
from sparsa.measurement.route_timer import RouteTimer, sum_seconds
from sparsa.measurement.workers import run_in_parallel
from sparsa_registry import Catalogue, Flowchart

SAVE_INTERVAL_SECONDS = 3


@dataclass(frozen=True)
class ExhaustiveRunner:
    """Measures routes depth first, so that they share the work of a common prefix.

    A route visits each stage at most once. If the flowchart lets the agent abort a slow route,
    routes time out at a multiple of the best time.
    """

    flowchart: Flowchart
    catalogue: Catalogue
    cache: Path
    limits: MeasurementLimits

    def run_all(self, instances: Sequence[Instance], jobs: int) -> Iterator[list[Trace]]:
        """Yield the traces of each instance in order. The workers only write to the cache."""
        tasks = (partial(self.run_instance, instance) for instance in instances)
        for log in run_in_parallel(tasks, jobs, "generator"):
            yield log.read(self.flowchart.name)

    def _compute_cache_key(self, instance: Instance) -> str:
        """Return the stem of the cache file of `instance`. Existing caches depend on this text."""
        limits = self.limits
        text = (
            f"({instance.name!r}, {self.flowchart.stages!r}, {self.flowchart.settings!r}, "
            f"Limits(seconds={limits.timeout_seconds!r}, memory={limits.memory_bytes!r}, "
            f"effort={limits.exploration_budget_factor!r}))"
        )
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def run_instance(self, instance: Instance) -> ExperienceLog:
        """Measure the routes that the cache lacks for `instance`, and return its log."""
        digest = self._compute_cache_key(instance)
        cache_directory = self.cache / metadata.version("sparsa")
        cache_directory.mkdir(parents=True, exist_ok=True)
        log = ExperienceLog(cache_directory / f"{digest}.jsonl")
        agent = Agent(UntrainedPolicy(self.flowchart.name), self.catalogue, self.flowchart)
        search = DepthFirstSearch(agent, log.read(self.flowchart.name))
        if (path := search.pop_path()) is None:
            return log
        has_timeout = any(stage.give_up for stage in self.flowchart.stages)
        unsaved, last_save_time = [], time.perf_counter()
        with closing(RouteTimer(agent, instance, self.limits)) as timer:
            while path is not None:
                timeout = self.limits.timeout_seconds
                if has_timeout:
                    initial_timeout = 10 * get_initial_timeout(timer.loaded.size)
                    timeout = min(
                        timeout,
                        initial_timeout,
                        self.flowchart.patience * search.best_seconds + TIMEOUT_SLACK_SECONDS,
                    )
                trace = timer.measure_route(path, timeout, search.best_seconds)
                search.add_trace(trace)
                if trace.is_complete:
                    unsaved.append(trace)
                if (
                    path := search.pop_path()
                ) is None or time.perf_counter() > last_save_time + SAVE_INTERVAL_SECONDS:
                    log.append(unsaved, self.flowchart.name)
                    unsaved, last_save_time = [], time.perf_counter()
        return log


class DepthFirstSearch:
    """The untried branches of the traces so far, in depth-first order."""

    def __init__(self, agent: Agent, logged_traces: list[Trace]) -> None:
        self.branches = BranchTracker(agent.action_space)
        self.pending: list[OptionPath] = [] if logged_traces else [()]
        self.best_seconds = math.inf
        for trace in logged_traces:
            self.add_trace(trace)

    def add_trace(self, trace: Trace) -> None:
        if not trace.failure:
            self.best_seconds = min(self.best_seconds, sum_seconds(trace.steps))
        steps = self.branches.get_route_steps(trace)
        for prefix, _, options in self.branches.add_steps(steps):
            visited_stages = {step.stage for step in steps[: len(prefix)]}
            if len(visited_stages) < len(prefix):  # The policy has repeated a stage.
                break
            for option in options:
                if option.action.stage not in visited_stages:
                    heapq.heappush(self.pending, (*prefix, option.key))

    def pop_path(self) -> OptionPath | None:
        while self.pending:
            if (path := heapq.heappop(self.pending)) not in self.branches.tried:
                return path
        return None
