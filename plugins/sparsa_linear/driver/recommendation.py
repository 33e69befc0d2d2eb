"""`recommend`: rank routes by their predicted cost, without solving."""

import copy
import heapq
import itertools
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sparsa import Catalogue, Failure, Junction, Option
from sparsa_linear.core.protocols import RightHandSide
from sparsa_linear.driver.agents import PolicyChoice, get_agent
from sparsa_linear.driver.options import RTOL
from sparsa_linear.environment.linear import LinearEnvironment, build_environment
from sparsa_linear.operators.csr_matrix import build_matrix
from sparsa_linear.verification.criteria import build_error_bound_criterion

MAX_TRANSFORM_COUNT = 12
FIXED_SECONDS, SECONDS_PER_PASS_WORK = 1.2e-4, 5e-9
"""The validation and analysis of the input, which precede the policy's first decision."""
MAX_SECONDS = 1e12
"""Beyond this a score is only a rank, of an option for which the policy predicts nothing."""


class Recommendation(NamedTuple):
    """A route with its predicted cost.

    Attributes
    ----------
    route : str
        The route, as the option `route` takes it.
    seconds : float
        The predicted cost. For a policy trained on time, it is seconds on the training machine.
    """

    route: str
    seconds: float


def recommend(
    A: Any, k: int = 3, *, policy: PolicyChoice = None, catalogue: Catalogue | None = None
) -> list[Recommendation]:
    """Rank the routes that the policy expects to be cheapest, without solving.

    Scalings and orderings are computed, since the policy observes their results. Nothing is
    factorised.

    Parameters
    ----------
    A : sparse matrix or array_like
        A square matrix.
    k : int
        The number of routes. Each has a different preconditioner.
    policy : str, path or scorer, optional
        As for `solve`.
    catalogue : Catalogue, optional
        As for `solve`.

    Returns
    -------
    list of Recommendation
        In order of predicted cost. The first is the route that `solve` tries first.
    """
    if k < 1:
        raise ValueError(f"k is {k}, but must be at least 1.")
    agent, matrix = get_agent(policy, catalogue), build_matrix(A)
    column, criterion = RightHandSide(np.ones(matrix.n), 1.0, 0), build_error_bound_criterion(RTOL)
    environment = build_environment(matrix, [column], criterion, agent.flowchart)
    recommendations: dict[str, Recommendation] = {}
    # A best-first search. Each departure from the best option adds its predicted loss.
    queue: list[tuple[float, int, Junction, LinearEnvironment, Option]] = []
    analysis_seconds = FIXED_SECONDS + SECONDS_PER_PASS_WORK * matrix.pass_work
    tie_breaker = itertools.count()

    def push_options(
        junction: Junction, environment: LinearEnvironment, cost: float | None
    ) -> None:
        if junction.menu.options:
            costs = -junction.score(junction.observe(environment)) * matrix.pass_work
            costs += 0 if cost is None else cost - costs.min()
            for option, total in zip(junction.menu.options, costs.tolist(), strict=True):
                heapq.heappush(queue, (total, next(tie_breaker), junction, environment, option))

    push_options(agent.start(environment.facts), environment, None)
    transform_count = 0
    while queue and len(recommendations) < k:
        cost, _, junction, environment, option = heapq.heappop(queue)
        if recommendations and cost > MAX_SECONDS:
            break
        if option.action.stage == "precondition":
            exact = set(option.action.provides) & {"exact"}
            junction = junction.after(option, environment.facts | exact)
            if option.action.name not in recommendations and junction.menu.options:
                route = junction.after(junction.select_option(environment), environment.facts).route
                recommendations[option.action.name] = Recommendation(
                    route, max(cost, 0) + analysis_seconds
                )
        elif (transform_count := transform_count + 1) <= MAX_TRANSFORM_COUNT:
            environment = copy.copy(environment)
            with suppress(Failure):
                environment.act(option)
                push_options(junction.after(option, environment.facts), environment, cost)
    return list(recommendations.values())
