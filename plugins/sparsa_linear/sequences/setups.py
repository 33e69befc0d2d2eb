"""The steps that the actions of `reuse` share: solve with a cached set-up, or build a new one."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sparsa import Failure, Option, Remedy
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.environment.attempts import record_attempts
from sparsa_linear.environment.linear import (
    AttemptSettings,
    LinearEnvironment,
    get_iteration_settings,
)
from sparsa_linear.environment.setup_solver import create_monitor, solve_with_setup
from sparsa_linear.environment.system import AttemptRecord
from sparsa_linear.operators.setup import Setup
from sparsa_linear.operators.transforms import compose_transforms
from sparsa_linear.sequences.cached_setup import CachedSetup, pad_pattern
from sparsa_linear.sequences.cost_model import LAST_HORIZON, Timing
from sparsa_linear.sequences.environment import SequenceEnvironment

MIN_SECONDS_PER_OPERATION = 1e-9
"""With `pass_work`, this gives about the time of the cheapest step."""


def get_cached_setup(environment: SequenceEnvironment) -> CachedSetup:
    assert environment.sequence.cached is not None
    return environment.sequence.cached


def check_applies(option: Option, facts: frozenset[str]) -> None:
    if not facts.issuperset(option.action.needs):
        raise Failure(f"{option.action.name} no longer applies", Remedy.REFUSED)


def plan_for_solves(environment: SequenceEnvironment, solve_count: float) -> int:
    """Return the right-hand sides that a set-up for `solve_count` solves will serve."""
    return int(min(solve_count * len(environment.system.columns), LAST_HORIZON))


@contextmanager
def record_attempt(environment: SequenceEnvironment, route: str) -> Iterator[list[float]]:
    """Provide the history of an attempt on a cached `route`, and record it however it ends."""
    history: list[float] = []
    failure = None
    try:
        yield history
    except Exception as error:
        cause = str(error) or type(error).__name__
        is_final = isinstance(error, Failure) and error.remedy is Remedy.STOP
        failure = Failure(cause if is_final else f"{environment.action_name}: {cause}")
        raise
    finally:
        environment.records.append(AttemptRecord(route, failure, history))


def solve_with_cached_setup(
    environment: SequenceEnvironment,
    setup: Setup,
    method: Option,
    history: list[float],
    is_stale: bool = False,
) -> Timing:
    """Iterate without a policy, for as long as that is cheaper than a new set-up."""
    start_time, context = time.perf_counter(), environment.context
    _, max_steps = get_iteration_settings(environment.agent.flowchart)
    max_steps = min(max_steps, environment.sequence.cost_model.get_max_steps(is_stale))
    environment.system.A.limits.check_time()
    if context.listener:
        context.listener("iterate", method.text, 0, math.nan)
    monitor = create_monitor(setup, method, context.listener, history, max_steps)
    for _ in solve_with_setup(environment.system, setup, monitor, context):
        pass
    return Timing(0.0, 0.0, time.perf_counter() - start_time, monitor.product_count)


def replay_route(environment: SequenceEnvironment, route: str) -> None:
    """Follow a `route` that has been measured. It fails once it costs far more than it did."""
    start_time, sequence, agent = time.perf_counter(), environment.sequence, environment.agent
    A, costs, setup_matrix = (
        environment.system.A,
        sequence.cost_model.statistics.routes[route],
        None,
    )
    step_seconds = A.pass_work * MIN_SECONDS_PER_OPERATION
    max_steps = 100 + int(4 * (costs.setup_seconds + costs.mean_solve_seconds) / step_seconds)
    if sequence.cached:
        setup_matrix = pad_pattern(
            A, sequence.snapshot.get_stored_pattern(), sequence.cached.source.csr
        )
    sequence.discard_setup()
    settings = AttemptSettings(max_steps=max_steps, setup_matrix=setup_matrix)
    linear = LinearEnvironment(environment.system, environment.context, agent.flowchart, settings)
    try:
        walk = agent.walk(linear, agent.parse_route(route))
        adopt_setup(environment, *record_attempts([walk], linear), start_time)
    except (Failure, ValueError):
        sequence.cost_model.record_route_failure(route)
        raise


def restrict_limits(
    environment: SequenceEnvironment, seconds: float = math.inf, memory: float | None = None
) -> ResourceLimits:
    """Return the limits of an optional attempt, which leave half of the caller's time."""
    limits, now = environment.system.A.limits, time.perf_counter()
    return limits.restrict(min(now + seconds, (now + limits.deadline) / 2), memory)


def try_new_setup(
    environment: SequenceEnvironment, limits: ResourceLimits, masked_actions: frozenset[str]
) -> None:
    """Make one attempt for a long run under `limits`. If it fails, the present set-up remains."""
    start_time, agent, system = time.perf_counter(), environment.agent, environment.system
    model = environment.sequence.cost_model
    measured_routes = agent.parse_available_routes([*model.statistics.routes])
    settings = AttemptSettings(
        plan_for_solves(environment, model.estimate_setup_lifetime()),
        refused_preconditioners={
            option.action.name for route in measured_routes for option in route
        },
    )
    system = system._replace(A=system.A.create_view(limits))
    linear = LinearEnvironment(system, environment.context, agent.flowchart, settings)
    try:
        walk = agent.walk(linear, masked_actions=masked_actions)
        adopt_setup(environment, *record_attempts([walk], linear), start_time)
    except Failure as failure:
        if failure.remedy is Remedy.STOP and limits.has_time(0):
            raise
        raise Failure(str(failure), Remedy.REFUSED) from None


def adopt_setup(
    environment: SequenceEnvironment,
    records: list[AttemptRecord],
    linear: LinearEnvironment,
    start_time: float,
    is_final: bool = False,
) -> None:
    """Cache the set-up of the last of `records`, or raise its failure. `linear` made them."""
    sequence, (route, failure, _) = environment.sequence, records[-1]
    remedy = failure and failure.remedy
    if linear.preconditioner_option and remedy not in (Remedy.STOP, Remedy.REFUSED):
        sequence.cost_model.record_tried(linear.preconditioner_option.action.name)
    if is_final or remedy is not Remedy.REFUSED:
        environment.records.extend(records)
    if failure:
        raise Failure(str(failure), Remedy.STOP if is_final else failure.remedy)
    setup, method, monitor = linear.setup, linear.method, linear.monitor
    if not (setup and method and monitor):
        return  # The caller's own flowchart may solve in some other way.
    setup = setup._replace(transforms=compose_transforms(setup.transforms, setup.A.n))
    cached = CachedSetup(route, setup, method, linear.settings.setup_matrix or linear.system.A)
    setup_seconds = linear.setup_end_time - start_time
    iteration_seconds = time.perf_counter() - linear.setup_end_time
    timing = Timing(setup_seconds, setup.build_seconds, iteration_seconds, monitor.product_count)
    sequence.record_solve(cached, timing)
    sequence.store_setup(cached)
