"""The order in which training measures a flowchart's seed routes (`openings`)."""

import math
import random
from collections.abc import Sequence

from sparsa.core.action_space import Option
from sparsa.core.agent import Agent
from sparsa.core.environment import Episode
from sparsa.experience.records import OptionPath, Trace
from sparsa.measurement.route_timer import sum_seconds

COUNT_DECAY = 0.97
WIN_TIME_RATIO = 1.4


class RouteWinRates:
    """The exponentially decayed rate at which each route prefix was near the best.

    Instances grow during training, and the behaviour policy has seen only the smaller ones. By its
    scores alone, a route that wins only on large instances would never be measured.
    """

    def __init__(self) -> None:
        self.trial_counts: dict[OptionPath, float] = {}
        self.win_counts: dict[OptionPath, float] = {}

    def update(self, traces: Sequence[Trace]) -> None:
        best_seconds = min(
            (sum_seconds(trace.steps) for trace in traces if not trace.failure), default=math.inf
        )
        trial_counts = {path: COUNT_DECAY * count for path, count in self.trial_counts.items()}
        win_counts = {path: COUNT_DECAY * count for path, count in self.win_counts.items()}
        has_won = {trace.path[:k]: False for trace in traces for k in range(1, 4)}
        for trace in traces:
            if not trace.failure and sum_seconds(trace.steps) <= WIN_TIME_RATIO * best_seconds:
                has_won |= {trace.path[:k]: True for k in range(1, 4)}
        for path, won in has_won.items():
            trial_counts[path] = trial_counts.get(path, 0) + 1
            win_counts[path] = win_counts.get(path, 0) + (1 if won else 0)
        # The dicts are replaced and not mutated, since another thread may be pickling them.
        self.trial_counts, self.win_counts = trial_counts, win_counts

    def get_win_rate(self, path: OptionPath) -> float:
        return (self.win_counts.get(path[:3], 0) + 0.2) / (self.trial_counts.get(path[:3], 0) + 0.5)


def list_seed_routes(agent: Agent, facts: frozenset[str]) -> list[tuple[Option, ...]]:
    """Return the applicable seed routes. Of those that differ only in the last step, keep one.

    Only the first and last steps are checked against `facts`, because a step may establish the
    facts that the next one needs.
    """
    routes: dict[tuple[Option, ...], tuple[Option, ...]] = {}
    for route in agent.parse_available_routes(agent.flowchart.openings):
        is_applicable = route[0].is_applicable(facts) and facts.issuperset(route[-1].action.needs)
        if is_applicable and set(route).issubset(agent.action_space.options):
            routes.setdefault(route[:-1], route)
    return list(routes.values())


def rank_seed_routes(
    agent: Agent, episode: Episode, win_rates: RouteWinRates, rng: random.Random
) -> list[OptionPath]:
    """Order the seed routes by win rate and by the score of their first step, with noise.

    Routes that share their first steps share a win rate.
    """
    junction = agent.start(episode.facts)
    if not junction.menu.options:
        return []
    # Score even without seed routes, so that the policy's code loads outside the timed children.
    scores = junction.score(junction.observe(episode))
    ranks = {
        option: (scores > score).sum()
        for option, score in zip(junction.menu.options, scores, strict=True)
    }
    priorities = {}
    for route in list_seed_routes(agent, episode.facts):
        path, rank = tuple(option.key for option in route), ranks.get(route[0], 0)
        priorities[path] = (
            win_rates.get_win_rate(path[:-1]) * (1 + rank) ** -0.7 * rng.lognormvariate(0, 0.5)
        )
    return sorted(priorities, key=lambda path: -priorities[path])
