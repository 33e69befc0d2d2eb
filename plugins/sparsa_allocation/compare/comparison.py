"""Comparison of policies on the same demand, and of the latency model with the log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sparsa import Learner, discover
from sparsa_allocation.compare.replay import predict_outcome, replay_demand
from sparsa_allocation.control.allocator import Allocator
from sparsa_allocation.core.application import MAX_GAP_INTERVALS
from sparsa_allocation.inputs.fleet import Fleet
from sparsa_allocation.learning.training import train
from sparsa_allocation.models.latency import LatencyModel, fit_latency_model
from sparsa_allocation.models.rewards import compute_sla_reward

LOGGED_RUN_NAME = "as logged"
UNGUARDED_POLICIES = ("hpa", "knative", "static", "random")
"""These baselines run without the guards, as the systems that they imitate do."""
TRAINING_FRACTION = 2 / 3
TRACE_TIMEOUT_RATIO = 20
"""The timeout that is assumed for a demand trace, as a multiple of the latency target."""
MAX_ROWS = 5_000_000
CAVEAT = "These figures are a model's estimate, and not a measurement."


@dataclass(frozen=True)
class Comparison:
    """The simulated runs of several policies on one fleet."""

    fleet: Fleet
    runs: dict[str, pd.DataFrame]
    """The log of each policy. The first is the baseline."""
    fits: dict[str, dict[str, float]]
    """The fit of the latency model to each application's log. It is empty for a demand trace."""
    is_held_out: bool
    """Whether only the part of the log that was not used for training was replayed."""

    def build_report(self) -> dict[str, Any]:
        """Return the summary that `compare --json` prints and the HTML page shows."""
        policies = {name: summarise_run(self.fleet, run) for name, run in self.runs.items()}
        baseline = next(iter(policies))
        for row in policies.values():
            row["saving"] = 1 - row["cost"] / policies[baseline]["cost"]
        return {
            "caveat": CAVEAT,
            "baseline": baseline,
            "intervals": int(self.runs[baseline]["time"].nunique()),
            "held_out": self.is_held_out,
            "policies": policies,
            "fit": self.fits,
        }


def compute_costs(fleet: Fleet, run: pd.DataFrame) -> pd.Series:
    """Return the SLA cost of each row of `run`."""
    sla_parameters = pd.DataFrame(
        [fleet.get_sla_parameters(name) for name in fleet.apps], index=list(fleet.apps)
    )
    return -compute_sla_reward(run.join(sla_parameters, on="app"))


def find_violations(fleet: Fleet, run: pd.DataFrame) -> pd.Series:
    """Return whether each row of `run` exceeds its latency target."""
    return run["latency"] > run["app"].map(
        {name: app.latency_target for name, app in fleet.apps.items()}
    )


def summarise_run(fleet: Fleet, run: pd.DataFrame) -> dict[str, float]:
    """Return the mean cost and server count per interval, and the violation and unserved rates."""
    return {
        "cost": float(compute_costs(fleet, run).groupby(run["app"]).mean().sum()),
        "servers": float((run["ready"] + run["pending"]).groupby(run["app"]).mean().sum()),
        "breaches": float(find_violations(fleet, run).mean()),
        "unserved": float((run["unserved"] * run["rate"]).sum() / (run["rate"].sum() or 1)),
    }


def compare_policies(fleet: Fleet, log: pd.DataFrame, policies: Sequence[str]) -> Comparison:
    """Replay the demand of `log` under each of `policies`.

    If one names a learner, it is trained on the first `TRAINING_FRACTION` of the log, and only the
    rest is replayed.
    """
    log = log.fillna({"unserved": 0, "pending": 0})
    is_trace = log["latency"].isna().all()
    demand = resample_demand(fleet, log)
    latency_models = {
        name: build_latency_model(fleet, name, log[log["app"] == name]) for name in fleet.apps
    }
    apps = {
        name: replace(app, capacity=latency_models[name].capacity)
        for name, app in fleet.apps.items()
    }
    fleet = replace(fleet, apps=apps)

    learners = {learner.name for learner in discover().every(Learner)} & set(policies)
    start_time = demand.index[int(len(demand) * TRAINING_FRACTION) if learners else 0]
    training_log = log[log["time"] < start_time]
    if learners and is_trace:
        training_log = replay_demand(
            Allocator(fleet, "hpa", guarded=False),
            demand[demand.index < start_time],
            latency_models,
        )
    allocators = {
        name: Allocator(
            fleet,
            train(fleet, training_log, learner=name) if name in learners else name,
            guarded=name not in UNGUARDED_POLICIES,
        )
        for name in policies
    }
    runs, fits = {}, {}
    if not is_trace:
        measured = log[log["time"] >= start_time].dropna(subset=["rate", "ready"])
        runs[LOGGED_RUN_NAME] = apply_latency_models(measured, latency_models)
        fits = {
            name: assess_model_fit(
                fleet, name, latency_models[name], measured, runs[LOGGED_RUN_NAME]
            )
            for name in fleet.apps
        }
    for name, allocator in allocators.items():
        runs[name] = replay_demand(allocator, demand[demand.index >= start_time], latency_models)
    return Comparison(fleet, runs, fits, bool(learners))


