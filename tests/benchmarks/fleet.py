"""Compare allocation policies with Kubernetes' rule on real traffic, through the command line.

    python tests/benchmarks/fleet.py TRACES [--scenario other]

TRACES is a directory of `timestamp,requests` files. docs/allocation-results.md has the method.
"""

import argparse
import csv
import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

INTERVAL_SECONDS = 60
INTERVALS_PER_DAY = 86400 // INTERVAL_SECONDS
TRAIN_DAYS, TEST_DAYS = 9, 4
OUTAGE_PENALTY_FACTOR = 5  # the extra cost of serving no request, as a multiple of the penalty

# Each application: its trace, first day, mean rate, service rate, latency target and penalty.
SCENARIOS = {
    "main": {
        "apps": {
            "sport": ("worldcup98.csv", 0, 150, 20, 0.25, 100),
            "space": ("nasa_jul95.csv", 3, 500, 50, 0.08, 60),
            "provider": ("clarknet95.csv", 0, 80, 8, 0.6, 30),
        },
        "pools": (200, 75),
        "startups": (0, 2, 5),
    },
    "other": {
        "apps": {
            "finals": ("worldcup98.csv", 6, 400, 35, 0.2, 70),
            "launch": ("nasa_jul95.csv", 14, 90, 12, 0.3, 120),
            "balancer": ("nab_elb_5min.csv", 1, 240, 30, 0.25, 40),
        },
        "pools": (160, 80),
        "startups": (1, 3, 8),
    },
}
UNTRAINED_POLICIES, LEARNERS = ("queueing", "headroom"), ("forecast", "hybrid")

Readings = dict[str, dict[str, float]]
Policy = Callable[[int, Readings], dict[str, int]]


@dataclass(frozen=True)
class App:
    name: str
    demand: np.ndarray  # requests per second, one value per interval
    service_rate: float  # hidden from every policy
    latency_target: float
    penalty: float

    def compute_sla_cost(self, latency: float, unserved: float) -> float:
        penalty_fraction = 1 / (1 + math.exp(-10 * (latency / self.latency_target - 1)))
        return self.penalty * (penalty_fraction + OUTAGE_PENALTY_FACTOR * unserved)

    def compute_unserved(self, rate: float, servers: int) -> float:
        return max(0.0, 1 - self.service_rate * servers / max(rate, 1e-9))

    def compute_latency(self, rate: float, servers: int) -> float:
        """Return the latency of parallel M/M/1 queues, with a timeout of 20 times the target."""
        return 1 / max(self.service_rate - rate / servers, 0.05 / self.latency_target)


@dataclass(frozen=True)
class Fleet:
    apps: list[App]
    pool: int
    startup: int  # intervals during which a new server is paid for and serves nothing

    def format_toml(self) -> str:
        header = f"interval = {INTERVAL_SECONDS}\npool = {self.pool}\nserver_cost = 1.0\n"
        return header + "".join(
            f"\n[apps.{app.name}]\nlatency_target = {app.latency_target}\npenalty = {app.penalty}\n"
            f"outage_penalty = {OUTAGE_PENALTY_FACTOR * app.penalty}\n"
            f"startup = {self.startup * INTERVAL_SECONDS}\nmin_servers = 1\n"
            for app in self.apps
        )


def read_demand(path: Path, first_day: int, mean: float) -> np.ndarray:
    """Return one rate per interval, scaled to `mean`. Low-volume traces are smoothed first."""
    times, counts = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    steps = (
        first_day * INTERVALS_PER_DAY + np.arange((TRAIN_DAYS + TEST_DAYS) * INTERVALS_PER_DAY)
    ) * INTERVAL_SECONDS
    counts = np.interp(times[0] + steps, times, counts)
    window = int(np.clip(500 / counts.mean(), 1, 15))
    counts = np.convolve(np.pad(counts, (window - 1, 0), "edge"), np.ones(window), "valid")
    return counts * mean / counts[: TRAIN_DAYS * INTERVALS_PER_DAY].mean()


