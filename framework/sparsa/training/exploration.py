"""The selection of the routes to measure on one instance."""

import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import numpy as np

from sparsa.core.action_space import Menu
from sparsa.core.agent import Agent
from sparsa.core.policies import UntrainedPolicy
from sparsa.experience.records import OptionPath, Trace
from sparsa.measurement.branches import BranchPoint, BranchTracker
from sparsa.measurement.instance import Instance
from sparsa.measurement.limits import TIMEOUT_SLACK_SECONDS, MeasurementLimits, get_initial_timeout
from sparsa.measurement.route_timer import RouteTimer, sum_seconds
from sparsa.training.seed_routes import RouteWinRates, rank_seed_routes

MAX_PREFIX_TIME_RATIO = 3
NEW_OPTION_TRIAL_COUNT = 3
NEW_OPTION_BUDGET_FRACTION = 0.5
"""The rest of an instance's time goes to known options, which new ones are compared with."""
MIN_BUDGET_FACTOR = 6
"""The minimum budget, in route times. Fewer runs would give no useful comparison."""
MIN_ROUTE_SECONDS = 0.015


class Frontier:
    """The untried options in the states visited so far, in order of priority."""

    def __init__(self, agent: Agent, rng: random.Random, new_options: frozenset[str]) -> None:
        self.agent, self.rng, self.new_options = agent, rng, new_options
        self.branches = BranchTracker(agent.action_space)
        self.ranks: dict[OptionPath, float] = {}
        self.deferred_paths: list[OptionPath] = []
        self.trial_counts: Counter[str] = Counter()
        self.best_seconds_by_prefix: dict[OptionPath, float] = {}
        """The time of the fastest successful route with each prefix."""

    @property
    def best_seconds(self) -> float:
        return self.best_seconds_by_prefix.get((), math.inf)

    def add_trace(self, trace: Trace) -> None:
        steps = self.branches.get_route_steps(trace)
        for depth, step in enumerate(steps):
            self.trial_counts[step.option] += 1
            if not trace.failure:
                path = trace.path[:depth]
                self.best_seconds_by_prefix[path] = min(
                    sum_seconds(trace.steps), self.best_seconds_by_prefix.get(path, math.inf)
                )
        for branch_point in self.branches.add_steps(steps):
            self._rank_options(branch_point)

    def _rank_options(self, branch_point: BranchPoint) -> None:
        """Rank the options of a new state by the behaviour policy's scores, with noise."""
        path, step, offered = branch_point
        taken = tuple(self.branches.options[key] for key in path)
        menu = self.agent.action_space.build_menu(taken, frozenset(), frozenset())
        menu = Menu(menu.stages, offered, menu.features, taken, frozenset())
        scores = np.zeros(len(offered))
        if offered and menu.columns == step.columns:
            scores = self.agent.policy.bind(menu)(np.array(step.features))
        # One option of each action comes first, or a large grid would consume the budget.
        shuffled = self.rng.sample(range(len(offered)), len(offered))
        shuffled.sort(key=lambda k: offered[k].key in self.new_options)
        representatives = [*{offered[k].action: k for k in shuffled}.values()]
        for k in representatives:
            is_new = offered[k].key in self.new_options
            rank = 1 if is_new else (scores[representatives] > scores[k]).sum()
            self.ranks[*path, offered[k].key] = math.log1p(rank) + self.rng.random()
        self.deferred_paths += [
            (*path, offered[k].key) for k in shuffled if k not in representatives
        ]

    def _get_priority(self, path: OptionPath) -> float:
        """Return a sort key that favours a high rank, few trials and a fast prefix."""
        seconds = self.best_seconds_by_prefix
        time_ratio = seconds.get(path[:-1], math.inf) / seconds.get((), 1.0)
        prefix_penalty = 2 * math.log(min(time_ratio, MAX_PREFIX_TIME_RATIO))
        return self.ranks[path] + math.log1p(2 * self.trial_counts[path[-1]]) + prefix_penalty

    def iterate_new_option_paths(self) -> Iterator[OptionPath]:
        """Yield paths to each of `new_options`, and then other prefixes and continuations of it."""
        while self.new_options:
            counts = {
                path: self.trial_counts[key]
                for path in self.ranks.keys() - self.branches.tried
                for key in self.new_options.intersection(path[-2:])
                if self.trial_counts[key] < NEW_OPTION_TRIAL_COUNT
            }
            if not counts:
                return
            yield (path := min(counts, key=lambda path: (counts[path], self._get_priority(path))))
            self.branches.tried.add(path)

    def __iter__(self) -> Iterator[OptionPath]:
        while (untried := self.ranks.keys() - self.branches.tried) or self.deferred_paths:
            path = min(untried, key=self._get_priority) if untried else self.deferred_paths.pop(0)
            yield path
            self.branches.tried.add(path)


