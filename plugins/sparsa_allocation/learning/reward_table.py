"""A reward function tabulated over utilisation, so that a policy file needs no reward code."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.models.forecast import QUANTILE_PROBABILITIES
from sparsa_allocation.models.latency import LatencyModel

RewardFunction = Callable[[Mapping[str, float]], float]

# Latency rises steeply just below saturation, so the grid is densest there.
UTILISATIONS = np.concatenate(
    [[1e-3], 1 - np.geomspace(0.97, 1e-3, 120), 1 / np.linspace(1, 1e-3, 40)]
)
LOG_UTILISATIONS = np.log(UTILISATIONS)
NOISE_NODES, NOISE_WEIGHTS = np.array([-1, 0, 1]) * 3**0.5, np.array([1, 4, 1]) / 6
"""Three-point Gauss-Hermite quadrature over the noise of log latency."""


class RewardTable(NamedTuple):
    """The table reward = curves[nearest level](log utilisation) - server_cost × server count."""

    levels: FloatArray
    """The log(rate / capacity) of each curve. There is one curve if the reward ignores the rate."""
    curves: FloatArray
    server_cost: FloatArray

    def to_dict(self) -> dict[str, FloatArray]:
        """Return the fields under the keys that policy files use. The keys must not change."""
        return {"levels": self.levels, "curves": self.curves, "price": self.server_cost}

    @classmethod
    def from_dict(cls, stored: Mapping[str, FloatArray]) -> "RewardTable":
        """Build an instance from the output of `to_dict`."""
        return cls(levels=stored["levels"], curves=stored["curves"], server_cost=stored["price"])

    def find_nearest_curve(self, levels: FloatArray) -> NDArray[np.intp]:
        """Return the index of the curve whose level is nearest to each of `levels`."""
        return np.abs(levels[..., None] - self.levels).argmin(axis=-1)

    def compute_max_useful_count(self, level: float) -> float:
        """Return a server count above which more servers add no reward at `level`."""
        counts = np.exp(level) / UTILISATIONS
        rewards = self.curves[self.find_nearest_curve(np.array(level))] - self.server_cost * counts
        best_count = counts[rewards.argmax()]
        return 1.3 * max(best_count, np.exp(level)) + 4

    def compute_expected_reward(
        self, curve_index: int, log_utilisations: FloatArray, errors: FloatArray
    ) -> FloatArray:
        """Return the mean of a curve at each of `log_utilisations`, over the forecast `errors`."""
        curve = self.curves[curve_index]
        rewards = np.interp(log_utilisations + errors[:, None], LOG_UTILISATIONS, curve)
        return rewards.T @ QUANTILE_PROBABILITIES


def tabulate_reward(
    reward: RewardFunction,
    latency_model: LatencyModel,
    sla_parameters: Mapping[str, float],
    levels: FloatArray,
) -> RewardTable:
    """Tabulate `reward` under `latency_model`, over the range of the logged `levels`."""

    def compute_reward(level: float, utilisation: float, pending: float = 0.0) -> float:
        load = np.array(utilisation * latency_model.capacity)
        measures = dict(sla_parameters) | {
            "rate": float(np.exp(level)) * latency_model.capacity,
            "unserved": float(latency_model.predict_unserved(load)),
            "ready": float(np.exp(level)) / utilisation,
            "pending": pending,
        }
        latencies = latency_model.predict_latency(load) * np.exp(latency_model.noise * NOISE_NODES)
        return NOISE_WEIGHTS @ [
            reward(measures | {"latency": latency}) for latency in latencies.tolist()
        ]

    def compute_curve(level: float) -> list[float]:
        return [
            compute_reward(level, utilisation) + server_cost * np.exp(level) / utilisation
            for utilisation in UTILISATIONS.tolist()
        ]

    median_level = float(np.median(levels))
    server_cost = compute_reward(median_level, 0.5) - compute_reward(median_level, 0.5, pending=1.0)
    grid = np.array([levels.min(), levels.max() + 1])
    curves = np.array([compute_curve(level) for level in grid])
    if np.allclose(curves[0], curves[1], atol=1e-6 * abs(server_cost)):
        grid, curves = grid[:1], curves[:1]
    else:
        grid = np.arange(grid[0], grid[1], 0.25)
        curves = np.array([compute_curve(level) for level in grid])
    if not np.isfinite(curves).all():
        raise ValueError("the reward is not a finite number at every load")
    return RewardTable(grid, curves, np.array(server_cost))