def simulate_policy(
    fleet: Fleet, policy: Policy, steps: range, log: list | None = None
) -> dict[str, float]:
    """Return the mean totals per interval. Each decision takes effect in the next interval."""
    rng = np.random.default_rng(steps.start)
    noise = iter(rng.lognormal(0, 0.05, len(steps) * len(fleet.apps)).tolist())
    ready = {
        app.name: math.ceil(2 * app.demand[steps.start] / app.service_rate) + 1
        for app in fleet.apps
    }
    starting: dict[str, list[int]] = {app.name: [] for app in fleet.apps}
    totals = dict.fromkeys(("cost", "servers", "violation_percent", "starts"), 0.0)
    for step in steps:
        readings = {}
        for app in fleet.apps:
            queue = starting[app.name]
            while queue and queue[0] <= step:
                ready[app.name] += 1
                queue.pop(0)
            rate = float(app.demand[step])
            latency = app.compute_latency(rate, ready[app.name]) * next(noise)
            unserved = app.compute_unserved(rate, ready[app.name])
            server_count = ready[app.name] + len(queue)
            totals["cost"] += server_count + app.compute_sla_cost(latency, unserved)
            totals["servers"] += server_count
            if latency > app.latency_target:
                totals["violation_percent"] += 100 / len(fleet.apps)
            readings[app.name] = {
                "rate": rate,
                "latency": latency,
                "unserved": unserved,
                "ready": ready[app.name],
                "pending": len(queue),
            }
        desired_counts = policy(step * INTERVAL_SECONDS, readings)
        if sum(desired_counts.values()) > fleet.pool or min(desired_counts.values()) < 1:
            sys.exit(f"infeasible decision at step {step}: {desired_counts}")
        for name, queue in starting.items():
            ready[name] = min(ready[name], desired_counts[name])
            del queue[desired_counts[name] - ready[name] :]
            added_count = desired_counts[name] - ready[name] - len(queue)
            queue += [step + 1 + fleet.startup] * added_count
            totals["starts"] += added_count
            if log is not None:
                row = {
                    "time": step * INTERVAL_SECONDS,
                    "app": name,
                    "desired": desired_counts[name],
                }
                log.append(row | readings[name])
    return {key: total / len(steps) for key, total in totals.items()}


def build_hpa(
    fleet: Fleet, loads: list[float], window: int, spare_count: int, tolerance: float
) -> Policy:
    """Return Kubernetes' rule on the request rate, plus `spare_count` servers.

    A full pool is shared pro rata.
    """
    recent = [deque(maxlen=window) for _ in fleet.apps]

    def decide(_: int, readings: Readings) -> dict[str, int]:
        desired_counts = {}
        for app, load, history in zip(fleet.apps, loads, recent, strict=True):
            reading = readings[app.name]
            current_count = reading["ready"] + reading["pending"]
            required_count = reading["rate"] / (load * app.service_rate) + spare_count
            history.append(
                current_count
                if abs(required_count / current_count - 1) <= tolerance
                else max(1, math.ceil(required_count))
            )
            desired_counts[app.name] = max(history[-1], min(current_count, max(history)))
        required_counts = {
            app.name: history[-1] for app, history in zip(fleet.apps, recent, strict=True)
        }
        while sum(desired_counts.values()) > fleet.pool:
            allocation_ratios = {
                name: (n - 1) / required_counts[name] for name, n in desired_counts.items()
            }
            desired_counts[max(allocation_ratios, key=allocation_ratios.get)] -= 1
        return desired_counts

    return decide


def build_default_hpa(fleet: Fleet) -> Policy:
    return build_hpa(fleet, [0.6] * len(fleet.apps), window=5, spare_count=0, tolerance=0.1)


