"""The environment of one application: its readings so far, and its requested server count."""

import math
from collections.abc import Mapping

import numpy as np

from sparsa import Option
from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.load_limit import LoadLimitEstimator
from sparsa_allocation.core.observation import Situation, compute_app_id
from sparsa_allocation.inputs.columns import (
    HISTORY_COLUMNS,
    READING_COLUMNS,
    SLA_PARAMETERS,
)
from sparsa_allocation.inputs.fleet import Fleet

SMOOTHING_FACTOR = 0.1
"""The weight of the newest estimate. One garbage collection must not halve the service rate."""
STEADY_WINDOW_LENGTH = 10
MAX_STEADY_VARIATION = 0.05
"""The largest coefficient of variation at which the request rate counts as steady."""
SEVERE_LATENCY_RATIO = 2
"""Latency above this multiple of the target may be a timeout."""
SUSTAINED_INTERVAL_COUNT = 5
"""A condition that holds for this many consecutive intervals is not transient."""
MIN_WARM_UP_SECONDS = 300
"""The time before the first scale-down, unless the start-up time is longer."""
MAX_GAP_INTERVALS = 5
"""After more missing intervals than this, the history is out of date and is discarded."""
NEWEST_HISTORY_INDICES = [HISTORY_COLUMNS.index(name) for name in ("rate-0", "load-0", "latency-0")]


class Application:
    """The state of one application, which implements the framework's `Episode` protocol."""

    facts: frozenset[str] = frozenset()

    def __init__(self, fleet: Fleet, name: str) -> None:
        self.name = name
        self.app = fleet.apps[name]
        self.max_servers = fleet.get_max_servers(name)
        self.sla_parameters = fleet.get_sla_parameters(name)
        self.reading = dict.fromkeys(READING_COLUMNS, math.nan)
        self.service_rate = self.think_time = math.nan
        self.load_limit = LoadLimitEstimator()
        self.rate_at_scale_up = math.nan
        """The steady rate at the last scale-up, or NaN if the rate was not steady then."""
        self.server_count: int | None = None
        """The count that was last read or requested, or None if neither has happened."""
        self._reading_count = self._intervals_since_reading = 0
        self._first_time = math.nan
        self._is_service_rate_upper_bound = True
        self._constant_features = [
            compute_app_id(name),
            *(self.sla_parameters[key] for key in SLA_PARAMETERS),
        ]
        self._history = np.full(len(HISTORY_COLUMNS), np.nan)

    def observe(self, reading: Mapping[str, float], elapsed_intervals: int = 1) -> None:
        """Record `reading`, taken `elapsed_intervals` after the previous call.

        Absent and NaN values are unknown. A second reading in the same interval replaces the first
        in the history.
        """
        self.reading = {name: reading.get(name, math.nan) for name in READING_COLUMNS}
        time, rate, latency, unserved, ready, pending, _ = self.reading.values()
        if ready >= 0:
            if math.isnan(pending):
                # Servers that were requested and are not ready must be starting.
                pending = self.reading["pending"] = max((self.server_count or 0) - ready, 0)
            # An outage can hide the rate and stop servers, so it must not lower the count.
            min_count = 0 if self.has_reading else self.server_count or 0
            self.server_count = max(round(ready + pending), min_count)
        self._intervals_since_reading += elapsed_intervals
        if not self.has_reading:
            return
        shift_count, self._intervals_since_reading = self._intervals_since_reading, 0
        if shift_count > MAX_GAP_INTERVALS + 1 or not self._reading_count:
            self._history[:] = np.nan
            self._reading_count, self._first_time, shift_count = 0, time, 1
        load = rate / ready if ready else math.nan
        for _ in range(max(shift_count, 1)):
            if shift_count:
                self._history[1:] = self._history[:-1]
            self._history[NEWEST_HISTORY_INDICES] = rate, load, latency
        if shift_count:
            self._reading_count += 1
            self.load_limit.observe(rate, ready, latency / self.app.latency_target, unserved)
            if latency > 0 and rate > 0:
                self._update_estimates(load)

    def _update_estimates(self, load: float) -> None:
        """Update the think time and the service rate from the latest reading and its `load`."""
        _, rate, latency, unserved, _, _, customers = self.reading.values()
        self.think_time = update_moving_average(self.think_time, customers / rate - latency)
        estimate = 1 / latency + (load * (1 - unserved) if unserved > 0 else load)
        is_sustained = self.load_limit.violation_count >= SUSTAINED_INTERVAL_COUNT
        if math.isnan(load) or (
            is_sustained and not self.load_limit.is_capacity_limited(load, unserved)
        ):
            return
        # A saturated server serves less than its load. Only `unserved` shows by how much.
        is_upper_bound = (
            math.isnan(unserved) and latency > SEVERE_LATENCY_RATIO * self.app.latency_target
        )
        if self._is_service_rate_upper_bound:
            self.service_rate, self._is_service_rate_upper_bound = estimate, is_upper_bound
        elif not is_upper_bound or estimate < self.service_rate:
            self.service_rate = update_moving_average(self.service_rate, estimate)

    @property
    def has_reading(self) -> bool:
        """Whether the latest reading has `rate` and `ready`, which a decision requires."""
        return not math.isnan(self.reading["rate"] + self.reading["ready"])

    @property
    def is_warming_up(self) -> bool:
        """Whether the history is still too short to justify a scale-down."""
        observed_seconds = self.reading["time"] - self._first_time
        if math.isnan(observed_seconds):
            observed_seconds = (self._reading_count - 1) * self.sla_parameters["interval"]
        warm_up_seconds = max(MIN_WARM_UP_SECONDS, self.app.startup)
        return self._reading_count <= SUSTAINED_INTERVAL_COUNT or observed_seconds < warm_up_seconds

    def get_current_features(self) -> FloatArray:
        """Return the values of `CURRENT_COLUMNS`."""
        estimates = self.app.capacity or self.service_rate, self.service_rate, self.think_time
        return np.array([*self._constant_features, *self.reading.values(), *estimates])

    def get_history_features(self) -> FloatArray:
        """Return the values of `HISTORY_COLUMNS`."""
        return self._history

    @property
    def observation(self) -> Situation:
        """The features by name, as a policy receives them."""
        return Situation.from_features(self.get_current_features(), self._history)

    @property
    def steady_rate(self) -> float:
        """The mean of the recent rates, or NaN if they vary by more than `MAX_STEADY_VARIATION`."""
        recent_rates = self._history[:STEADY_WINDOW_LENGTH]
        mean = float(recent_rates.mean())
        return mean if recent_rates.std() <= MAX_STEADY_VARIATION * mean else math.nan

    def request(self, count: int) -> None:
        """Record that `count` servers were requested."""
        if count > (self.server_count or 0):
            self.rate_at_scale_up = self.steady_rate
        self.server_count = count

    def act(self, option: Option) -> bool:
        """Apply `option`, and return True because an episode has one step."""
        option.function(self)
        return True

    def restart(self) -> None:
        """Do nothing: a request cannot fail, so there is no state to undo."""

    def measures(self) -> dict[str, float]:
        """Return the SLA parameters and the latest reading, which a reward receives."""
        unserved = self.reading["unserved"]
        return self.sla_parameters | self.reading | {"unserved": unserved if unserved > 0 else 0.0}


def update_moving_average(average: float, sample: float) -> float:
    """Return the exponential moving `average` after `sample`. A NaN argument is ignored."""
    if math.isnan(average) or math.isnan(sample):
        return sample if math.isnan(average) else average
    return average + SMOOTHING_FACTOR * (sample - average)
