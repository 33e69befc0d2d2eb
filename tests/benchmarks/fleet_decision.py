"""Time one decision for 200 applications and 5,000 servers, with and without spare servers."""

import time

import numpy as np
import pandas as pd

from sparsa_allocation import Allocator, App, Fleet, train

rng = np.random.default_rng(0)
names = [f"app{i}" for i in range(200)]
apps = {name: App(latency_target=0.25, penalty=rng.uniform(50, 300), startup=120) for name in names}
fleet = Fleet(interval=60, pool=5000, apps=apps)
mean_rates = dict(zip(names, 200 * rng.lognormal(0, 0.5, len(names)), strict=True))


def generate_reading(name: str, scale: float) -> dict[str, float]:
    rate, ready = scale * mean_rates[name] * rng.lognormal(0, 0.1), round(mean_rates[name] / 12)
    latency, unserved = 1 / max(20 - rate / ready, 0.2), max(0, 1 - 20 * ready / rate)
    return {"rate": rate, "latency": latency, "unserved": unserved, "ready": ready, "pending": 0}


log = [
    {"time": 60 * t, "app": name} | generate_reading(name, 1) for t in range(100) for name in names
]
for label, policy in ("headroom", "headroom"), ("hybrid", train(fleet, pd.DataFrame(log))):
    for scale in 1, 2, 10:
        allocator, durations = Allocator(fleet, policy), []
        for _ in range(8):
            readings = {name: generate_reading(name, scale) for name in names}
            start = time.perf_counter()
            server_count = sum(allocator.decide(readings).servers.values())
            durations.append(time.perf_counter() - start)
        print(
            f"{label}, demand × {scale}: {server_count} servers, "
            f"slowest of 8 took {max(durations):.2f} s"
        )
