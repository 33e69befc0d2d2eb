from dataclasses import replace

import numpy as np
import pytest

from sparsa_allocation import Allocator, App, Fleet, Valuer
from sparsa_allocation.components import POLICIES

CAPACITY = {"shop": 20, "search": 45}
SCALE_DOWN_POLICY = Valuer(lambda observation, servers: -servers)


def make_reading(rate, ready, capacity=20):
    return {
        "rate": rate,
        "latency": 1 / max(capacity - rate / ready, 0.2),
        "unserved": max(0, 1 - capacity * ready / max(rate, 1e-9)),
        "ready": ready,
        "pending": 0,
    }


def run_closed_loop(allocator, rates, initial_count=10, capacity=CAPACITY):
    """Return the decision for each entry of `rates`. Each decision takes effect immediately."""
    servers, decisions = dict.fromkeys(rates[0], initial_count), []
    for t, interval_rates in enumerate(rates):
        apps = {
            name: make_reading(rate, servers[name], capacity[name])
            for name, rate in interval_rates.items()
        }
        decisions.append(allocator.decide(apps, 60 * t))
        servers = decisions[-1].servers
    return decisions


def make_single_app_fleet(**sla_parameters):
    app = App(**{"latency_target": 0.25, "penalty": 80} | sla_parameters)
    return Fleet(interval=60, pool=400, apps={"shop": app})


@pytest.fixture(params=["queueing", "headroom", "trained"])
def allocator(request, fleet, fleet_directory):
    return Allocator(
        fleet, fleet_directory / "p.npz" if request.param == "trained" else request.param
    )


@pytest.mark.parametrize("policy", [*POLICIES, "trained"])
def test_decide_respects_pool_and_count_bounds(policy, fleet, fleet_directory):
    rng = np.random.default_rng(0)
    allocator = Allocator(fleet, fleet_directory / "p.npz" if policy == "trained" else policy)
    choices = {
        "rate": [0, 1e-9, 5, 200, 5000, 1e12, None],
        "latency": [0, 0.01, 0.2, 30, None],
        "unserved": [0, 0, 0.5, 1, None],
        "ready": [0, 1, 10, 59, 500, None],
        "pending": [0, 7, None],
    }
    allocator.decide({name: make_reading(100, 10) for name in fleet.apps})
    for _ in range(150):
        apps = {
            name: {key: rng.choice(values) for key, values in choices.items()}
            for name in fleet.apps
        }
        servers = allocator.decide(apps).servers
        assert servers["shop"] >= 2
        assert 1 <= servers["search"] <= 40
        assert sum(servers.values()) <= 60


def test_decide_holds_and_reports_missing_reading(allocator):
    previous_counts = run_closed_loop(allocator, [{"shop": 200, "search": 300}] * 10)[-1].servers
    for missing_reading in (
        {},
        {"shop": None},
        {"shop": {"rate": None}},
        {"shop": {"rate": float("nan")}},
    ):
        decision = allocator.decide({"search": make_reading(5000, 10, 45)} | missing_reading)
        assert decision.servers["shop"] == previous_counts["shop"]
        assert decision.missing == ("shop",)
        assert "missing" in decision.reasons["shop"]


def test_decide_omits_application_never_read(allocator):
    decision = allocator.decide({"search": make_reading(300, 10, 45)})
    assert list(decision.servers) == ["search"]
    assert "no count is known" in decision.reasons["shop"]


def test_decide_scales_down_only_after_warm_up(allocator):
    counts = [
        decision.servers["shop"]
        for decision in run_closed_loop(allocator, [{"shop": 60, "search": 300}] * 12, 25)
    ]
    assert counts[:5] == [25] * 5
    assert counts[-1] < 10


def test_decide_restarts_warm_up_after_long_gap_despite_repeated_readings(allocator):
    run_closed_loop(allocator, [{"shop": 300, "search": 300}] * 10)
    apps = {"shop": make_reading(30, 25), "search": make_reading(300, 10, 45)}
    assert [allocator.decide(apps, 9000).servers["shop"] for _ in range(9)] == [25] * 9


@pytest.mark.parametrize("rate", np.linspace(90, 230, 6))
def test_decide_does_not_flap_under_steady_demand(allocator, rate):
    noise = np.random.default_rng(0).normal(1, 0.015, 150)
    decisions = run_closed_loop(
        allocator, [{"shop": rate * factor, "search": 300} for factor in noise]
    )
    assert np.count_nonzero(np.diff([decision.servers["shop"] for decision in decisions[40:]])) <= 3


def test_trained_policy_uses_queueing_model_outside_training_range(fleet, fleet_directory):
    allocator = Allocator(replace(fleet, pool=1000), fleet_directory / "p.npz")
    last_decision = run_closed_loop(allocator, [{"shop": 3000, "search": 300}] * 12)[-1]
    assert "queueing model" in last_decision.reasons["shop"]
    assert 3000 / 16 <= last_decision.servers["shop"] < 3000 / 10


def test_trained_policy_adds_servers_after_slowdown(fleet, fleet_directory):
    rates, reduced_capacity = [{"shop": 130, "search": 300}] * 40, CAPACITY | {"shop": 13}
    decisions = run_closed_loop(
        Allocator(fleet, fleet_directory / "p.npz"), rates, capacity=reduced_capacity
    )
    assert all(
        make_reading(130, decision.servers["shop"], 13)["latency"] < 0.25
        for decision in decisions[20:]
    )


def test_default_policy_prevents_starvation_at_low_penalty():
    decisions = run_closed_loop(Allocator(make_single_app_fleet(penalty=1)), [{"shop": 2000}] * 60)
    assert all(
        make_reading(2000, decision.servers["shop"])["latency"] < 0.3 for decision in decisions[20:]
    )


