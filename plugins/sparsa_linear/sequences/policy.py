"""When to renew a set-up: the rule of optimal replacement, on the costs of a `CostModel`.

A set-up and the solves that use it form a cycle. One more solve on it pays as long as it costs
less than the cycle's mean, set-up included.
"""

import math
from collections.abc import Callable

import numpy as np

from sparsa import Menu
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.sequences.components import FORECAST_COLUMNS, INVESTMENT_COLUMNS, SEQUENCE
from sparsa_linear.sequences.cost_model import FIRST_HORIZON

RESTART_COST_FACTOR = 2.0
"""A restart may well lead to the same route, so it must promise this much gain."""
EXPECTED_ITERATION_SAVING = 0.5
"""The fraction of its iteration time that a set-up for many right-hand sides is assumed to save."""


class LeastCost:
    """A score is minus the predicted seconds of the solve, plus what it gains for later ones."""

    flowchart = SEQUENCE.name

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        names = [option.action.name for option in menu.options]
        columns = [column for feature in menu.features for column in feature.columns]
        indices = np.array([*map(columns.index, FORECAST_COLUMNS | INVESTMENT_COLUMNS)])

        def score(features: FloatArray) -> FloatArray:
            fresh, drifted, build, setup, first, cycle, solves, rival, *rest = features[
                indices
            ].tolist()
            costs = {
                "keep": fresh,
                "stale": drifted,
                "refresh": (cycle + build) / solves,
                "rebuild": (cycle + setup) / solves,
                "switch": rival,
                "restart": RESTART_COST_FACTOR * (setup + first),
            }
            if upgrade := select_setup_upgrade(names, fresh, *rest):
                name, gain = upgrade
                costs[name] = min(costs.values()) - gain
            return np.array([-costs.get(name, math.inf) for name in names])

        return score


def select_setup_upgrade(
    names: list[str],
    iteration_seconds: float,
    factorisation_gain: float,
    remaining_solves: float,
    setup_lifetime: float,
    next_horizon: float,
    exploration_budget: float,
) -> tuple[str, float] | None:
    """Return the one of `names` whose gain is best founded, with that gain in seconds."""
    if factorisation_gain and "factorise" in names:
        return "factorise", factorisation_gain
    if remaining_solves >= next_horizon and setup_lifetime >= FIRST_HORIZON and "invest" in names:
        return "invest", EXPECTED_ITERATION_SAVING * iteration_seconds * setup_lifetime
    if exploration_budget and "explore" in names:
        return "explore", exploration_budget
    return None
