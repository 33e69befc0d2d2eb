"""A discrete-event simulation of one application on its servers.

Requests go round-robin to first-come, first-served servers with exponential service times.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsa import kernel
from sparsa_allocation.core.arrays import FloatArray


class ServerParameters(NamedTuple):
    """The parameters of a simulated server and its clients. Times are in seconds."""

    service_rate: float = 40.0
    mean_pause_interval: float = 30.0
    """The mean time between the garbage collections of one server."""
    pause_duration: float = 0.25
    timeout: float = 2.0
    """A request that would wait longer than this is rejected."""
    think_time: float = 0.5


class SimulatedApplication:
    """The queues and customers of one application, which persist between intervals."""

    def __init__(
        self, parameters: ServerParameters, count: int, max_count: int, rng: np.random.Generator
    ) -> None:
        self.parameters, self.count, self.rng, self.time = parameters, count, rng, 0.0
        self._free_times = np.zeros(max_count)
        self._pause_times = rng.exponential(parameters.mean_pause_interval, max_count)
        self._arrival_times = np.empty(0)

    def run_interval(
        self, seconds: float, count: int, demand: float, is_closed_loop: bool, delay: float = 0.0
    ) -> dict[str, float]:
        """Simulate `seconds` on `count` servers, and return the reading.

        `demand` is a number of customers if `is_closed_loop`, and otherwise a request rate. Added
        servers receive requests only after `delay` seconds.
        """
        source_count, mean_gap = (
            (round(demand), self.parameters.think_time) if is_closed_loop else (1, 1 / demand)
        )
        retained_arrivals = self._arrival_times[:source_count] if is_closed_loop else np.empty(0)
        self._arrival_times = np.append(
            retained_arrivals,
            self.time + self.rng.exponential(mean_gap, source_count - len(retained_arrivals)),
        )
        served_count, rejected_count, total_latency = simulate_requests(
            self._arrival_times,
            self._free_times,
            self._pause_times,
            self.parameters,
            mean_gap,
            is_closed_loop,
            min(self.count, count),
            count,
            self.time + delay,
            self.time + seconds,
            self.rng,
        )
        self.time, self.count = self.time + seconds, count
        return {
            "time": self.time,
            "rate": (served_count + rejected_count) / seconds,
            "latency": total_latency / served_count if served_count else self.parameters.timeout,
            "unserved": rejected_count / max(served_count + rejected_count, 1),
            "ready": count,
            "pending": 0,
            "customers": source_count if is_closed_loop else math.nan,
        }


@kernel
def simulate_requests(
    arrival_times: FloatArray,
    free_times: FloatArray,
    pause_times: FloatArray,
    parameters: ServerParameters,
    mean_gap: float,
    is_closed_loop: bool,
    count_before: int,
    count_after: int,
    switch_time: float,
    end_time: float,
    rng: np.random.Generator,
) -> tuple[int, int, float]:
    """Return the served count, the rejected count and the total latency up to `end_time`.

    The arrays hold the next arrival of each source, and the time at which each server is next free
    and next pauses. They are updated in place. Service is in order of arrival, so the departure
    time of a request is known when it arrives.
    """
    served_count = rejected_count = 0
    total_latency, server_index = 0.0, rng.integers(0, count_after)
    while True:
        source = np.argmin(arrival_times)
        arrival_time = arrival_times[source]
        if arrival_time >= end_time:
            return served_count, rejected_count, total_latency
        count = count_after if arrival_time >= switch_time else count_before
        server_index = (server_index + 1) % count
        start_time = max(arrival_time, free_times[server_index])
        while pause_times[server_index] <= start_time:
            pause_start = max(pause_times[server_index], free_times[server_index])
            start_time = max(start_time, pause_start + parameters.pause_duration)
            pause_times[server_index] += rng.exponential(parameters.mean_pause_interval)
        free_times[server_index], departure_time = start_time, arrival_time
        if start_time - arrival_time > parameters.timeout:
            rejected_count += 1
        else:
            departure_time = start_time + rng.exponential(1 / parameters.service_rate)
            free_times[server_index] = departure_time
            served_count += 1
            total_latency += departure_time - arrival_time
        gap_start = departure_time if is_closed_loop else arrival_time
        arrival_times[source] = gap_start + rng.exponential(mean_gap)
