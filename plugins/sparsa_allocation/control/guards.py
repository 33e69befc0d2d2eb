"""Safety rules that raise a policy's server counts while the pool has unallocated servers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sparsa_allocation.core.application import (
    SEVERE_LATENCY_RATIO,
    SUSTAINED_INTERVAL_COUNT,
    Application,
)
from sparsa_allocation.core.load_limit import (
    MAX_LOAD_REDUCTION_WITHOUT_UNSERVED,
    MAX_UNSERVED_FRACTION,
)

OVERLOADED = "overloaded"
"""The reason of the lower bounds that take priority over all others."""
LOAD_SURGE_RATIO = 1.25
"""A load above this multiple of the last healthy load is enough to explain an SLO violation."""
STEADY_RATE_FRACTION = 0.96
"""A steady rate keeps the servers of its last scale-up until it falls to this fraction."""


@dataclass(frozen=True)
class Allocation:
    """The share of the pool that one application receives in one interval."""

    application: Application
    count: int
    preferred_count: int
    """The count that the policy values most, regardless of other applications."""
    guard_reasons: tuple[str, ...] = ()
    """The reason of each guard that raised `count`."""


def apply_guards(allocations: Sequence[Allocation], available_servers: int) -> list[Allocation]:
    """Return `allocations` with each count raised towards its lower bounds.

    The total stays within `available_servers`. Overloaded applications are served first.
    """
    bounds = [
        (index, min(bound, allocation.application.max_servers), reason)
        for index, allocation in enumerate(allocations)
        for bound, reason in compute_lower_bounds(allocation)
    ]
    guarded = list(allocations)
    spare_count = available_servers - sum(allocation.count for allocation in allocations)
    for index, bound, reason in sorted(bounds, key=lambda entry: entry[2] != OVERLOADED):
        allocation = guarded[index]
        if (increase := min(bound - allocation.count, spare_count)) > 0:
            guarded[index] = replace(
                allocation,
                count=allocation.count + increase,
                guard_reasons=(*allocation.guard_reasons, reason),
            )
            spare_count -= increase
    return guarded


def compute_lower_bounds(allocation: Allocation) -> Iterator[tuple[int, str]]:
    """Yield each lower bound on the count of `allocation` with its reason, most urgent first."""
    application = allocation.application
    observation, load_limit = application.observation, application.load_limit
    rate, latency, unserved = observation.rate, observation.latency, observation.unserved
    ready, current_count = observation.ready, round(observation.server_count)
    is_slow = latency > observation.latency_target
    if rate > 0 and ready == 0:
        yield max(current_count, 1), OVERLOADED
    if load_limit.violation_count:
        yield allocation.preferred_count, OVERLOADED
    is_capacity_limited = load_limit.is_capacity_limited(observation.loads[0], unserved)
    # A low error rate at a healthy latency must not add a server in every interval.
    if is_capacity_limited and unserved > (0 if is_slow else MAX_UNSERVED_FRACTION):
        yield max(current_count, math.floor(ready / (1 - min(unserved, 0.9))) + 1), OVERLOADED
    if is_capacity_limited and latency > SEVERE_LATENCY_RATIO * observation.latency_target:
        yield max(current_count, round(ready) + 1, compute_doubled_count(application)), OVERLOADED
    elif is_slow:
        yield current_count, "latency is above its target"
    elif unserved > MAX_UNSERVED_FRACTION:
        yield current_count, "requests go unserved"
    if math.isnan(latency) and rate > 0:
        yield current_count, "latency is missing, so not scaling down"
    if rate == 0 and (observation.rates[:SUSTAINED_INTERVAL_COUNT] > 0).any():
        yield current_count, "a rate of zero may be a gap in the metrics"
    if application.is_warming_up:
        yield current_count, "too little history to scale down"
    # The cap keeps intermittent faults from raising the count without bound.
    count_at_limit = min(
        math.ceil(rate / load_limit.max_load - 1e-9),
        MAX_LOAD_REDUCTION_WITHOUT_UNSERVED * allocation.preferred_count,
    )
    yield count_at_limit, "fewer servers lately broke the target"
    decrease = current_count - max(allocation.count, count_at_limit)
    is_steady = application.steady_rate >= STEADY_RATE_FRACTION * application.rate_at_scale_up
    if is_steady and decrease <= 1 + current_count / 10:
        yield current_count, "demand is steady"


def compute_doubled_count(application: Application) -> int:
    """Return the next count of a doubling search for enough servers, or 0 if none is needed.

    Without `unserved`, a timeout does not show how severe an overload is.
    """
    observation, load_limit = application.observation, application.load_limit
    load, healthy_load = observation.loads[0], load_limit.last_healthy_load
    if not math.isnan(observation.unserved) or load_limit.violation_count < 2:
        return 0
    if not load_limit.is_within_limit(load):
        return 0  # The count that the load limit requires has not been tried yet.
    is_surge = load > LOAD_SURGE_RATIO * healthy_load
    max_reduction = 1 if is_surge else MAX_LOAD_REDUCTION_WITHOUT_UNSERVED
    return math.ceil(min(2 * observation.ready, max_reduction * observation.rate / healthy_load))