def resample_demand(fleet: Fleet, log: pd.DataFrame) -> pd.DataFrame:
    """Return the rates of `log` at the fleet's interval.

    Short gaps are interpolated, and long gaps are dropped.
    """
    first_time = log["time"].min()
    steps = np.floor((log["time"] - first_time) / fleet.interval + 0.25)
    rates = log.groupby([steps, "app"])["rate"].mean().unstack().reindex(columns=list(fleet.apps))
    for name in rates.columns[rates.count() < 2]:
        raise ValueError(f"There are fewer than two rates of {name} to replay.")
    max_gap = MAX_GAP_INTERVALS * int(max(np.median(np.diff(rates.index)), 1))
    if len(rates) * (max_gap // MAX_GAP_INTERVALS) * len(fleet.apps) > MAX_ROWS:
        raise ValueError(f"The replay is over the limit of {MAX_ROWS:,} rows. Give a shorter log.")
    filled_steps = np.unique(rates.index.to_numpy()[:, None] + np.arange(max_gap + 1))
    rates = (
        rates.reindex(filled_steps)
        .interpolate("index", limit=max_gap, limit_area="inside")
        .dropna()
    )
    if len(rates) < 2:
        raise ValueError("The applications' rates do not overlap in time.")
    return rates.set_axis(first_time + rates.index * fleet.interval)


def build_latency_model(fleet: Fleet, name: str, rows: pd.DataFrame) -> LatencyModel:
    """Fit a model to `rows`, or use an M/M/1 queue of the app's capacity if they lack latency."""
    app = fleet.apps[name]
    if rows["latency"].isna().all():
        if app.capacity is None:
            raise ValueError(f"There is no latency to fit a model to: set apps.{name}.capacity.")
        return LatencyModel(app.capacity, timeout=TRACE_TIMEOUT_RATIO * app.latency_target)
    columns = rows["rate"] / rows["ready"], rows["latency"], rows["unserved"]
    load, latency, unserved = (column.to_numpy() for column in columns)
    try:
        return fit_latency_model(load, latency, unserved, app.latency_target)
    except ValueError as error:
        raise ValueError(f"Cannot model {name}: {error}.") from error


def apply_latency_models(
    log: pd.DataFrame, latency_models: dict[str, LatencyModel]
) -> pd.DataFrame:
    """Return `log` with modelled outcomes, so that the baseline shares any bias of the model."""
    rng, tables = np.random.default_rng(0), []
    for name, rows in log.groupby("app"):
        outcome = predict_outcome(latency_models[name], rows["rate"], rows["ready"])
        outcome["latency"] *= rng.lognormal(0, latency_models[name].noise, len(rows))
        tables.append(rows.assign(**outcome))
    return pd.concat(tables).sort_index()


def assess_model_fit(
    fleet: Fleet,
    name: str,
    latency_model: LatencyModel,
    measured: pd.DataFrame,
    modelled: pd.DataFrame,
) -> dict[str, float]:
    """Return the error of the model's latency and cost for application `name`."""
    measured = measured[(measured["app"] == name) & (measured["latency"] > 0)]
    modelled = modelled.loc[measured.index]
    expected = predict_outcome(latency_model, measured["rate"], measured["ready"])["latency"]
    errors = np.log(expected / measured["latency"])
    return {
        "capacity": latency_model.capacity,
        "latency_error": float(np.expm1(errors.abs().median())),
        "explained": float(1 - (errors**2).mean() / (np.log(measured["latency"]).var() or np.nan)),
        "measured_cost": float(compute_costs(fleet, measured).mean()),
        "modelled_cost": float(compute_costs(fleet, modelled).mean()),
    }
