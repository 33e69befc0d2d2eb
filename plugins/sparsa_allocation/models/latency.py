"""The queueing model of latency as a function of load, and its fit to a log."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.models.errors import InsufficientDataError

MIN_TRAINING_ROWS = 10
MAX_CAPACITY_EXTRAPOLATION = 2.0
"""The fitted capacity is at most this multiple of the capacity that the log demonstrates."""


class LatencyModel(NamedTuple):
    """The model latency = min(base + queueing / (capacity - load), timeout).

    Load is requests per second per server. An M/M/1 queue has base 0 and queueing 1.
    """

    capacity: float
    base: float = 0.0
    queueing: float = 1.0
    timeout: float = np.inf
    noise: float = 0.0
    """The standard deviation of log(measured latency / predicted latency)."""

    def to_dict(self) -> dict[str, float]:
        """Return the fields under the keys that policy files use. The keys must not change."""
        return {
            "capacity": self.capacity,
            "base": self.base,
            "queueing": self.queueing,
            "timeout": self.timeout,
            "noise": self.noise,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, float]) -> "LatencyModel":
        """Build an instance from the output of `to_dict`."""
        return cls(
            capacity=stored["capacity"],
            base=stored["base"],
            queueing=stored["queueing"],
            timeout=stored["timeout"],
            noise=stored["noise"],
        )

    def predict_latency(self, load: FloatArray) -> FloatArray:
        """Return the latency in seconds at each `load`."""
        waiting_time = self.queueing / np.maximum(self.capacity - load, 1e-9)
        return np.minimum(self.base + waiting_time, self.timeout)

    def predict_unserved(self, load: FloatArray) -> FloatArray:
        """Return the fraction of requests beyond capacity at each `load`."""
        return 1 - self.capacity / np.maximum(load, self.capacity)

    def compute_max_load(self, latency_target: float) -> float:
        """Return the load at which latency equals `latency_target`.

        If that load is under a tenth of the capacity, the target is treated as unreachable and half
        the capacity is returned.
        """
        load = self.capacity - self.queueing / max(latency_target - self.base, 1e-12)
        return load if load > self.capacity / 10 else self.capacity / 2

    def estimate_slowdown(self, loads: FloatArray, latencies: FloatArray) -> float:
        """Return the factor, from 1 to 4, by which the work per request has grown since the fit.

        It is 1 unless at least half of the recent `latencies` clearly exceed the prediction for
        their `loads`.
        """
        is_valid = (loads > 0) & (latencies > 0)
        loads, latencies = loads[is_valid], latencies[is_valid]
        is_slow = latencies > self.predict_latency(loads) * np.exp(0.1 + 2 * self.noise)
        if is_slow.sum() < max(2, len(loads) / 2):
            return 1.0
        implied_loads = self.capacity - self.queueing / (latencies[is_slow] - self.base)
        return float(np.clip(np.median(implied_loads / loads[is_slow]), 1, 4))


def fit_latency_model(
    load: FloatArray, latency: FloatArray, unserved: FloatArray, latency_target: float
) -> LatencyModel:
    """Fit a model by robust least squares on the logarithm of `latency`.

    Regularisation pulls parameters that the data does not determine towards an M/M/1 queue.
    """
    from scipy.optimize import least_squares

    is_valid = (load > 0) & np.isfinite(load) & (latency > 0)
    if is_valid.sum() < MIN_TRAINING_ROWS:
        raise InsufficientDataError(
            f"fewer than {MIN_TRAINING_ROWS} rows have traffic, servers and a latency"
        )
    load, latency, served_load = (
        load[is_valid],
        latency[is_valid],
        (load * (1 - unserved))[is_valid],
    )
    timeout = max(float(np.quantile(latency, 0.999)), 5 * latency_target)
    mm1_capacity, median_latency = (
        float(np.median(1 / latency + served_load)),
        float(np.median(latency)),
    )
    peak_load = float(np.quantile(served_load[latency <= np.quantile(latency, 0.9)], 0.99))
    max_capacity = MAX_CAPACITY_EXTRAPOLATION * max(mm1_capacity, peak_load)

    def build_model(parameters: FloatArray) -> LatencyModel:
        return LatencyModel(
            float(np.exp(parameters[0])),
            median_latency * float(parameters[1]),
            float(np.exp(parameters[2])),
            timeout,
        )

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        return np.log(build_model(parameters).predict_latency(load) / latency)

    fits = [
        least_squares(
            lambda parameters: np.append(compute_residuals(parameters), 0.1 * parameters[1:]),
            [np.log(capacity), base, np.log(queueing)],
            bounds=([-np.inf, 0, -10], [np.log(max_capacity), 2, 15]),
            loss="cauchy",
            f_scale=0.15,
            max_nfev=60,
        )
        for capacity, base, queueing in [
            (mm1_capacity, 0.01, 1),
            (1.3 * peak_load, 0.5, 0.25 * median_latency * peak_load),
        ]
    ]
    best_parameters = min(fits, key=lambda fit: fit.cost).x
    return build_model(best_parameters)._replace(
        noise=1.4826 * float(np.median(np.abs(compute_residuals(best_parameters))))
    )
