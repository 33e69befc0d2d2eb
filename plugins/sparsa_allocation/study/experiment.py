"""The hybrid-RL experiment: two web applications and a batch workload share eight servers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import signal, stats

from sparsa_allocation.control.allocator import Allocator
from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.inputs.fleet import App, Fleet
from sparsa_allocation.learning.experience import build_app_traces
from sparsa_allocation.learning.training import train_on_traces
from sparsa_allocation.models.rewards import compute_sla_reward
from sparsa_allocation.study.datacentre import ServerParameters, SimulatedApplication

APP_NAMES = ("first", "second")
INTERVAL_SECONDS = 5.0
SERVER_COUNT = 8
BATCH_PAYMENT = 8.0
"""The batch workload's payment per server, which is the opportunity cost of a web server."""
PAYMENT = 100.0
LATENCY_TARGET = 0.1
DEMAND_RANGES = {"open": (15, 115), "closed": (8, 66)}


class Case(NamedTuple):
    """The loop type, switching delay in seconds and initial policy of one experiment."""

    loop: str
    delay: float
    policy: str

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the keys of `study --json`."""
        return {"loop": self.loop, "delay": self.delay, "policy": self.policy}


FIGURES = {
    "Fig. 2: open loop, no delay": [
        Case("open", 0, policy) for policy in ("random", "static", "queueing")
    ],
    "Fig. 3: closed loop, no delay": [
        Case("closed", 0, policy)
        for policy in ("random", "static", "qmodel1", "qmodel2", "qmodel3", "qmodel4")
    ],
    "Fig. 5: with and without a switching delay": [
        Case(loop, delay, policy)
        for loop, policy in (("open", "queueing"), ("closed", "qmodel4"))
        for delay in (0, 4.5)
    ],
}


class Estimate(NamedTuple):
    """A sample mean with its confidence interval."""

    mean: float
    margin: float
    """Half the width of the 95% confidence interval."""

    @classmethod
    def from_samples(cls, samples: FloatArray) -> "Estimate":
        """Return the mean of `samples` with its Student's t confidence interval."""
        margin = stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples)
        return cls(float(samples.mean()), float(margin))

    def to_dict(self) -> dict[str, float]:
        """Return the fields under the keys of `study --json`."""
        return {"mean": self.mean, "margin": self.margin}

    def __str__(self) -> str:
        return f"{self.mean:.1f} ± {self.margin:.1f}"


@dataclass(frozen=True)
class CaseResult:
    """The mean payment per interval of the initial policy and of the policy trained on its log."""

    initial: Estimate
    hybrid: Estimate
    gain: Estimate
    """The difference between the two, paired by seed."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the keys of `study --json`."""
        return {
            "initial": self.initial.to_dict(),
            "hybrid": self.hybrid.to_dict(),
            "gain": self.gain.to_dict(),
            "verdict": self.verdict,
        }

    @property
    def verdict(self) -> str:
        """Whether the trained policy is significantly better or worse."""
        if abs(self.gain.mean) <= self.gain.margin:
            return "no clear change"
        return "better" if self.gain.mean > 0 else "worse"


def build_fleet(case: Case) -> Fleet:
    """Return the fleet of `case`. One server is reserved for the batch workload."""
    app = App(
        latency_target=LATENCY_TARGET, penalty=PAYMENT, outage_penalty=PAYMENT, startup=case.delay
    )
    apps = dict.fromkeys(APP_NAMES, app)
    return Fleet(
        interval=INTERVAL_SECONDS, pool=SERVER_COUNT - 1, server_cost=BATCH_PAYMENT, apps=apps
    )


def generate_demand(
    rng: np.random.Generator, interval_count: int, low: float, high: float
) -> FloatArray:
    """Return a mean-reverting walk from `low` to `high`, correlated over about 50 intervals."""
    walk = signal.lfilter([0.2], [1, -0.98], rng.standard_normal(interval_count + 200))[200:]
    return low + (high - low) * stats.norm.cdf(walk)


def simulate_policy(
    case: Case, policy: Any, interval_count: int, seed: int
) -> tuple[float, dict[str, list[dict]]]:
    """Return the mean payment per interval under `policy`, and the log of each application."""
    fleet, rng = build_fleet(case), np.random.default_rng(seed)
    demands = {
        name: generate_demand(rng, interval_count, *DEMAND_RANGES[case.loop]) for name in APP_NAMES
    }
    counts = dict.fromkeys(APP_NAMES, fleet.pool // len(APP_NAMES))
    applications = {
        name: SimulatedApplication(ServerParameters(), counts[name], SERVER_COUNT, rng)
        for name in APP_NAMES
    }
    allocator = Allocator(fleet, policy, guarded=False)
    logs: dict[str, list[dict]] = {name: [] for name in APP_NAMES}
    total_cost = 0.0
    for step in range(interval_count):
        readings = {
            name: application.run_interval(
                INTERVAL_SECONDS,
                counts[name],
                demands[name][step],
                case.loop == "closed",
                case.delay,
            )
            for name, application in applications.items()
        }
        counts = allocator.decide(readings).servers
        for name, reading in readings.items():
            total_cost -= compute_sla_reward(fleet.get_sla_parameters(name) | reading)
            logs[name].append(reading | {"desired": counts[name]})
    return len(
        APP_NAMES
    ) * PAYMENT + SERVER_COUNT * BATCH_PAYMENT - total_cost / interval_count, logs


def run_trial(case: Case, interval_count: int, seed: int) -> tuple[float, float]:
    """Train on the initial policy's log, and return the payment of both policies on new demand."""
    _, logs = simulate_policy(case, case.policy, interval_count, 2 * seed)
    traces = [
        trace
        for name in APP_NAMES
        for trace in build_app_traces(build_fleet(case), name, logs[name])
    ]
    hybrid = train_on_traces(traces, learner="sarsa")
    initial_payment, hybrid_payment = (
        simulate_policy(case, policy, interval_count // 2, 2 * seed + 1)[0]
        for policy in (case.policy, hybrid)
    )
    return initial_payment, hybrid_payment


def run_study(
    seed_count: int, interval_count: int, report_progress: Callable[[Case], object] = id
) -> dict[str, dict[Case, CaseResult]]:
    """Return the result of each case, grouped by figure title."""

    @cache
    def evaluate_case(case: Case) -> CaseResult:
        report_progress(case)
        initial, hybrid = np.array(
            [run_trial(case, interval_count, seed) for seed in range(seed_count)]
        ).T
        return CaseResult(*map(Estimate.from_samples, (initial, hybrid, hybrid - initial)))

    return {
        title: {case: evaluate_case(case) for case in cases} for title, cases in FIGURES.items()
    }