def explore_routes(
    agent: Agent,
    instance: Instance,
    logged_traces: list[Trace],
    limits: MeasurementLimits,
    win_rates: RouteWinRates,
    new_options: frozenset[str] = frozenset(),
    time_budget: float = math.inf,
) -> Generator[Trace, None, None]:
    """Yield new traces: the policy's route, `new_options`, the seed routes, then variations.

    `time_budget` is this instance's part of the remaining training time, in seconds.
    """
    frontier = Frontier(agent, random.Random(f"{instance.name} {len(logged_traces)}"), new_options)
    timeout_factor = agent.flowchart.patience
    with closing(RouteTimer(agent, instance, limits)) as timer:
        logged_traces = [trace for trace in logged_traces if trace.machine == timer.machine]
        logged_keys = set(map(get_trajectory_key, logged_traces))
        for trace in logged_traces:
            frontier.add_trace(trace)

        def measure_path(path: OptionPath, timeout: float) -> Iterator[Trace]:
            trace = timer.measure_route(
                path, min(timeout, limits.timeout_seconds), frontier.best_seconds
            )
            if trace.is_complete and get_trajectory_key(trace) not in logged_keys:
                logged_keys.add(get_trajectory_key(trace))
                frontier.add_trace(trace)
                yield trace

        def measure_within_budget(
            budget_fraction: float, paths: Iterable[OptionPath]
        ) -> Iterator[Trace]:
            for path in paths:
                best_seconds = frontier.best_seconds
                route_seconds = best_seconds if best_seconds < math.inf else initial_timeout
                budget = min(
                    limits.exploration_budget_factor * max(route_seconds, MIN_ROUTE_SECONDS),
                    2 * limits.timeout_seconds,
                )
                budget = min(
                    budget, max(time_budget, MIN_BUDGET_FACTOR * min(best_seconds, initial_timeout))
                )
                if time.perf_counter() - start_time > budget_fraction * budget:
                    return
                if path not in frontier.branches.tried:
                    timeout = (
                        timeout_factor * best_seconds + TIMEOUT_SLACK_SECONDS
                        if best_seconds < math.inf
                        else initial_timeout
                    )
                    yield from measure_path(path, timeout)

        episode = timer.loaded.begin(0)
        seed_routes = rank_seed_routes(agent, episode, win_rates, frontier.rng)
        initial_timeout = max(
            get_initial_timeout(timer.loaded.size), timeout_factor * MIN_ROUTE_SECONDS
        )
        if not (seed_routes and isinstance(agent.policy, UntrainedPolicy)):
            yield from measure_path((), initial_timeout)
        start_time = time.perf_counter()
        yield from measure_within_budget(
            NEW_OPTION_BUDGET_FRACTION, frontier.iterate_new_option_paths()
        )
        yield from measure_within_budget(1, itertools.chain(seed_routes, frontier))
        for route in agent.last_resorts:
            is_available = set(route) <= set(agent.action_space.options)
            is_applicable = is_available and route[0].is_applicable(episode.facts)
            if frontier.best_seconds == math.inf and is_applicable:
                yield from measure_path(
                    tuple(option.key for option in route), limits.timeout_seconds
                )


def get_trajectory_key(trace: Trace) -> tuple[object, ...]:
    """Return a key for deduplication, which changes with the menus and features of a route."""
    return tuple((step.option, step.offered, step.columns) for step in trace.steps)
