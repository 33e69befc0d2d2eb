"""The comparison of a new policy with an old one, on held-out instances."""

import hashlib
import math
import statistics
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from sparsa.measurement.instance import Instance
from sparsa.measurement.limits import MeasurementLimits
from sparsa.measurement.policy_timer import time_policies
from sparsa.measurement.workers import AgentSpec, Write, build_agent

MAX_HELD_OUT = 40
REPEAT_BUDGET_SECONDS = 0.5
TIE_TOLERANCE = 0.05
"""Returns within this relative difference are tied, because timings vary by as much."""

Returns = tuple[float | None, float | None]
"""The returns of the old and the new policy on one instance, or None if it was not solved."""


class Comparison(NamedTuple):
    held_out: int
    old_solved: int
    new_solved: int
    wins: int
    losses: int
    cost_ratio: float | None
    """The geometric mean of new over old cost where both solve, or None if a return is ≥ 0."""
    better: bool

    @classmethod
    def from_returns(cls, returns: Sequence[Returns]) -> "Comparison":
        """Summarise `returns`. Better means more solved, or as many with a significant gain."""
        old_solved, new_solved = (sum(pair[k] is not None for pair in returns) for k in (0, 1))
        solved_pairs = [(a, b) for a, b in returns if a is not None and b is not None]
        gains = [2 * (b - a) / (abs(a) + abs(b) or 1) for a, b in solved_pairs]
        is_mixed = len(gains) > 1 and min(gains) < -TIE_TOLERANCE
        standard_error = statistics.stdev(gains) / math.sqrt(len(gains)) if is_mixed else 0
        has_gain = bool(gains) and statistics.fmean(gains) > max(TIE_TOLERANCE, standard_error)
        are_costs = solved_pairs and all(max(pair) < 0 for pair in solved_pairs)
        ratio = statistics.geometric_mean(b / a for a, b in solved_pairs) if are_costs else None
        wins = sum(gain > TIE_TOLERANCE for gain in gains) + new_solved - len(solved_pairs)
        losses = sum(gain < -TIE_TOLERANCE for gain in gains) + old_solved - len(solved_pairs)
        return cls(
            len(returns),
            old_solved,
            new_solved,
            wins,
            losses,
            ratio,
            new_solved > old_solved or (new_solved == old_solved and has_gain),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the `validation` entry of a policy file's provenance."""
        return {
            "held_out": self.held_out,
            "old_solved": self.old_solved,
            "new_solved": self.new_solved,
            "wins": self.wins,
            "losses": self.losses,
            "cost_ratio": self.cost_ratio,
            "better": self.better,
        }

    def __str__(self) -> str:
        cost = "" if self.cost_ratio is None else f", at {self.cost_ratio:.2f} times the cost"
        return (
            f"Held out: {self.held_out}. The new policy solves {self.new_solved} and the old "
            f"{self.old_solved}. The new wins {self.wins} and loses {self.losses}{cost}. "
            f"It is {'better' if self.better else 'no better'}."
        )


def select_held_out(
    instances: Sequence[Instance], fraction: float, logged_names: Collection[str]
) -> list[Instance]:
    """Select unlogged instances by a hash of their names, so that a resumed run agrees."""
    candidates = [instance for instance in instances if instance.name not in logged_names]
    candidates.sort(key=lambda instance: hashlib.sha256(instance.name.encode()).digest())
    return candidates[: min(int(fraction * len(instances)), MAX_HELD_OUT)]


def compare_on_instance(
    agent_specs: Sequence[AgentSpec],
    instance: Instance,
    reward: Callable[..., float],
    limits: MeasurementLimits,
    write: Write,
) -> Returns:
    """Return the best return that each of two policies obtains in a few runs on `instance`."""
    timings = time_policies(
        [build_agent(spec) for spec in agent_specs],
        instance,
        limits,
        timeout=1.25 * limits.timeout_seconds + 2 * REPEAT_BUDGET_SECONDS,
        should_stop=lambda times: sum(times) > REPEAT_BUDGET_SECONDS,
        record_steps=True,
    )
    old_return, new_return = (
        max(
            (float(sum(map(reward, run.step_measures))) for run in runs if run.attempt_count),
            default=None,
        )
        for runs, _ in timings
    )
    return old_return, new_return
