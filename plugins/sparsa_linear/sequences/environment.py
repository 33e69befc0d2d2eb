"""One solve of a sequence, as the environment of the agent that chooses what to reuse."""

from collections.abc import Mapping
from functools import cache

from sparsa import Agent, Option
from sparsa_linear.environment.system import AttemptRecord, LinearSystem, SolveContext
from sparsa_linear.sequences.sequence_cache import SequenceState


class SequenceEnvironment:
    """Each action solves `system`, and appends its attempts to `records`.

    `agent` is that of `solve`, and `route` is the caller's route, if there is one.
    """

    def __init__(
        self,
        sequence: SequenceState,
        system: LinearSystem,
        context: SolveContext,
        agent: Agent,
        route: str | None,
        expected_solve_count: int,
    ) -> None:
        self.sequence, self.system, self.context = sequence, system, context
        self.agent, self.route, self.expected_solve_count = agent, route, expected_solve_count
        self.records: list[AttemptRecord] = []
        self.action_name = ""
        self.restart()

    def act(self, option: Option) -> bool:
        self.action_name = option.action.name
        option.function(self)
        return True

    def restart(self) -> None:
        sequence, is_free = self.sequence, self.route is None
        cached, model = sequence.cached, sequence.cost_model
        has_routes = is_free and len(model.statistics.routes) > 1
        has_alternative_route = has_routes and bool(model.find_cheapest_alternative()[1])
        # A pseudo-inverse is of no use for any other matrix.
        if cached is None or (sequence.drift and cached.setup.M.singular):
            self.facts = select_facts(rival=has_alternative_route)
            return
        self.facts = select_facts(
            unchanged=not sequence.drift,
            outdated=sequence.drift > 0,
            same_pattern=sequence.drift > 0 and sequence.has_same_pattern,
            new_pattern=not sequence.has_same_pattern,
            rival=has_alternative_route,
            iterative=is_free and not cached.setup.M.exact,
            free_route=is_free,
        )

    def measures(self) -> Mapping[str, float]:
        history = self.records[-1].history if self.records else []
        return {"iterations": len(history), "residual": history[-1] if history else 1.0}


@cache
def select_facts(**conditions: bool) -> frozenset[str]:
    return frozenset(fact for fact, holds in conditions.items() if holds)


def compute_forecast_features(environment: SequenceEnvironment) -> list[float]:
    return environment.sequence.cost_model.predict_costs(environment.sequence.drift)


def compute_investment_features(environment: SequenceEnvironment) -> list[float]:
    """Return zeros for the actions that do not apply."""
    cached, model = environment.sequence.cached, environment.sequence.cost_model
    budget = model.get_exploration_budget() if "free_route" in environment.facts else 0.0
    if cached is None or "iterative" not in environment.facts:
        return [0.0, 0.0, 0.0, model.next_horizon, budget]
    return [
        model.estimate_factorisation_gain(cached.setup.A, model.fill_entries),
        model.estimate_remaining_solves(),
        model.estimate_setup_lifetime(),
        model.next_horizon,
        budget,
    ]
