"""Simulation of a policy on recorded demand, with a latency model in place of real servers."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from sparsa_allocation.control.allocator import Allocator
from sparsa_allocation.inputs.fleet import count_startup_intervals
from sparsa_allocation.models.latency import LatencyModel
from sparsa_allocation.policies.queueing import SERVER_COUNT_EPSILON


def predict_outcome(
    latency_model: LatencyModel, rate: np.ndarray, ready: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the latency and the unserved fraction of `rate` on `ready` servers."""
    load = rate / np.maximum(ready, SERVER_COUNT_EPSILON)
    return {
        "latency": latency_model.predict_latency(load),
        "unserved": latency_model.predict_unserved(load),
    }


def replay_demand(
    allocator: Allocator, demand: pd.DataFrame, latency_models: Mapping[str, LatencyModel]
) -> pd.DataFrame:
    """Return the log that `allocator` would produce on `demand`.

    `demand` holds rates, with a row for each time and a column for each application.
    """
    fleet, rng = allocator.fleet, np.random.default_rng(0)
    startup_intervals = {
        name: count_startup_intervals(app.startup, fleet.interval)
        for name, app in fleet.apps.items()
    }
    # For each application, the step at which each of its servers is ready, oldest first.
    ready_steps = {
        name: [0]
        * min(math.ceil(rate / latency_models[name].capacity / 0.6), fleet.get_max_servers(name))
        for name, rate in demand.iloc[0].items()
    }
    rows = []
    for step, (time, rates) in enumerate(demand.to_dict("index").items()):
        readings = {}
        for name, rate in rates.items():
            ready = sum(ready_step <= step for ready_step in ready_steps[name])
            outcome = predict_outcome(latency_models[name], rate, np.array(ready))
            readings[name] = {
                "rate": rate,
                "latency": float(outcome["latency"]) * rng.lognormal(0, latency_models[name].noise),
                "unserved": float(outcome["unserved"]),
                "ready": ready,
                "pending": len(ready_steps[name]) - ready,
            }
        for name, count in allocator.decide(readings, time).servers.items():
            new_servers = [step + 1 + startup_intervals[name]] * (count - len(ready_steps[name]))
            ready_steps[name] = ready_steps[name][:count] + new_servers
            rows.append({"time": time, "app": name, **readings[name], "desired": count})
    return pd.DataFrame(rows)
