"""Training runs: warm starts, merged logs, time limits and the comparison."""

from dataclasses import replace

import numpy as np
import pytest
from support.toy_environment import (
    COMPONENTS,
    FIXTURE_DIRECTORY,
    FLOWCHART,
    RAIL,
    TOLL,
    get_first_route,
    train_on_distances,
)

from sparsa import (
    ExperienceLog,
    PolicyFile,
)
from sparsa.learning.trajectory_tree import build_trajectory_trees
from sparsa.training.comparison import Comparison


def test_warm_start_accepts_policy_without_replay_states(tmp_path):
    assert [
        get_first_route(FIXTURE_DIRECTORY / "policy-1.npz", distance) for distance in (2, 60)
    ] == ["drive", "buy > fly"]
    result = train_on_distances(
        [50, 70], tmp_path / "p.npz", start=FIXTURE_DIRECTORY / "policy-1.npz"
    )
    assert [get_first_route(result.policy, distance) for distance in (2, 60)] == [
        "drive",
        "buy > fly",
    ]


def test_warm_start_learns_new_action_and_preserves_old_routes(training, tmp_path):
    components, policy = [*COMPONENTS, RAIL, TOLL], training.policy
    for generation in "first", "second":
        output = tmp_path / f"{generation}.npz"
        result = train_on_distances(
            np.linspace(9, 12, 10), output, components, start=policy, hold_out=0.2
        )
        assert result.comparison.better == (generation == "first")
        assert ("no better" in str(result)) == (generation == "second")
        policy = PolicyFile.load(output)
        assert policy.provenance["validation"]["held_out"] == 2
        assert policy.provenance["instances"] == 8
        assert [get_first_route(policy, distance, components) for distance in (1.5, 10.5, 80)] == [
            "drive",
            "rail",
            "buy > fly",
        ]


def test_train_merges_logs_and_separates_machines(training_log, tmp_path):

    local_traces = [t for t in training_log.read("journey") if float(t.instance[3:]) < 5]
    drives = [trace for trace in local_traces if trace.path == ("nothing@1", "drive@1")]

    def scale_costs(trace):
        steps = (
            replace(s, measures=s.measures | {"money": 99 * s.measures["money"]})
            for s in trace.steps
        )
        return replace(trace, steps=tuple(steps), machine="elsewhere")

    logs = tmp_path / "a.jsonl", tmp_path / "b.jsonl"
    for path, traces in zip(logs, (local_traces, map(scale_costs, drives)), strict=True):
        ExperienceLog(path).append(traces, "journey")
    result = train_on_distances([], tmp_path / "p.npz", merge=logs)
    assert result.policy.provenance["episodes"] == len(local_traces) + len(drives)
    assert set(result.policy.provenance["machine"].split("; ")) == {
        "elsewhere",
        local_traces[0].machine,
    }
    trees = build_trajectory_trees(
        [*local_traces, *map(scale_costs, drives)], FLOWCHART, lambda measures: -measures["money"]
    )
    assert len(trees) == 2 * len(drives)


def test_train_resumes_after_time_limit(tmp_path):
    train_on_distances([1], tmp_path / "p.npz")
    assert train_on_distances([1, 2, 30], tmp_path / "p.npz", minutes=1e-9).unreached == 2
    result = train_on_distances([1, 2, 30], tmp_path / "p.npz", minutes=10)
    assert (result.unreached, result.policy.provenance["instances"]) == (0, 3)


@pytest.mark.parametrize(
    ("returns", "better"),
    [
        ([(-2, -1), (-2, -1.2)], True),
        ([(-2, -1), (-1, -1), (-1, -1.01)], True),
        ([(-1, -1.01), (-1, -0.98)], False),
        ([(-1, -0.2), (-1, -3)], False),
        ([(None, -9), (-1, -2)], True),
        ([(-1, None), (-9, -1)], False),
        ([(1, 2), (0, 3)], True),
        ([(None, None)], False),
    ],
)
def test_comparison_requires_more_solved_or_significant_gain(returns, better):
    assert Comparison.from_returns(returns).better == better