def test_guards_override_policy_on_overload():
    decision = Allocator(make_single_app_fleet(), SCALE_DOWN_POLICY).decide(
        {"shop": make_reading(500, 10)}
    )
    assert decision.servers["shop"] > 500 / 20
    assert "overloaded" in decision.reasons["shop"]


def test_guards_bound_count_when_latency_is_independent_of_load():
    allocator, count = Allocator(make_single_app_fleet(), SCALE_DOWN_POLICY), 10
    for _ in range(100):
        count = allocator.decide({"shop": make_reading(100, count) | {"latency": 3}}).servers[
            "shop"
        ]
    assert 10 < count <= 31


@pytest.mark.parametrize("fault", [{"latency": 3}, {"unserved": 0.02}])
def test_guards_bound_count_for_fault_after_idle_interval(fault):
    allocator, count = Allocator(make_single_app_fleet(), SCALE_DOWN_POLICY), 10
    allocator.decide({"shop": make_reading(0, count)})
    for _ in range(100):
        count = allocator.decide({"shop": make_reading(100, count) | fault}).servers["shop"]
    assert 29 <= count <= 32


def test_guards_add_servers_when_first_reading_serves_nothing():
    apps = {"shop": make_reading(500, 10) | {"unserved": 1}}
    assert Allocator(make_single_app_fleet(), SCALE_DOWN_POLICY).decide(apps).servers["shop"] > 10


def test_decide_accepts_time_in_milliseconds():
    allocator, apps = (
        Allocator(make_single_app_fleet(), SCALE_DOWN_POLICY),
        {"shop": make_reading(60, 25)},
    )
    decisions = [allocator.decide(apps, 1.7e12 + 60_000 * t) for t in range(7)]
    assert decisions[-1].servers["shop"] < 25


def test_hpa_follows_kubernetes_formula_tolerance_and_window():
    allocator = Allocator(make_single_app_fleet(capacity=20), "hpa", guarded=False)
    rates = [120, 130, 240, 60, 60, 60, 60, 60]
    counts = [
        decision.servers["shop"]
        for decision in run_closed_loop(allocator, [{"shop": rate} for rate in rates])
    ]
    assert counts == [10, 10, 20, 20, 20, 20, 20, 5]


def test_knative_scales_down_by_at_most_half():
    allocator = Allocator(make_single_app_fleet(capacity=20), "knative", guarded=False)
    counts = [
        decision.servers["shop"]
        for decision in run_closed_loop(allocator, [{"shop": rate} for rate in (550, 20, 20)])
    ]
    assert counts == [40, 20, 10]


def test_trained_policy_matches_apps_by_name_and_rejects_changed_sla(fleet, fleet_directory):
    rates = [{"shop": 200, "search": 300}] * 10
    reversed_fleet = replace(fleet, apps=dict(reversed(fleet.apps.items())))
    assert run_closed_loop(
        Allocator(reversed_fleet, fleet_directory / "p.npz"), rates
    ) == run_closed_loop(Allocator(fleet, fleet_directory / "p.npz"), rates)
    with pytest.raises(ValueError, match="startup = 180 for shop"):
        Allocator(make_single_app_fleet(startup=30), fleet_directory / "p.npz")


@pytest.mark.parametrize(("interval", "spacing"), [(60, 1), (60, 15), (60, 60), (1, 1), (10, 30)])
def test_warm_up_lasts_five_minutes_at_any_reading_frequency(interval, spacing):
    allocator = Allocator(replace(make_single_app_fleet(), interval=interval), SCALE_DOWN_POLICY)
    times = range(0, 400, spacing)
    scale_down_times = [
        t for t in times if allocator.decide({"shop": make_reading(60, 25)}, t).servers["shop"] < 25
    ]
    assert scale_down_times[0] == 300


def test_history_keeps_one_reading_per_interval():
    observed_rates = []
    allocator = Allocator(
        make_single_app_fleet(),
        Valuer(lambda observation, servers: observed_rates.append(observation.rates) or -servers),
    )
    for time in range(0, 150, 10):
        allocator.decide({"shop": make_reading(100 + time, 25)}, time)
    assert observed_rates[-1][~np.isnan(observed_rates[-1])].tolist() == [240, 200, 140]


@pytest.mark.parametrize(
    ("misspelt_key", "key"),
    [("unservd", "unserved"), ("Pending", "pending"), ("latency_ms", "latency")],
)
def test_decide_rejects_misspelt_key(misspelt_key, key):
    reading = make_reading(100, 10)
    reading[misspelt_key] = reading.pop(key)
    with pytest.raises(ValueError, match=f"'{misspelt_key}'. Did you mean {key}"):
        Allocator(make_single_app_fleet()).decide({"shop": reading})


def test_decide_reports_ignored_key():
    decision = Allocator(make_single_app_fleet()).decide(
        {"shop": make_reading(100, 10) | {"cpu": 0.4}}
    )
    assert decision.reasons["shop"].endswith("ignored 'cpu'")


def test_decide_reserves_servers_for_unread_application(fleet):
    allocator = Allocator(fleet, Valuer(lambda observation, servers: servers))
    decisions = [allocator.decide({"shop": make_reading(100, 15)}, 60 * t) for t in range(7)]
    # The reservation for search is its maximum of 40 during warm-up, and then half the pool.
    assert [decision.servers["shop"] for decision in decisions] == [20] * 5 + [30] * 2
    assert "not yet read" in decisions[0].reasons["shop"]
    assert allocator.decide({"shop": make_reading(5000, 15)}, 420).servers["shop"] == 59
