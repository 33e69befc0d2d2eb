"""Rule-based policies. Each computes a desired count, and a full pool is shared pro rata."""

import math
from collections.abc import Callable

import numpy as np

from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.observation import Situation, Valuer

HPA_UTILISATION = 0.6
HPA_TOLERANCE = 0.1
HPA_WINDOW_SECONDS = 300
HPA_PERIOD_SECONDS = 15
KNATIVE_UTILISATION = 0.7
KNATIVE_WINDOW_SECONDS = 60
KNATIVE_PANIC_RATIO = 2


def build_rule_policy(compute_count: Callable[[Situation], float], name: str) -> Valuer:
    """Return a policy whose values peak at `compute_count(observation)`, with reason `name`."""

    def compute_values(observation: Situation, servers: FloatArray) -> FloatArray:
        desired_count = compute_count(observation)
        return -((servers - desired_count) ** 2) / max(desired_count, 1)

    return Valuer(compute_values, lambda _: name)


def build_random(seed: int = 0) -> Valuer:
    """Return a policy that gives each count a random value."""
    rng = np.random.default_rng(seed)
    return Valuer(lambda _, servers: rng.random(len(servers)), lambda _: "random")


def build_static() -> Valuer:
    """Return a policy that keeps the current server count."""
    return build_rule_policy(lambda observation: observation.server_count, "static")


def build_hpa() -> Valuer:
    """Return the policy of Kubernetes' Horizontal Pod Autoscaler (HPA)."""
    return build_rule_policy(compute_hpa_count, "HPA rule")


def build_knative() -> Valuer:
    """Return the policy of Knative's autoscaler."""
    return build_rule_policy(compute_knative_count, "Knative rule")


def get_recent_rates(observation: Situation, seconds: float) -> FloatArray:
    """Return the known rates of the last `seconds`, newest first."""
    rates = observation.rates[: math.ceil(seconds / observation.interval)]
    return rates[~np.isnan(rates)]


def compute_hpa_count(observation: Situation) -> float:
    """Return the HPA's count, with its default tolerance, scale-down window and growth limit."""
    current_count = max_count = observation.server_count
    rates = get_recent_rates(observation, HPA_WINDOW_SECONDS)
    required_counts = rates / (HPA_UTILISATION * observation.capacity)
    is_within_tolerance = abs(required_counts - current_count) <= HPA_TOLERANCE * current_count
    desired_counts = np.where(is_within_tolerance, current_count, np.ceil(required_counts))
    for _ in range(min(math.ceil(observation.interval / HPA_PERIOD_SECONDS), 20)):
        max_count = max(2 * max_count, max_count + 4)
    return min(max(desired_counts[0], min(current_count, desired_counts.max())), max_count)


def compute_knative_count(observation: Situation) -> float:
    """Return Knative's count: the mean over the stable window, falling by at most half.

    In panic mode, the count follows the highest rate in that window and does not fall.
    """
    rates = get_recent_rates(observation, KNATIVE_WINDOW_SECONDS)
    required_counts = rates / (KNATIVE_UTILISATION * observation.capacity)
    stable_count = max(np.ceil(required_counts.mean()), observation.ready // 2)
    if np.ceil(required_counts.max()) >= KNATIVE_PANIC_RATIO * max(observation.ready, 1):
        return max(stable_count, np.ceil(required_counts.max()), observation.server_count)
    return stable_count
