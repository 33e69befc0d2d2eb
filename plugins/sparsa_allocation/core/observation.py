"""The observation of one application, and the policy that wraps a value function of it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsa import Menu
from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.flowchart import CURRENT_FEATURE, FLOWCHART, HISTORY_FEATURE
from sparsa_allocation.core.keys import list_column_keys
from sparsa_allocation.inputs.columns import (
    LATENCY_HISTORY_LENGTH,
    RATE_HISTORY_LENGTH,
)


class Situation(NamedTuple):
    """The observation of one application in one interval. Unknown values are NaN.

    Attributes
    ----------
    app : float
        A numeric identifier derived from the application's name.
    interval, server_cost, latency_target, penalty, outage_penalty, startup : float
        The settings of the `Fleet` and the `App`.
    time, rate, latency, unserved, ready, pending : float
        The latest reading, with the meanings of the log's columns.
    customers : float
        The population of closed-loop traffic.
    capacity : float
        The requests per second that saturate one server: `App.capacity` if it is set, and otherwise
        `service_rate`.
    service_rate : float
        The exponential moving average of 1/latency + rate/ready.
    think_time : float
        The exponential moving average of customers/rate - latency.
    rates, loads, latencies : numpy.ndarray
        Recent readings, newest first. Load is requests per second per ready server.
    """

    app: float
    interval: float
    server_cost: float
    latency_target: float
    penalty: float
    outage_penalty: float
    startup: float
    time: float
    rate: float
    latency: float
    unserved: float
    ready: float
    pending: float
    customers: float
    capacity: float
    service_rate: float
    think_time: float
    rates: FloatArray
    loads: FloatArray
    latencies: FloatArray

    @property
    def server_count(self) -> float:
        """The number of servers that are ready or starting."""
        return self.ready + self.pending

    @classmethod
    def from_features(cls, current: FloatArray, history: FloatArray) -> "Situation":
        """Build an observation from the values of `CURRENT_COLUMNS` and `HISTORY_COLUMNS`."""
        rates, loads_and_latencies = history[:RATE_HISTORY_LENGTH], history[RATE_HISTORY_LENGTH:]
        return cls._make(
            [*current.tolist(), rates, *loads_and_latencies.reshape(2, LATENCY_HISTORY_LENGTH)]
        )


def compute_app_id(name: str) -> int:
    """Return a numeric feature for `name` that is independent of the order of applications.

    Policy files store arrays under this number, so the formula must not change.
    """
    return zlib.crc32(name.encode())


@dataclass(frozen=True)
class Valuer:
    """A policy defined by a value function.

    Parameters
    ----------
    value : callable
        `value(observation, servers)` takes a `Situation` and the array of server counts 0, 1, 2, …,
        and returns the value of each count. Higher is better.
    explain : callable, optional
        `explain(observation)` returns a short text for the decision's reason. It is also called
        when an `Allocator` is built, and may raise ValueError to reject the fleet.
    flowchart : str, default "allocation"
        The name of the flowchart that the policy is for.
    """

    value: Callable[[Situation, FloatArray], FloatArray]
    explain: Callable[[Situation], str] | None = None
    flowchart: str = FLOWCHART.name

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        """Return a function from the features of `menu` to the value of each of its options."""
        column_indices = {name: index for index, name in enumerate(menu.columns)}
        current, history = (
            np.array([column_indices[name] for name in list_column_keys(feature)])
            for feature in (CURRENT_FEATURE, HISTORY_FEATURE)
        )
        servers = np.array([option.parameters["count"] for option in menu.options], float)
        return lambda features: self.value(
            Situation.from_features(features[current], features[history]), servers
        )
