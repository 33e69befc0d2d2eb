import numpy as np
import pandas as pd
import pytest

from sparsa import ExperienceLog, fit
from sparsa_allocation import Allocator, train
from sparsa_allocation.compare.comparison import summarise_run
from sparsa_allocation.compare.example import LATENCY_MODELS, generate_example_log
from sparsa_allocation.compare.replay import replay_demand
from sparsa_allocation.core.flowchart import FLOWCHART
from sparsa_allocation.learning.experience import build_traces
from sparsa_allocation.models.rewards import compute_sla_reward


@pytest.fixture(scope="module")
def evaluate_policy(fleet):
    demand = generate_example_log(days=0.5, seed=1).pivot(
        index="time", columns="app", values="rate"
    )
    return lambda policy: summarise_run(
        fleet, replay_demand(Allocator(fleet, policy), demand, LATENCY_MODELS)
    )


def test_trained_policy_beats_rules_on_unseen_demand(evaluate_policy, fleet_directory):
    trained_cost = evaluate_policy(fleet_directory / "p.npz")["cost"]
    assert trained_cost < evaluate_policy("hpa")["cost"]
    assert trained_cost < evaluate_policy("queueing")["cost"]


def test_train_optimises_custom_reward(evaluate_policy, fleet, log, fleet_directory):
    def compute_strict_reward(measures):
        return compute_sla_reward(measures) - (
            0.2 * measures["rate"] if measures["latency"] > 0.1 else 0
        )

    custom_policy = train(fleet, log, reward=compute_strict_reward, learner="forecast")
    assert (
        evaluate_policy(custom_policy)["servers"]
        > 1.1 * evaluate_policy(fleet_directory / "p.npz")["servers"]
    )
    with pytest.raises(ValueError, match="asks for 'seconds'"):
        train(fleet, log, reward="time")


def test_fit_reproduces_policy_from_stored_experience(
    fleet, log, fleet_directory, tmp_path, evaluate_policy
):
    stored = ExperienceLog(tmp_path / "experience.jsonl")
    stored.append(build_traces(fleet, log), FLOWCHART.name)
    assert evaluate_policy(fit(stored.read(FLOWCHART.name), FLOWCHART)) == evaluate_policy(
        fleet_directory / "p.npz"
    )


def test_train_tolerates_gaps_and_unknown_readings(fleet, log):
    rng = np.random.default_rng(0)
    incomplete_log = log[(rng.random(len(log)) > 0.05) & ~log["time"].between(20_000, 30_000)]
    incomplete_log = incomplete_log.assign(
        latency=incomplete_log["latency"].where(rng.random(len(incomplete_log)) > 0.1)
    )
    apps = train(fleet, incomplete_log.drop(columns=["unserved", "pending", "desired"])).model[
        "apps"
    ]
    assert apps["shop"]["service"]["capacity"] == pytest.approx(20, rel=0.05)
    assert apps["search"]["service"]["capacity"] == pytest.approx(45, rel=0.05)


@pytest.mark.parametrize("rows", [30, 700])
def test_train_handles_constant_demand(fleet, rows):
    row = {"app": "shop", "rate": 120.0, "latency": 0.125, "ready": 10}
    allocator = Allocator(
        fleet, train(fleet, pd.DataFrame(row | {"time": range(0, 60 * rows, 60)}))
    )
    counts = [allocator.decide({"shop": row}).servers["shop"] for _ in range(10)]
    assert counts[-1] in (9, 10)


@pytest.mark.parametrize("learner", ["forecast", "sarsa"])
def test_train_skips_application_with_few_rows(fleet, log, learner):
    short_log = log[log["time"] < np.where(log["app"] == "search", 5 * 60, 40 * 60)]
    policy = train(fleet, short_log, learner=learner)
    assert (list(policy.model["apps"]), list(policy.model["skipped"])) == (["shop"], ["search"])
    apps = {"search": {"rate": 300, "latency": 0.07, "ready": 10}}
    assert "queueing model" in Allocator(fleet, policy).decide(apps).reasons["search"]
    with pytest.raises(ValueError, match="Cannot learn search: fewer than 10"):
        train(fleet, short_log[short_log["app"] == "search"], learner=learner)
