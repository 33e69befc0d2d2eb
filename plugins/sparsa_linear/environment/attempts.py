"""Run the agent on a system: by the caller's route, by the caller's hints, or freely."""

from contextlib import suppress

from sparsa import Agent, Option, Walk
from sparsa_linear.environment.linear import DEFAULT_SETTINGS, AttemptSettings, LinearEnvironment
from sparsa_linear.environment.method_policies import rank_methods
from sparsa_linear.environment.system import AttemptRecord, LinearSystem, SolveContext
from sparsa_linear.operators.cpu_operator import CpuOperator
from sparsa_linear.operators.hints import NO_HINTS
from sparsa_linear.operators.matrix_free import is_hermitian


def run_attempts(
    agent: Agent,
    system: LinearSystem,
    context: SolveContext,
    route: str | None,
    settings: AttemptSettings = DEFAULT_SETTINGS,
) -> tuple[list[AttemptRecord], LinearEnvironment]:
    """Return the attempts, and the environment in the state in which the last one ended.

    If the attempts by the caller's hints fail, the agent starts again without them.
    """
    environment = LinearEnvironment(system, context, agent.flowchart, settings)
    if route is not None:
        return record_attempts([agent.walk(environment, agent.parse_route(route))], environment)
    if system.A.hints is NO_HINTS:
        return record_attempts(agent.run(environment), environment)
    walks: list[Walk] = []
    for hinted_route in list_hinted_routes(agent, system.A):
        if walks:
            environment.restart()
        walks.append(agent.walk(environment, hinted_route))
        if walks[-1].is_final:
            return record_attempts(walks, environment)
    unhinted_system = system._replace(A=system.A.remove_hints())
    later_records, last_environment = run_attempts(agent, unhinted_system, context, None, settings)
    return record_attempts(walks, environment)[0] + later_records, last_environment


def record_attempts(
    walks: list[Walk], environment: LinearEnvironment
) -> tuple[list[AttemptRecord], LinearEnvironment]:
    pairs = zip(walks, environment.histories, strict=True)
    records = [AttemptRecord(walk.route, walk.failure, history) for walk, history in pairs]
    return records, environment


def list_hinted_routes(agent: Agent, A: CpuOperator) -> list[tuple[Option, ...] | None]:
    """Return the routes that use the caller's M. None leaves the choice to the policy."""
    if (apply := A.hints.preconditioner) is None:
        return [None]
    is_symmetric = False
    with suppress(Exception):  # The route will meet the same error, and report it.
        is_symmetric = "hermitian" in A.facts and is_hermitian(apply, A.n, A.dtype)
    # The cheapest method comes first, and then the most robust.
    methods = rank_methods(agent, "short-recurrences", is_symmetric)
    routes = [f"given > {method}" for method in methods[:1] + methods[1:][-1:]]
    return [*agent.parse_available_routes(routes)] or [None]
