"""A synthetic fleet, and its log under Kubernetes' autoscaling rule."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from sparsa_allocation.compare.replay import replay_demand
from sparsa_allocation.control.allocator import Allocator
from sparsa_allocation.inputs.fleet import App, Fleet
from sparsa_allocation.models.latency import LatencyModel

FLEET = Fleet(
    interval=60,
    pool=60,
    apps={
        "shop": App(latency_target=0.25, penalty=80, startup=180, capacity=20),
        "search": App(latency_target=0.1, penalty=40, startup=120, capacity=45),
    },
)
LATENCY_MODELS = {
    "shop": LatencyModel(20, timeout=5, noise=0.05),
    "search": LatencyModel(45, timeout=2, noise=0.05),
}


def generate_example_log(days: float = 4, seed: int = 0) -> pd.DataFrame:
    """Return `days` of the log of `FLEET` under the `hpa` policy."""
    rng, minutes = np.random.default_rng(seed), np.arange(round(days * 1440))

    def generate_rates(base_rate: float, peak_hour: int, noise_std: float) -> np.ndarray:
        """Return rates with a daily cycle, slow drift, noise and occasional decaying surges."""
        daily = 0.7 * np.cos(2 * np.pi * (minutes / 60 - peak_hour) / 24)
        drift = lfilter([0.025], [1, -0.98], rng.standard_normal(len(minutes)))
        surges = lfilter([0.1], [1, -1.75, 0.76], rng.random(len(minutes)) < 0.002)
        return base_rate * np.exp(daily + drift + surges + rng.normal(0, noise_std, len(minutes)))

    rates = {"shop": generate_rates(130, 19, 0.05), "search": generate_rates(350, 14, 0.08)}
    demand = pd.DataFrame(rates, index=60 * minutes)
    return replay_demand(Allocator(FLEET, "hpa", guarded=False), demand, LATENCY_MODELS)
