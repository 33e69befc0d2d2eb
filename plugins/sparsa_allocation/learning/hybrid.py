"""The `hybrid` and `forecast` learners, which fit a `HybridModel` to each application."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparsa import Flowchart, PolicyFile, Trace
from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.observation import Situation, Valuer, compute_app_id
from sparsa_allocation.inputs.columns import RATE_HISTORY_LENGTH, SLA_PARAMETERS
from sparsa_allocation.inputs.fleet import count_startup_intervals
from sparsa_allocation.learning.hybrid_model import (
    HybridModel,
    build_prior_weights,
    compute_levels,
    list_horizons,
)
from sparsa_allocation.learning.policy_format import FitResult, StoredApp, fit_apps, read_apps
from sparsa_allocation.learning.reward_table import (
    LOG_UTILISATIONS,
    RewardFunction,
    tabulate_reward,
)
from sparsa_allocation.models.errors import InsufficientDataError
from sparsa_allocation.models.forecast import fit_forecast
from sparsa_allocation.models.latency import fit_latency_model
from sparsa_allocation.policies.headroom import compute_headroom_values
from sparsa_allocation.policies.queueing import SERVER_COUNT_EPSILON

MIN_REPLAY_ROWS, MAX_REPLAY_ROWS = 500, 30_000
MAX_REPLAY_COUNTS = 200
"""An application that needs more servers than this is replayed in groups of servers."""


def restore_policy(file: PolicyFile) -> Valuer:
    """Build the policy stored in `file`. Applications without a model use `headroom`."""
    models = {
        float(compute_app_id(name)): HybridModel.from_stored(name, stored)
        for name, stored in read_apps(file)
    }

    def compute_values(observation: Situation, servers: FloatArray) -> FloatArray:
        if observation.app in models:
            return models[observation.app].compute_values(observation, servers)
        return compute_headroom_values(observation, servers)

    def explain(observation: Situation) -> str:
        if observation.app in models:
            return models[observation.app].explain(observation)
        return "too little in the log, so the queueing model decides"

    return Valuer(compute_values, explain)


def fit_hybrid(
    traces: Sequence[Trace],
    flowchart: Flowchart,
    reward: RewardFunction,
    learn_weights: bool = True,
) -> FitResult:
    """Fit one model per application. Each trace holds contiguous readings of one application."""

    def fit_stored_app(name: str, app_traces: list[Trace]) -> StoredApp:
        try:
            return fit_app(name, app_traces, reward, learn_weights).to_stored()
        except InsufficientDataError:
            raise
        except ValueError as error:
            raise ValueError(f"Cannot learn {name}: {error}.") from error

    return fit_apps(traces, fit_stored_app)


def fit_without_search(
    traces: Sequence[Trace], flowchart: Flowchart, reward: RewardFunction
) -> FitResult:
    """Fit the models as `fit_hybrid` does, but keep the prior weights."""
    return fit_hybrid(traces, flowchart, reward, learn_weights=False)


def fit_app(
    name: str, traces: list[Trace], reward: RewardFunction, learn_weights: bool
) -> HybridModel:
    """Fit the model of application `name`, and search its weights if `learn_weights` is set."""

    def collect_measure(key: str, selected_traces: list[Trace]) -> FloatArray:
        return np.array([step.measures[key] for trace in selected_traces for step in trace.steps])

    sla_parameters = {key: traces[0].steps[0].measures[key] for key in SLA_PARAMETERS}
    startup_intervals = count_startup_intervals(
        sla_parameters["startup"], sla_parameters["interval"]
    )
    times, rate, ready, latency, unserved = (
        collect_measure(key, traces) for key in ("time", "rate", "ready", "latency", "unserved")
    )
    load = rate / np.where(ready > 0, ready, np.nan)
    latency_model = fit_latency_model(load, latency, unserved, sla_parameters["latency_target"])

    horizons = np.array(list_horizons(startup_intervals))
    trace_windows = []
    for trace in traces:
        trace_levels = compute_levels(collect_measure("rate", [trace]), latency_model)
        padded = np.pad(
            trace_levels, (RATE_HISTORY_LENGTH - 1, horizons[-1]), constant_values=np.nan
        )
        trace_windows.append(sliding_window_view(padded, RATE_HISTORY_LENGTH + horizons[-1]))
    levels = np.concatenate(
        [windows[:, RATE_HISTORY_LENGTH - 1 :: -1] for windows in trace_windows]
    )
    future_levels = np.concatenate(
        [windows[:, RATE_HISTORY_LENGTH - 1 + horizons] for windows in trace_windows]
    )
    forecast = fit_forecast(levels, times, future_levels)
    reward_table = tabulate_reward(reward, latency_model, sla_parameters, levels[:, 0])
    training_range = [float(levels[:, 0].min()), float(levels[:, 0].max())]
    model = HybridModel(
        name,
        sla_parameters,
        latency_model,
        forecast,
        reward_table,
        build_prior_weights(startup_intervals),
        training_range,
    )

    replay_indices = np.flatnonzero(~np.isnan(future_levels[:, 0]))[-MAX_REPLAY_ROWS:]
    if not learn_weights or len(replay_indices) < MIN_REPLAY_ROWS or reward_table.server_cost <= 0:
        return model
    from sparsa_allocation.learning.weight_search import search_weights  # Numba is slow to load.

    gains, rewards = build_replay_tables(
        model, levels[replay_indices], times[replay_indices], future_levels[replay_indices, 0]
    )
    return replace(
        model, weights=search_weights(gains, rewards, model.weights, startup_intervals, seed=0)
    )


def build_replay_tables(
    model: HybridModel, levels: FloatArray, times: FloatArray, next_levels: FloatArray
) -> tuple[Any, Any]:
    """Return the `gains` and `rewards` arguments of `search_weights`.

    Rows with nearly equal spreads share one smoothed curve, which saves computation.
    """
    centres, spreads = model.forecast.predict(levels, times)
    max_count = model.reward_table.compute_max_useful_count(model.training_range[1] + 0.3)
    group_size = math.ceil(max_count / MAX_REPLAY_COUNTS)
    log_counts = np.log(np.maximum(np.arange(0, max_count, group_size), SERVER_COUNT_EPSILON))
    curve_indices = model.reward_table.find_nearest_curve(levels[:, 0])
    grid = np.union1d(LOG_UTILISATIONS[::2], np.linspace(-3, 1, 400))
    expected_rewards = np.empty((len(levels), len(log_counts), centres.shape[1]), np.float32)
    rewards = np.empty((len(levels), len(log_counts)), np.float32)
    for curve_index in np.unique(curve_indices):
        uses_curve = curve_indices == curve_index
        rewards[uses_curve] = np.interp(
            next_levels[uses_curve, None] - log_counts,
            LOG_UTILISATIONS,
            model.reward_table.curves[curve_index],
        )
        for horizon_index, error_quantiles in enumerate(model.forecast.error_quantiles):
            rounded_spreads = np.exp(np.round(np.log(spreads[:, horizon_index]) * 25) / 25)
            for spread in np.unique(rounded_spreads[uses_curve]):
                is_selected = uses_curve & (rounded_spreads == spread)
                smoothed_curve = model.reward_table.compute_expected_reward(
                    curve_index, grid, spread * error_quantiles
                )
                expected_rewards[is_selected, :, horizon_index] = np.interp(
                    centres[is_selected, horizon_index, None] - log_counts, grid, smoothed_curve
                )
    group_cost = np.float32(group_size * model.reward_table.server_cost)
    return np.diff(expected_rewards, axis=1) / group_cost, rewards / group_cost
