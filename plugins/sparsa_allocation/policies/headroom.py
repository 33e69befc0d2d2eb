"""The default untrained policy: the queueing model, with headroom for changes in demand."""

import math

import numpy as np

from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.observation import Situation, Valuer
from sparsa_allocation.inputs.fleet import count_startup_intervals
from sparsa_allocation.models.forecast import NORMAL_SCORES, QUANTILE_PROBABILITIES
from sparsa_allocation.models.latency import LatencyModel
from sparsa_allocation.policies.queueing import (
    SERVER_COUNT_EPSILON,
    compute_rewards,
    explain_capacity,
    prevent_starvation,
)

SWITCHING_COST = 0.1
"""The cost of changing the count, as a fraction of a server's cost. It prevents flapping."""
PRIOR_RELATIVE_CHANGE, PRIOR_SAMPLE_COUNT = 0.1, 3
"""The prior standard deviation of relative demand changes, and its weight in samples."""


def compute_switching_costs(observation: Situation, servers: FloatArray) -> FloatArray:
    """Return the cost of changing to each count in `servers`, in units of a server's cost."""
    return np.where(servers == observation.server_count, 0.0, SWITCHING_COST)


def compute_headroom_values(observation: Situation, servers: FloatArray) -> FloatArray:
    """Return the expected reward of each count in `servers` one start-up time ahead.

    Demand is assumed to vary as much as it did in the recent history.
    """
    if not observation.capacity > 0:
        return np.full(len(servers), np.nan)
    horizon = count_startup_intervals(observation.startup, observation.interval) + 1
    rates = observation.rates[~np.isnan(observation.rates)]
    base_rate = max(rates[: (horizon + 1) // 2].mean(), 0.9 * observation.rate, 1e-9)
    changes = np.diff(rates[::horizon]) / max(base_rate, rates.mean())
    sum_of_squares = changes @ changes + PRIOR_SAMPLE_COUNT * PRIOR_RELATIVE_CHANGE**2
    relative_std = math.sqrt(sum_of_squares / (len(changes) + PRIOR_SAMPLE_COUNT))
    demands = base_rate * np.maximum(1 + relative_std * NORMAL_SCORES, 0)

    latency_model = LatencyModel(observation.capacity)
    max_load = latency_model.compute_max_load(observation.latency_target)
    candidate_counts = servers[: int(2 * demands[-1] / max_load) + 4]
    loads = demands[:, None] / np.maximum(candidate_counts, SERVER_COUNT_EPSILON)
    expected_rewards = QUANTILE_PROBABILITIES @ compute_rewards(
        observation,
        candidate_counts,
        latency_model.predict_latency(loads),
        latency_model.predict_unserved(loads),
    )
    surplus_counts = servers[len(candidate_counts) :] - candidate_counts[-1]
    surplus_rewards = expected_rewards[-1] - observation.server_cost * surplus_counts
    switching_costs = observation.server_cost * compute_switching_costs(observation, servers)
    values = np.append(expected_rewards, surplus_rewards) - switching_costs
    return prevent_starvation(values, observation.rate, latency_model, observation.latency_target)


def build_headroom() -> Valuer:
    """Return the `headroom` policy."""
    return Valuer(compute_headroom_values, explain_capacity)
