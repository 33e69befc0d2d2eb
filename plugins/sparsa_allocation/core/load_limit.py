"""A model-free estimate of the load that one server can sustain.

Latency can be flat up to saturation. A healthy reading then does not show how close saturation is,
and only a record of the last SLO violation keeps a policy from repeating it.
"""

import math

MAX_UNSERVED_FRACTION = 0.01
"""Up to this fraction of unserved requests is not an overload if latency meets its target."""
MAX_LOAD_REDUCTION, MAX_LOAD_REDUCTION_WITHOUT_UNSERVED = 3, 10
"""A fault that persists at the last healthy load divided by this is not caused by capacity.

The second value applies without `unserved`, where a severe overload looks like any other timeout.
"""
SAFETY_FACTOR = 0.9
"""The limit is set to this fraction of a load that violated the SLO."""
NOISE_RATIO = 1.05
"""Loads or rates within this ratio are considered equal."""
INITIAL_HOLD_INTERVALS, MAX_HOLD_INTERVALS, BACKOFF_FACTOR = 60, 1440, 4
"""The healthy intervals before a limit starts to grow, and their backoff on a new violation."""
LIMIT_GROWTH_FACTOR = 1.03
"""The growth per interval is slow, so that a limit which is still needed is barely exceeded."""


class LoadLimitEstimator:
    """Tracks the SLO violations of one application, and the load limit that they imply."""

    def __init__(self) -> None:
        self.last_healthy_load = math.nan
        """The last load that was served within the target, or else the first load served."""
        self.max_load = math.inf
        """The load limit, set when a scale-up resolves a violation that demand did not explain."""
        self.violation_count = 0
        """The number of consecutive intervals, up to the latest, that violated the SLO."""
        self._min_failed_load = math.inf
        self._is_caused_by_scale_down = False
        self._hold_intervals, self._healthy_intervals = INITIAL_HOLD_INTERVALS, 0
        self._previous_rate = self._previous_ready = self._ready_at_violation = math.nan

    def is_capacity_limited(self, load: float, unserved: float) -> bool:
        """Return whether more servers could resolve a violation at `load`."""
        max_reduction = (
            MAX_LOAD_REDUCTION_WITHOUT_UNSERVED if math.isnan(unserved) else MAX_LOAD_REDUCTION
        )
        return load > 0 and not load <= self.last_healthy_load / max_reduction

    def is_within_limit(self, load: float) -> bool:
        """Return whether `load` is at most `max_load`, allowing for noise."""
        return load <= NOISE_RATIO * self.max_load

    def observe(self, rate: float, ready: float, latency_ratio: float, unserved: float) -> None:
        """Record one interval. `latency_ratio` is the latency divided by its target."""
        if not (rate > 0 and ready > 0):
            return
        load = rate / ready
        served_load = load * (1 - unserved) if unserved > 0 else load
        if served_load > 0 and math.isnan(self.last_healthy_load):
            self.last_healthy_load = served_load
        if latency_ratio > 1 or unserved > MAX_UNSERVED_FRACTION:
            if not self.violation_count:
                self._begin_violation(rate, ready)
            self.violation_count += 1
            self._min_failed_load = min(self._min_failed_load, served_load or load)
        elif latency_ratio <= 1:
            self._record_healthy_interval(load, ready)
            self.last_healthy_load, self.violation_count = served_load, 0
        self._previous_rate, self._previous_ready = rate, ready

    def _begin_violation(self, rate: float, ready: float) -> None:
        """Start tracking a violation, and back off if the growth of the limit caused it."""
        self._min_failed_load, self._ready_at_violation = math.inf, ready
        self._is_caused_by_scale_down = (
            ready < self._previous_ready and rate <= NOISE_RATIO * self._previous_rate
        )
        is_limit_growing = (
            self.max_load < math.inf and self._healthy_intervals > self._hold_intervals
        )
        if (
            is_limit_growing
            and SAFETY_FACTOR * self.max_load < rate / ready <= NOISE_RATIO * self.max_load
        ):
            self._hold_intervals = min(BACKOFF_FACTOR * self._hold_intervals, MAX_HOLD_INTERVALS)
            self.max_load = min(SAFETY_FACTOR * rate / ready, self.last_healthy_load)
            self._healthy_intervals = 0

    def _record_healthy_interval(self, load: float, ready: float) -> None:
        """Set the limit if a violation has just ended, and let it grow after the hold period."""
        is_slower = self._min_failed_load < SAFETY_FACTOR * self.last_healthy_load
        is_resolved_by_scale_up = self.violation_count > 0 and ready > self._ready_at_violation
        if is_resolved_by_scale_up and (self._is_caused_by_scale_down or is_slower):
            self.max_load = min(load, SAFETY_FACTOR * self._min_failed_load)
            self._healthy_intervals = 0
        self._healthy_intervals += 1
        if self._healthy_intervals > self._hold_intervals:
            self.max_load *= LIMIT_GROWTH_FACTOR
            if self.max_load > 2 * load:
                self.max_load, self._hold_intervals = math.inf, INITIAL_HOLD_INTERVALS
