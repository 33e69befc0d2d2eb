import math

import numpy as np
import pytest

from sparsa_allocation.policies.queueing import compute_closed_latency
from sparsa_allocation.study.datacentre import ServerParameters, SimulatedApplication

IDEAL_SERVER = ServerParameters(service_rate=40, pause_duration=0, timeout=1e9)


def simulate_reading(parameters, count, demand, is_closed_loop):
    return SimulatedApplication(parameters, count, count, np.random.default_rng(0)).run_interval(
        20_000, count, demand, is_closed_loop
    )


def compute_machine_repair_latency(customers, service_rate, think_time):
    """Return the latency from the birth-death chain's stationary distribution and Little's law."""
    weights = [
        math.perm(customers, k) / (service_rate * think_time) ** k for k in range(customers + 1)
    ]
    return customers / (service_rate * (1 - weights[0] / sum(weights))) - think_time


@pytest.mark.parametrize("rate", [10, 30])
def test_simulator_matches_mm1_queue_with_one_server(rate):
    reading = simulate_reading(IDEAL_SERVER, 1, rate, is_closed_loop=False)
    assert reading["rate"] == pytest.approx(rate, rel=0.01)
    assert reading["latency"] == pytest.approx(1 / (40 - rate), rel=0.03)


def test_simulator_matches_erlang_arrivals_under_round_robin():
    root = 0.5
    for _ in range(200):
        root = (90 / (90 + 40 * (1 - root))) ** 3
    latency = simulate_reading(IDEAL_SERVER, 3, 90, is_closed_loop=False)["latency"]
    assert latency == pytest.approx(1 / (40 * (1 - root)), rel=0.03)


@pytest.mark.parametrize("customers", [1, 12, 30])
def test_simulator_matches_mean_value_analysis_in_closed_loop(customers):
    expected = compute_machine_repair_latency(customers, 40, 0.5)
    assert compute_closed_latency(np.array([customers]), 40, 0.5)[0] == pytest.approx(expected)
    assert simulate_reading(IDEAL_SERVER, 1, customers, is_closed_loop=True)[
        "latency"
    ] == pytest.approx(expected, rel=0.03)


def test_simulator_delays_requests_during_pauses():
    """With pauses of length d every T, a fraction d/T of requests waits d/2 on average."""
    pausing_server = IDEAL_SERVER._replace(
        service_rate=1e4, pause_duration=0.5, mean_pause_interval=20
    )
    assert simulate_reading(pausing_server, 1, 20, is_closed_loop=False)[
        "latency"
    ] == pytest.approx(0.5**2 / 40, rel=0.15)


def test_simulator_uses_added_servers_only_after_delay():
    def simulate_latency(delay):
        return SimulatedApplication(IDEAL_SERVER, 1, 4, np.random.default_rng(0)).run_interval(
            5, 4, 80, False, delay
        )["latency"]

    assert simulate_latency(0) < 0.1 < 1 < simulate_latency(4.5)
