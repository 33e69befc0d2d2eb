"""The flowchart of a `Solver`. The agent of `solve` chooses whatever it sets up."""

from collections.abc import Iterator

from sparsa import Action, Component, Feature, Flowchart, Policy, Stage, hookimpl

SEQUENCE = Flowchart(
    "sequence",
    summary="Reuse the last set-up of a linear system, or build another",
    stages=(Stage("reuse"),),
    reward="time",
    failures=3,
    last_resorts=("restart",),
)

FORECAST_COLUMNS = {
    "fresh": "seconds to iterate with an up-to-date M",
    "drifted": "seconds to iterate with M as it is",
    "build": "seconds to build M on the old analysis",
    "setup": "seconds to build a set-up with nothing reused",
    "first": "seconds that the route's first iteration took",
    "cycle_cost": "seconds of all iterations since M was built",
    "cycle_solves": "solves since M was built",
    "rival": "seconds of a solve by the best other route, with its share of the set-up",
}
INVESTMENT_COLUMNS = {
    "factorisation_gain": "seconds that complete factors would save over their lifetime",
    "remaining_solves": "the expected rest of the run, in solves with nothing reused",
    "setup_lifetime": "those of them that a new set-up would serve",
    "next_horizon": "the next count of right-hand sides for which a route has not been chosen",
    "exploration_budget": "seconds that a trial of another route may take",
}

ACTIONS = {
    "keep": ("reuse_setup", "unchanged", "Use the factors or the preconditioner as they are"),
    "stale": (
        "iterate_with_stale_setup",
        "outdated",
        "Precondition by the set-up of earlier values",
    ),
    "refresh": ("refresh_setup", "same_pattern", "Set up for the new values on the old analysis"),
    "rebuild": ("rebuild_setup", "new_pattern", "Follow the same route on the new pattern"),
    "switch": ("switch_route", "rival", "Follow the cheapest other route that has been measured"),
    "invest": ("build_amortised_setup", "iterative", "Ask the policy for a set-up for many solves"),
    "factorise": ("try_factorisation", "iterative", "Ask the policy for complete factors"),
    "explore": ("explore_route", "free_route", "Try the policy's best unmeasured preconditioner"),
    "restart": ("restart_solve", "", "Start again, as solve does"),
}


@hookimpl
def sparsa_components() -> Iterator[Component]:
    yield SEQUENCE
    for name, (function, needs, summary) in ACTIONS.items():
        target = f"sparsa_linear.sequences.actions:{function}"
        yield Action(
            name, stage="reuse", target=target, needs=tuple(needs.split()), summary=summary
        )
    yield Feature(
        "forecast",
        stages=("reuse",),
        target="sparsa_linear.sequences.environment:compute_forecast_features",
        columns=tuple(FORECAST_COLUMNS),
        summary="What each part of a solve has cost in this sequence",
    )
    yield Feature(
        "investment",
        stages=("reuse",),
        target="sparsa_linear.sequences.environment:compute_investment_features",
        columns=tuple(INVESTMENT_COLUMNS),
        summary="What a costlier set-up could gain in the rest of this sequence",
    )
    yield Policy(
        "least-cost",
        flowchart=SEQUENCE.name,
        target="sparsa_linear.sequences.policy:LeastCost",
        summary="Reuses a set-up for as long as that lowers the mean cost of a solve",
    )
