"""The queueing-model policies of Tesauro et al. (2006), with parameters estimated online."""

import math

import numpy as np

from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.flowchart import FLOWCHART
from sparsa_allocation.core.observation import Situation, Valuer
from sparsa_allocation.models.latency import LatencyModel
from sparsa_allocation.models.rewards import compute_sla_reward

SERVER_COUNT_EPSILON = 1e-3
"""Replaces a server count of zero as a divisor."""


def compute_rewards(
    observation: Situation, servers: FloatArray, latency: FloatArray, unserved: FloatArray | float
) -> FloatArray:
    """Return the SLA reward of each count in `servers`, given its `latency` and `unserved`."""
    return compute_sla_reward(
        observation._asdict()
        | {"ready": servers, "pending": 0, "latency": latency, "unserved": unserved}
    )


def compute_open_values(observation: Situation, servers: FloatArray) -> FloatArray:
    """Return the reward of each count n in `servers` for n M/M/1 queues: R = 1 / (μ - λ/n)."""
    load = np.maximum(observation.rate / np.maximum(servers, SERVER_COUNT_EPSILON), 1e-12)
    latency = 1 / np.maximum(observation.capacity - load, 1e-9)
    values = compute_rewards(
        observation, servers, latency, np.maximum(1 - observation.capacity / load, 0)
    )
    return prevent_starvation(
        values, observation.rate, LatencyModel(observation.capacity), observation.latency_target
    )


def prevent_starvation(
    values: FloatArray, rate: float, latency_model: LatencyModel, latency_target: float
) -> FloatArray:
    """Return `values`, adjusted if their maximum would leave the application saturated.

    That happens if the penalties are lower than the cost of the servers. Each server needed to meet
    `latency_target` then gets a small positive marginal value, so it is allocated unless another
    application values it more.
    """
    if rate == 0 or not values.argmax() <= rate / latency_model.capacity + 0.05:
        return values
    required_count = math.ceil(rate / latency_model.compute_max_load(latency_target))
    marginal_values = np.diff(values, prepend=0)
    marginal_values[1 : required_count + 1] = np.maximum(
        marginal_values[1 : required_count + 1], 1e-4 * abs(marginal_values[1:]).max()
    )
    return marginal_values.cumsum()


def compute_closed_latency(
    customers: FloatArray, service_rate: float, think_time: float
) -> FloatArray:
    """Return one server's latency by mean-value analysis, interpolated in `customers`."""
    latencies, queue_length = [1 / service_rate], 0.0
    for population in range(1, math.ceil(customers.max()) + 1):
        latencies.append((1 + queue_length) / service_rate)
        queue_length = population * latencies[-1] / (latencies[-1] + think_time)
    return np.interp(customers, np.arange(len(latencies)), latencies)


def compute_closed_values(
    observation: Situation, servers: FloatArray, ready: FloatArray
) -> FloatArray:
    """Return the reward of each count in `servers` in a closed network with `ready` serving.

    The open model is used if a parameter of the closed one is unknown.
    """
    if math.isnan(observation.customers + observation.think_time + observation.service_rate):
        return compute_open_values(observation, servers)
    customers_per_server = observation.customers / np.maximum(ready, 1)
    latency = compute_closed_latency(
        customers_per_server, observation.service_rate, max(observation.think_time, 0)
    )
    return compute_rewards(observation, servers, latency, np.where(ready == 0, 1.0, 0.0))


def explain_capacity(observation: Situation) -> str:
    """Return the reason text of a policy that requires a capacity estimate."""
    return (
        "queueing model" if observation.capacity > 0 else "no latency yet to estimate capacity from"
    )


def build_open_model() -> Valuer:
    """Return the policy of the open queueing model."""
    return Valuer(compute_open_values, explain_capacity)


def build_qmodel1() -> Valuer:
    """Return the closed-network policy with estimates from the latest reading alone."""

    def compute_values(observation: Situation, servers: FloatArray) -> FloatArray:
        if observation.latency > 0 and observation.rate > 0:
            observation = observation._replace(
                service_rate=1 / observation.latency + observation.loads[0],
                think_time=observation.customers / observation.rate - observation.latency,
            )
        return compute_closed_values(observation, servers, servers)

    return Valuer(compute_values)


def build_qmodel2() -> Valuer:
    """Return the closed-network policy that values a count by its discounted sum of rewards.

    The count is assumed to stay constant, and new servers serve only after the start-up time.
    """

    def compute_values(observation: Situation, servers: FloatArray) -> FloatArray:
        startup_discount = FLOWCHART.discount ** (observation.startup / observation.interval)
        startup_values = compute_closed_values(
            observation, servers, np.minimum(servers, observation.ready)
        )
        mean = (1 - startup_discount) * startup_values + startup_discount * compute_closed_values(
            observation, servers, servers
        )
        return mean / (1 - FLOWCHART.discount)

    return Valuer(compute_values)


def build_qmodel4() -> Valuer:
    """Return the closed-network policy with smoothed estimates."""
    return Valuer(lambda observation, servers: compute_closed_values(observation, servers, servers))
