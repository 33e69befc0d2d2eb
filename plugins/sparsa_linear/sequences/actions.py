"""The actions of the stage `reuse`. Each ends in `solve_with_setup`."""

import math
import time
from functools import lru_cache

from sparsa import Agent, Failure, Remedy
from sparsa_linear.environment.attempts import run_attempts
from sparsa_linear.environment.linear import AttemptSettings
from sparsa_linear.environment.method_policies import rank_methods
from sparsa_linear.kernels.permutation import build_value_map
from sparsa_linear.operators.setup import Setup
from sparsa_linear.operators.transforms import keeps_symmetry, reapply_transform
from sparsa_linear.sequences.cached_setup import CachedSetup, pad_pattern
from sparsa_linear.sequences.environment import SequenceEnvironment
from sparsa_linear.sequences.setups import (
    adopt_setup,
    check_applies,
    get_cached_setup,
    plan_for_solves,
    record_attempt,
    replay_route,
    restrict_limits,
    solve_with_cached_setup,
    try_new_setup,
)

INDEX_BYTES = 4


def reuse_setup(environment: SequenceEnvironment) -> None:
    cached = get_cached_setup(environment)
    setup = cached.setup
    if not (setup.M.exact and "refinement" in cached.method.action.provides):
        # An iteration checks the limits of its A, which must be those of this call.
        setup = setup._replace(A=setup.A.create_view(environment.system.A.limits))
    with record_attempt(environment, cached.route) as history:
        timing = solve_with_cached_setup(environment, setup, cached.method, history)
    environment.sequence.record_solve(cached, timing)


def iterate_with_stale_setup(environment: SequenceEnvironment) -> None:
    """The transforms move inside M, so A may have any pattern and need not be transformed."""
    cached, A, sequence = get_cached_setup(environment), environment.system.A, environment.sequence
    old, method = cached.setup, cached.method
    setup = Setup((), A, old.compose_preconditioner(), old.preconditioner_option, 0.0)
    if old.M.exact:
        is_definite = A.facts >= {"hermitian", "one_signed_diagonal"}
        is_symmetric = is_definite and all(map(keeps_symmetry, old.transforms))
        agent = environment.agent
        (method,) = agent.parse_route(rank_methods(agent, "fewest-steps", is_symmetric)[0])
    check_applies(method, setup.get_facts(A.facts))
    try:
        with record_attempt(environment, cached.route) as history:
            timing = solve_with_cached_setup(environment, setup, method, history, is_stale=True)
    except Failure as failure:
        if failure.remedy is Remedy.STOP:
            raise
        sequence.cost_model.record_stale_failure(sequence.drift)
        # The failure of a stale M says nothing about A, so it must not lead to the fallbacks.
        raise Failure(str(failure)) from None
    sequence.record_solve(cached, timing)


def refresh_setup(environment: SequenceEnvironment) -> None:
    start_time, sequence, source = time.perf_counter(), environment.sequence, environment.system.A
    route, (transforms, A, M, option, _), method, old_source, value_map = get_cached_setup(
        environment
    )
    if source.nnz < old_source.nnz:
        source = pad_pattern(source, old_source.csr)
    if transforms:
        rows, columns = transforms[0].rows, transforms[0].columns
        if value_map is None and rows is not None and columns is not None:
            value_map = build_value_map(source.csr, rows, columns)
    A = reapply_transform(source, transforms[0], value_map, A) if transforms else source
    check_applies(option, A.facts)
    build_preconditioner = M.refresh or option.function
    del M, old_source
    sequence.discard_setup()
    with record_attempt(environment, route) as history:
        if listener := environment.context.listener:
            listener("precondition", option.text, 0, math.nan)
        A.limits.check_time()
        setup = Setup(transforms, A, build_preconditioner(A), option, 0.0)
        build_seconds = time.perf_counter() - start_time
        environment.context.probe_cache.begin_route(setup.M)
        check_applies(method, setup.get_facts(A.facts))
        timing = solve_with_cached_setup(environment, setup, method, history)
    sequence.store_setup(cached := CachedSetup(route, setup, method, source, value_map))
    sequence.record_solve(cached, timing._replace(build_seconds=build_seconds))


def rebuild_setup(environment: SequenceEnvironment) -> None:
    replay_route(environment, get_cached_setup(environment).route)


def switch_route(environment: SequenceEnvironment) -> None:
    replay_route(environment, environment.sequence.cost_model.find_cheapest_alternative()[1])


def restart_solve(environment: SequenceEnvironment) -> None:
    environment.sequence.discard_setup()
    settings = AttemptSettings(plan_for_solves(environment, environment.expected_solve_count))
    arguments = environment.agent, environment.system, environment.context, environment.route
    start_time = time.perf_counter()
    adopt_setup(environment, *run_attempts(*arguments, settings), start_time, is_final=True)


def build_amortised_setup(environment: SequenceEnvironment) -> None:
    environment.sequence.cost_model.advance_horizon()
    try_new_setup(environment, restrict_limits(environment), frozenset())


def try_factorisation(environment: SequenceEnvironment) -> None:
    """Each factorisation predicts its memory first, so a limit on that refuses one too large."""
    A, model = environment.system.A, environment.sequence.cost_model
    entry_bytes = A.dtype.itemsize + INDEX_BYTES
    max_bytes = model.find_max_fill(A) * entry_bytes
    memory = max_bytes if A.limits.fits_in_memory(max_bytes) else None
    limits = restrict_limits(environment, memory=memory)
    model.record_fill(math.inf)
    try:
        try_new_setup(environment, limits, list_inexact_options(environment.agent))
    except Failure:
        if limits.reserved_bytes > max_bytes:
            model.record_fill(limits.reserved_bytes / entry_bytes)
        raise


@lru_cache(16)
def list_inexact_options(agent: Agent) -> frozenset[str]:
    return frozenset(
        option.key
        for option in agent.action_space.options
        if option.action.stage == "precondition" and "exact" not in option.action.provides
    )


def explore_route(environment: SequenceEnvironment) -> None:
    options, model = environment.agent.action_space.options, environment.sequence.cost_model
    tried = model.statistics.tried_preconditioners
    masked_actions = frozenset(option.key for option in options if option.action.name in tried)
    assert model.route is not None
    start_time, budget = time.perf_counter(), model.get_exploration_budget()
    baseline, has_failed = model.route.mean_solve_seconds, True
    model.end_trial()
    try:
        try_new_setup(environment, restrict_limits(environment, budget), masked_actions)
        model.end_trial(baseline)
        has_failed = False
    finally:
        model.record_exploration(time.perf_counter() - start_time, budget if has_failed else None)
