"""The model with which the `hybrid` and `forecast` policies value server counts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.observation import Situation
from sparsa_allocation.inputs.columns import SLA_PARAMETERS
from sparsa_allocation.inputs.fleet import count_startup_intervals
from sparsa_allocation.learning.policy_format import StoredApp
from sparsa_allocation.learning.reward_table import (
    LOG_UTILISATIONS,
    RewardTable,
)
from sparsa_allocation.models.forecast import DemandForecast
from sparsa_allocation.models.latency import LatencyModel
from sparsa_allocation.policies.headroom import compute_switching_costs
from sparsa_allocation.policies.queueing import SERVER_COUNT_EPSILON, prevent_starvation

MIN_RELATIVE_RATE = 0.05
"""Rates below this fraction of one server's capacity are treated as equal."""
MAX_LEVEL_EXTRAPOLATION = math.log(2)
"""The forecast is not used for levels this far outside the range of the training log."""


def list_horizons(startup_intervals: int) -> list[int]:
    """Return the forecast horizons, in intervals.

    They are the next interval, the middle of a start-up, the first interval after it, and a later
    one.
    """
    if not startup_intervals:
        return [1]
    return [1, startup_intervals // 2 + 1, startup_intervals + 1, 3 * startup_intervals + 4]


def build_prior_weights(startup_intervals: int) -> FloatArray:
    """Return the initial weights: rows are ready, starting and new servers, columns horizons.

    A released server is unavailable for a whole start-up time, and a new one serves only after it.
    """
    if not startup_intervals:
        return np.ones((3, 1))
    return np.array([[0.4, 0.4, 0.4, 0.2], [0, 0.3, 0.5, 0.2], [0, 0, 0.5, 0.1]])


def compute_levels(rates: FloatArray, latency_model: LatencyModel) -> FloatArray:
    """Return log(rate / capacity) for each of `rates`."""
    return np.log(np.maximum(rates / latency_model.capacity, MIN_RELATIVE_RATE))


def compute_sustained_level(levels: FloatArray, is_violated: bool) -> float:
    """Return the minimum level to provision for, regardless of the forecast.

    A regression can mistake a sustained jump for noise, or a completed fall for a trend. While
    demand still changes, the result is lowered by the recent range so that the forecast decides,
    unless the latency target `is_violated`.
    """
    recent = levels[: 2 if is_violated else 4]
    recent = recent[~np.isnan(recent)]
    return float(recent.min() - (0 if is_violated else np.ptp(recent)))


@dataclass(frozen=True)
class HybridModel:
    """The latency model, demand forecast, reward table and weights of one application."""

    name: str
    sla_parameters: Mapping[str, float]
    latency_model: LatencyModel
    forecast: DemandForecast
    reward_table: RewardTable
    weights: FloatArray
    training_range: Sequence[float]
    """The minimum and maximum level in the training log."""

    def to_stored(self) -> StoredApp:
        """Return the model under the keys that policy files use. The keys must not change."""
        settings = {
            "terms": self.sla_parameters,
            "service": self.latency_model.to_dict(),
            "weights": self.weights.tolist(),
            "seen": self.training_range,
        }
        return StoredApp(settings, self.forecast.to_dict() | self.reward_table.to_dict())

    @classmethod
    def from_stored(cls, name: str, stored: StoredApp) -> "HybridModel":
        """Build the model of application `name` from the output of `to_stored`."""
        return cls(
            name=name,
            sla_parameters=stored.settings["terms"],
            latency_model=LatencyModel.from_dict(stored.settings["service"]),
            forecast=DemandForecast.from_dict(stored.arrays),
            reward_table=RewardTable.from_dict(stored.arrays),
            weights=np.array(stored.settings["weights"]),
            training_range=stored.settings["seen"],
        )

    @property
    def startup_intervals(self) -> int:
        return count_startup_intervals(
            self.sla_parameters["startup"], self.sla_parameters["interval"]
        )

    def is_out_of_range(self, observation: Situation) -> bool:
        """Return whether the current demand is too far outside `training_range` to forecast."""
        level = compute_levels(observation.rates[0], self.latency_model)
        return bool(
            level < self.training_range[0] - MAX_LEVEL_EXTRAPOLATION
            or level > self.training_range[1] + MAX_LEVEL_EXTRAPOLATION
        )

    def compute_values(self, observation: Situation, servers: FloatArray) -> FloatArray:
        """Return the value of each count in `servers`: the weighted gains minus the cost."""
        levels = compute_levels(observation.rates[None], self.latency_model)
        (centres,), (spreads,) = self.forecast.predict(levels, np.array([observation.time]))
        weights, table = self.weights, self.reward_table
        if self.is_out_of_range(observation):
            centres = np.full_like(centres, levels[0, 0])
            weights = build_prior_weights(self.startup_intervals)
        slowdown = self.latency_model.estimate_slowdown(observation.loads, observation.latencies)
        centres += math.log(slowdown)
        is_violated = observation.latency > observation.latency_target
        sustained_level = compute_sustained_level(levels[0], is_violated) + math.log(slowdown)

        quantiles = self.forecast.error_quantiles
        peak_levels = centres + np.minimum(spreads * quantiles[:, -1], 1.5)
        max_count = int(table.compute_max_useful_count(max(peak_levels.max(), sustained_level)))
        counts = servers[: max_count + 1]
        log_counts = np.log(np.maximum(counts, SERVER_COUNT_EPSILON))
        curve_index = int(table.find_nearest_curve(levels[0, 0]))
        expected_rewards = [
            table.compute_expected_reward(curve_index, centre - log_counts, spread * errors)
            for centre, spread, errors in zip(centres, spreads, quantiles, strict=True)
        ]
        sustained_rewards = np.interp(
            sustained_level - log_counts, LOG_UTILISATIONS, table.curves[curve_index]
        )
        gains_by_horizon = np.diff(np.minimum(expected_rewards, sustained_rewards)).T

        # The state of each server is 0 if it is ready, 1 if it is starting and 2 if it is new.
        server_states = np.searchsorted([observation.ready, observation.server_count], counts[1:])
        gains = np.zeros(len(servers))
        gains[1 : len(counts)] = (weights[server_states] * gains_by_horizon).sum(axis=1)
        costs = table.server_cost * (servers + compute_switching_costs(observation, servers))
        values = gains.cumsum() - costs
        rate = min(
            observation.rate * slowdown, math.exp(centres.min()) * self.latency_model.capacity
        )
        return prevent_starvation(values, rate, self.latency_model, observation.latency_target)

    def explain(self, observation: Situation) -> str:
        """Return the reason text, or raise ValueError if the SLA parameters have changed."""
        for key in SLA_PARAMETERS:
            if getattr(observation, key) != self.sla_parameters[key]:
                raise ValueError(
                    f"The policy was trained with {key} = {self.sla_parameters[key]:g} "
                    f"for {self.name}, but the fleet has {getattr(observation, key):g}. "
                    "Train it again."
                )
        if self.is_out_of_range(observation):
            return "demand is far outside the log, so the queueing model decides"
        if self.latency_model.estimate_slowdown(observation.loads, observation.latencies) > 1:
            return "slower than in the log, so allowing for that"
        return "forecast and learned values"
