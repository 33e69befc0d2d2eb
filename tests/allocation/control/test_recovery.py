"""Recovery of one application from sudden changes, with a start-up time of three intervals."""

import numpy as np
import pandas as pd
import pytest

from sparsa_allocation import Allocator, App, Fleet, train

LATENCY_TARGET, STARTUP_INTERVALS = 0.25, 3
FLEET = Fleet(
    interval=60,
    pool=400,
    apps={"shop": App(latency_target=LATENCY_TARGET, penalty=80, startup=180)},
)


def compute_mm1_latency(load, capacity):
    return 1 / max(capacity - load, 0.2)


def compute_step_latency(load, capacity):
    return 0.1 if load < capacity else 5.0


def simulate_policy(
    policy, rates, capacities, latency=compute_mm1_latency, initial_count=11, reports_unserved=True
):
    """Return the server count of each interval, and whether its latency exceeded the target."""
    allocator, rng = Allocator(FLEET, policy), np.random.default_rng(0)
    ready_steps, counts, violations = [0] * initial_count, [], []
    for t, (rate, capacity) in enumerate(np.broadcast(rates, capacities)):
        rate, ready = rate * rng.normal(1, 0.015), sum(step <= t for step in ready_steps)
        reading = {"rate": rate, "latency": latency(rate / ready, capacity), "ready": ready}
        reading["pending"] = len(ready_steps) - ready
        if reports_unserved:
            reading["unserved"] = max(0, 1 - capacity * ready / rate)
        count = allocator.decide({"shop": reading}, 60 * t).servers["shop"]
        ready_steps = ready_steps[:count] + [t + 1 + STARTUP_INTERVALS] * (count - len(ready_steps))
        counts.append(count)
        violations.append(reading["latency"] > LATENCY_TARGET)
    return np.array(counts), np.array(violations)


@pytest.fixture(scope="module")
def trained_policy():
    """Return a policy trained on a slow cycle with white noise, where no jump is sustained."""
    minutes = np.arange(1500)
    rate = 170 * np.exp(
        0.6 * np.cos(minutes / 229) + np.random.default_rng(0).normal(0, 0.03, 1500)
    )
    ready = np.ceil(rate / 12)
    log = {"time": 60 * minutes, "rate": rate, "ready": ready, "latency": 1 / (20 - rate / ready)}
    return train(FLEET, pd.DataFrame(log).assign(app="shop"), learner="forecast")


@pytest.fixture(params=["headroom", "trained"])
def policy(request, trained_policy):
    return trained_policy if request.param == "trained" else request.param


@pytest.mark.parametrize("reports_unserved", [True, False])
def test_allocator_does_not_flap_after_slowdown_with_step_latency(policy, reports_unserved):
    capacities = np.repeat([20, 20 / 6], [20, 300])
    counts, violations = simulate_policy(
        policy, 130, capacities, compute_step_latency, reports_unserved=reports_unserved
    )
    assert not violations[40:80].any()
    # The load limit may grow once to probe whether the service has recovered.
    assert violations[40:].sum() <= STARTUP_INTERVALS + 2
    assert counts[40:].min() >= 0.85 * 39
    assert counts[-1] <= 1.3 * 39


def test_allocator_releases_servers_after_service_recovers(policy):
    counts, violations = simulate_policy(
        policy, 130, np.repeat([20, 20 / 6, 20], [20, 20, 140]), compute_step_latency
    )
    assert not violations[40:].any()
    assert counts[-1] <= 13


@pytest.mark.parametrize("pause_length", [1, 2])
def test_allocator_does_not_accumulate_servers_over_transient_pauses(policy, pause_length):
    is_paused = np.arange(200) % 15 >= 15 - pause_length
    counts, _ = simulate_policy(policy, 130, np.where(is_paused, 1, 20), reports_unserved=False)
    assert np.median(counts[-50:]) <= 14


@pytest.mark.parametrize("rate", [200, 400])
def test_allocator_meets_sustained_jump_one_startup_after_second_reading(policy, rate):
    _, violations = simulate_policy(policy, np.repeat([130, rate], [130, 40]), 20)
    assert not violations[130 + STARTUP_INTERVALS + 2 :].any()


def test_trained_policy_does_not_extrapolate_completed_fall(trained_policy):
    counts, violations = simulate_policy(
        trained_policy, np.repeat([300, 100], [130, 50]), 20, initial_count=25
    )
    assert not violations.any()
    assert counts[-1] <= 10


@pytest.mark.parametrize("policy_name", ["headroom", "queueing"])
def test_allocator_recovers_from_initial_overload_without_unserved(policy_name):
    """Four servers must become 25, which is three doublings."""
    counts, violations = simulate_policy(
        policy_name, np.full(60, 400), 20, initial_count=4, reports_unserved=False
    )
    assert not violations[3 * (STARTUP_INTERVALS + 1) + 1 :].any()
    assert counts[-1] <= 36


@pytest.mark.parametrize(("reports_unserved", "max_count"), [(True, 60), (False, 200)])
def test_allocator_bounds_count_when_timeout_is_independent_of_load(
    policy, reports_unserved, max_count
):
    counts, _ = simulate_policy(
        policy, np.full(150, 130), 20, lambda *_: 3.0, reports_unserved=reports_unserved
    )
    assert counts.max() <= max_count


def build_steady_allocator():
    allocator, count = Allocator(FLEET), 10
    for t in range(30):
        reading = {
            "rate": 100,
            "latency": compute_mm1_latency(100 / count, 18),
            "ready": count,
            "pending": 0,
        }
        count = allocator.decide({"shop": reading}, 60 * t).servers["shop"]
    assert count > 4
    return allocator, count


def test_allocator_keeps_count_during_outage_without_rate():
    allocator, count = build_steady_allocator()
    for t in range(30, 40):
        reading = {"rate": None, "ready": 0, "pending": 0}
        assert allocator.decide({"shop": reading}, 60 * t).servers["shop"] == count


def test_allocator_scales_down_only_after_sustained_zero_rate():
    allocator, count = build_steady_allocator()
    reading = {"rate": 0, "latency": None, "ready": count, "pending": 0}
    counts = [allocator.decide({"shop": reading}, 60 * t).servers["shop"] for t in range(30, 60)]
    assert counts[:4] == [count] * 4
    assert counts[-1] < count
