"""Cost columns as the prior of `fitted-q`, and the replay of a policy on a log."""

import math
from dataclasses import replace

import numpy as np
import pytest

from sparsa import (
    Action,
    Agent,
    Catalogue,
    Feature,
    Flowchart,
    Learner,
    Reward,
    Stage,
    Step,
    Trace,
    discover,
    fit,
    load_policy,
)
from sparsa.core.policies import UntrainedPolicy
from sparsa.evaluation.replay import CENSORED_COST_RATIO, replay_policy

FLOWCHART = Flowchart(
    "sorting", stages=(Stage("sort"),), reward="time", learner="fitted-q", failures=2
)
NAMES = "insertion", "merge", "radix"
COLUMNS = tuple(f"cost:{name}" for name in NAMES)
CATALOGUE = Catalogue(
    [
        FLOWCHART,
        discover().get(Learner, "fitted-q"),
        discover().get(Reward, "time"),
        Feature("costs", stages=("sort",), columns=COLUMNS, target=np.log10),
        *(Action(name, stage="sort", target=print) for name in NAMES),
    ]
)


def create_trace(instance, costs, name, seconds, failure=None):
    columns, offered = (tuple(f"{word}@1" for word in words) for words in (COLUMNS, NAMES))
    measures = {"seconds": seconds, "failed": int(bool(failure)), "cut_off": 0}
    step = Step("sort", "sort", columns, np.log10(costs).tolist(), offered, f"{name}@1", measures)
    return Trace(instance, (step,), 1.0, failure)


@pytest.fixture(scope="module")
def policy():
    """Merge sort takes three times its predicted time. Radix sort is never measured."""
    traces = []
    for index, costs in enumerate(10 ** np.random.default_rng(0).uniform(-0.5, 0.5, (60, 3))):
        traces.append(create_trace(str(index), costs, "insertion", costs[0]))
        traces.append(create_trace(str(index), costs, "merge", 3 * costs[1]))
    return fit(traces, FLOWCHART, CATALOGUE)


def score(policy, costs):
    node = Agent(load_policy(policy, CATALOGUE), CATALOGUE).start(frozenset())
    return node.score(np.log10(costs))


def test_policy_learns_residual_and_extrapolates_by_model(policy):
    assert score(policy, [2, 1, 9]).argmax() == 0
    assert score(policy, [6, 1, 9]).argmax() == 1
    assert abs(math.log10(-score(policy, [100, 100, 100])[0] / 100)) < 0.5


def test_unmeasured_action_is_selected_only_if_model_clearly_prefers_it(policy):
    assert [score(policy, [1, 1, cost]).argmax() for cost in (0.7, 0.3)] == [0, 2]


def test_other_reward_ignores_cost_columns(policy):
    other = replace(policy, provenance={**policy.provenance, "reward": "memory"})
    assert score(other, [1, 1, 0.001]).argmin() == 2


def test_replay_adds_failed_attempts_and_marks_unmeasured_steps():
    agent, costs = Agent(UntrainedPolicy("sorting"), CATALOGUE), [1, 1, 1]
    traces = [
        create_trace("restart", costs, "insertion", 3, "too slow"),
        create_trace("restart", costs, "merge", 4),
        create_trace("restart", costs, "radix", 2),
        create_trace("unmeasured", costs, "radix", 2),
    ]
    restart, unmeasured = replay_policy(agent, traces)
    assert restart.path == ("insertion@1", "merge@1")
    assert (restart.cost_ratio, restart.is_measured) == (pytest.approx(3.5, rel=1e-3), True)
    assert (unmeasured.cost_ratio, unmeasured.is_measured) == (CENSORED_COST_RATIO, False)