def tune_hpa(fleet: Fleet, steps: range) -> Policy:
    """Return the best rule of a grid search on `steps`, with a target load per application."""

    def find_best_load(app: App, *settings: float) -> tuple[float, float]:
        single_app_fleet = Fleet([app], fleet.pool, fleet.startup)
        loads = np.arange(0.4, 0.85, 0.05).tolist()
        return min(
            (
                simulate_policy(
                    single_app_fleet, build_hpa(single_app_fleet, [load], *settings), steps
                )["cost"],
                load,
            )
            for load in loads
        )

    grid = itertools.product((1, 5, 15), (0, 2), (0.0,))
    results = {
        settings: [find_best_load(app, *settings) for app in fleet.apps] for settings in grid
    }
    settings = min(results, key=lambda s: sum(cost for cost, _ in results[s]))
    return build_hpa(fleet, [load for _, load in results[settings]], *settings)


def compute_oracle_cost(apps: list[App], steps: range) -> float:
    """Return the cost per interval with perfect foresight, no start-up time and no pool limit."""

    def compute_min_cost(app: App, rate: float) -> float:
        counts = range(1, int(2 * rate / app.service_rate) + 10)
        return min(
            n + app.compute_sla_cost(app.compute_latency(rate, n), app.compute_unserved(rate, n))
            for n in counts
        )

    return sum(
        compute_min_cost(app, float(app.demand[step])) for app in apps for step in steps
    ) / len(steps)


def run_sparsa(
    fleet: Fleet, train_steps: range, test_steps: range, policy: str
) -> dict[str, float]:
    """Train on the default HPA's log, then drive `decide` through the test days."""
    log: list[dict] = []
    simulate_policy(fleet, build_default_hpa(fleet), train_steps, log)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "fleet.toml").write_text(fleet.format_toml())
        with open(Path(directory, "log.csv"), "w", newline="") as file:
            writer = csv.DictWriter(file, log[0])
            writer.writeheader()
            writer.writerows(log)
        base_command = [sys.executable, "-m", "sparsa", "allocation"]
        start = time.perf_counter()
        if policy in LEARNERS:
            command = [
                *base_command,
                "train",
                "fleet.toml",
                "log.csv",
                "-o",
                "p.npz",
                "--learner",
                policy,
            ]
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
            policy = "p.npz"
        training_seconds = time.perf_counter() - start
        command = [*base_command, "decide", "fleet.toml", "--policy", policy]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=directory, text=True, **pipes) as process:

            def decide(time: int, readings: Readings) -> dict[str, int]:
                print(json.dumps({"time": time, "apps": readings}), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())["servers"]

            return simulate_policy(fleet, decide, test_steps) | {"training": training_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--scenario", choices=SCENARIOS, default="main")
    parser.add_argument("--policies", nargs="+", default=UNTRAINED_POLICIES + LEARNERS)
    args = parser.parse_args()
    scenario = SCENARIOS[args.scenario]
    apps = [
        App(name, read_demand(args.traces / file, day, mean), *parameters)
        for name, (file, day, mean, *parameters) in scenario["apps"].items()
    ]
    train_steps = range(TRAIN_DAYS * INTERVALS_PER_DAY)
    test_steps = range(train_steps.stop, train_steps.stop + TEST_DAYS * INTERVALS_PER_DAY)
    oracle_cost, ratios, training_seconds = compute_oracle_cost(apps, test_steps), [], 0.0
    print("pool | start-up | tuned rule's waste |", " | ".join(args.policies))
    for pool, startup in itertools.product(scenario["pools"], scenario["startups"]):
        fleet = Fleet(apps, pool, startup)
        tuned_waste = (
            simulate_policy(fleet, tune_hpa(fleet, train_steps), test_steps)["cost"] - oracle_cost
        )
        results = [run_sparsa(fleet, train_steps, test_steps, name) for name in args.policies]
        ratios.append([(result["cost"] - oracle_cost) / tuned_waste for result in results])
        training_seconds = max(training_seconds, *(result["training"] for result in results))
        cells = (f"{value:.3f}" for value in (tuned_waste, *ratios[-1]))
        print(pool, f"{startup * INTERVAL_SECONDS} s", *cells, sep=" | ", flush=True)
    print("geometric mean", *np.exp(np.log(ratios).mean(axis=0)).round(3), sep=" | ")
    print(f"longest training: {training_seconds:.1f} s")


if __name__ == "__main__":
    main()
