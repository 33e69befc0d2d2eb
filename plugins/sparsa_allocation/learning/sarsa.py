"""The `sarsa` learner: the batch SARSA of Tesauro et al. (2006), with one Q function per app."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsa import Flowchart, PolicyFile, QFunction, Trace, batch_sarsa
from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.observation import Situation, Valuer, compute_app_id
from sparsa_allocation.learning.experience import COLUMN_KEYS, REQUESTED_COUNT
from sparsa_allocation.learning.policy_format import FitResult, StoredApp, fit_apps, read_apps
from sparsa_allocation.learning.reward_table import RewardFunction
from sparsa_allocation.models.errors import InsufficientDataError
from sparsa_allocation.models.latency import MIN_TRAINING_ROWS
from sparsa_allocation.policies.headroom import compute_headroom_values

PRETRAINING_ROW_COUNT = 2000


@dataclass(frozen=True)
class SarsaModel:
    """The Q function of one application, and the range of inputs in which it is valid."""

    q_function: QFunction
    has_startup_delay: bool
    """Whether the previous server count is an input."""
    max_count: int
    demand_range: Sequence[float]
    """The minimum and maximum demand in the training log."""
    squared_errors: Sequence[float]
    """The training error of each sweep."""

    def to_stored(self) -> StoredApp:
        """Return the model under the keys that policy files use. The keys must not change."""
        settings = {
            "delayed": self.has_startup_delay,
            "most": self.max_count,
            "demands": self.demand_range,
            "squared_errors": self.squared_errors,
        }
        return StoredApp(settings, self.q_function.to_arrays())

    @classmethod
    def from_stored(cls, stored: StoredApp) -> "SarsaModel":
        """Build a model from the output of `to_stored`."""
        return cls(
            q_function=QFunction.from_arrays(stored.arrays),
            has_startup_delay=stored.settings["delayed"],
            max_count=stored.settings["most"],
            demand_range=stored.settings["demands"],
            squared_errors=stored.settings["squared_errors"],
        )


def select_demand(rate: float, customers: float) -> float:
    """Return λ: `rate`, or `customers` in a closed loop, where `rate` depends on the servers."""
    return rate if math.isnan(customers) else customers


def build_inputs(
    demand: Any, previous_count: Any, servers: FloatArray, *, has_startup_delay: bool
) -> FloatArray:
    """Return the network's input rows: (λ, n) or (λ, n, n_prev), and λ divided by each count."""
    counts = [servers, np.minimum(previous_count, servers)] if has_startup_delay else [servers]
    loads = [demand / np.maximum(count, 0.5) for count in counts]
    return np.column_stack(np.broadcast_arrays(demand, *counts, *loads))


def build_transitions(trace: Trace, reward: RewardFunction) -> FloatArray:
    """Return one row per transition: (λ, n_prev, n), the reward, and the next (λ, n_prev, n)."""
    rows = []
    for step in trace.steps:
        features = dict(zip(step.columns, step.features, strict=True))
        rate, customers, ready, pending = (
            features[COLUMN_KEYS[name]] for name in ("rate", "customers", "ready", "pending")
        )
        demand, count = select_demand(rate, customers), step.measures[REQUESTED_COUNT]
        rows.append([demand, ready + pending, count, reward(step.measures)])
    steps = np.array(rows)
    table = np.hstack([steps[:-1], steps[1:, :3]])
    return table[~np.isnan(table).any(axis=1)]


def fit_sarsa(traces: Sequence[Trace], flowchart: Flowchart, reward: RewardFunction) -> FitResult:
    """Fit a Q function for each application in `traces`."""
    return fit_apps(
        traces, lambda _, app_traces: fit_app(app_traces, reward, flowchart.discount).to_stored()
    )


def fit_app(traces: list[Trace], reward: RewardFunction, discount: float) -> SarsaModel:
    """Fit the Q function of one application, after pretraining on a heuristic."""
    table = np.concatenate([build_transitions(trace, reward) for trace in traces])
    if len(table) < MIN_TRAINING_ROWS:
        raise InsufficientDataError(
            f"fewer than {MIN_TRAINING_ROWS} complete readings are consecutive"
        )
    sla_parameters = traces[0].steps[0].measures
    has_startup_delay = sla_parameters["startup"] > 0
    max_count = int(1.5 * table[:, 2].max()) + 2
    rows, next_rows = (
        build_inputs(*table[:, i : i + 3].T, has_startup_delay=has_startup_delay) for i in (0, 4)
    )
    pretraining_inputs, values = build_pretraining_data(
        table, max_count, has_startup_delay, sla_parameters
    )
    pretraining_data = pretraining_inputs, values / (1 - discount)
    q_function, squared_errors = batch_sarsa(
        rows, table[:, 3], next_rows, discount, pretraining_data
    )
    return SarsaModel(
        q_function,
        has_startup_delay,
        max_count,
        [table[:, 0].min(), table[:, 0].max()],
        squared_errors,
    )


def build_pretraining_data(
    table: FloatArray, max_count: int, has_startup_delay: bool, sla_parameters: Mapping[str, float]
) -> tuple[FloatArray, FloatArray]:
    """Return random inputs up to `max_count` servers, and heuristic rewards linear in λ/n.

    Half the penalty is due at the median load of `table`.
    """
    rng = np.random.default_rng(0)
    demands = rng.choice(table[:, 0], PRETRAINING_ROW_COUNT)
    counts = rng.integers(1, max_count + 1, (2, PRETRAINING_ROW_COUNT))
    previous_count, servers = counts.astype(float)
    median_load = np.median(table[:, 0] / np.maximum(table[:, 2], 1)) or 1.0
    values = (
        -sla_parameters["penalty"] * demands / servers / (2 * median_load)
        - sla_parameters["server_cost"] * servers
    )
    inputs = build_inputs(demands, previous_count, servers, has_startup_delay=has_startup_delay)
    return inputs, values


def restore_policy(file: PolicyFile) -> Valuer:
    """Build the policy stored in `file`. It uses `headroom` outside the training range."""
    models = {
        float(compute_app_id(name)): SarsaModel.from_stored(stored)
        for name, stored in read_apps(file)
    }

    def is_in_range(observation: Situation) -> bool:
        if observation.app not in models:
            return False
        min_demand, max_demand = models[observation.app].demand_range
        demand = select_demand(observation.rate, observation.customers)
        return min_demand / 2 <= demand <= 2 * max_demand

    def compute_values(observation: Situation, servers: FloatArray) -> FloatArray:
        if not is_in_range(observation):
            return compute_headroom_values(observation, servers)
        model, values = models[observation.app], np.full(len(servers), -np.inf)
        valid_counts = servers[1 : model.max_count + 1]
        rows = build_inputs(
            select_demand(observation.rate, observation.customers),
            observation.server_count,
            valid_counts,
            has_startup_delay=model.has_startup_delay,
        )
        values[1 : len(valid_counts) + 1] = model.q_function(rows)
        return values

    def explain(observation: Situation) -> str:
        if is_in_range(observation):
            return "learned Q"
        return "outside the log, so the queueing model decides"

    return Valuer(compute_values, explain)
