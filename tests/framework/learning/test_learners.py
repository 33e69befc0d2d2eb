"""The learners, on the toy problem."""

from dataclasses import replace

import numpy as np
import pytest
from support.toy_environment import (
    COMPONENTS,
    FLOWCHART,
    Journey,
    get_first_route,
    train_on_distances,
)

from sparsa import (
    Action,
    Agent,
    Catalogue,
    Feature,
    PolicyFile,
    Reward,
    fit,
    load_policy,
)
from sparsa.core.policies import get_known_options
from sparsa.experience.records import Step, Trace
from sparsa.learning.pruning import find_pruned_actions
from sparsa.learning.trajectory_tree import build_trajectory_trees


def test_fitted_q_learns_when_costly_first_step_pays(training, tmp_path):
    training.policy.save(tmp_path / "p.npz")
    for policy in training.policy, PolicyFile.load(tmp_path / "p.npz"):
        assert [get_first_route(policy, distance) for distance in (0.5, 5, 20, 300)] == [
            "drive"
        ] * 2 + ["buy > fly"] * 2


def test_fitted_q_scores_approximate_returns(training):
    """The best score is calibrated. The regret term of the loss lowers the others."""
    catalogue = Catalogue(COMPONENTS)
    junction = Agent(load_policy(training.policy, catalogue), catalogue).start(frozenset())
    drive_score, fly_score = junction.score(junction.observe(Journey(20)))
    assert fly_score == pytest.approx(-10, rel=0.15)
    assert drive_score == pytest.approx(-20, rel=0.6)


def test_fit_applies_new_reward_to_old_log(training_log):
    capped = Reward("capped", target=lambda measures: -min(measures["money"], 3))
    catalogue = Catalogue([*COMPONENTS, capped])
    policy = fit(training_log.read("journey"), replace(FLOWCHART, reward="capped"), catalogue)
    assert get_first_route(policy, 50) == "drive"


def test_policy_survives_added_and_removed_plugins(training):
    teleport = Action("teleport", stage="travel", target=lambda journey: 0)
    weather = Feature(
        "weather", stages=("prepare",), columns=("rain",), target=lambda journey: [1e6]
    )
    assert get_first_route(training.policy, 50, [weather, teleport, *COMPONENTS]) == "buy > fly"
    assert (
        get_first_route(
            training.policy, 15, [component for component in COMPONENTS if component.name != "buy"]
        )
        == "drive"
    )
    only_new = [
        component for component in COMPONENTS if getattr(component, "stage", "") != "travel"
    ] + [teleport]
    assert get_first_route(training.policy, 1, only_new) == "teleport"
    changed = [
        replace(component, version="2.0") if component.name == "buy" else component
        for component in COMPONENTS
    ]
    assert get_first_route(training.policy, 15, changed) == "drive"


@pytest.mark.parametrize("learner", ["tile-coding", "kanerva"])
@pytest.mark.parametrize("backup", ["max", "sarsa"])
def test_temporal_differences_learn_best_routes(learner, backup, training_log):
    flowchart = replace(FLOWCHART, learner=learner, backup=backup)
    policy = fit(training_log.read("journey"), flowchart, Catalogue(COMPONENTS))
    assert [get_first_route(policy, distance) for distance in (1.5, 60)] == ["drive", "buy > fly"]


def test_selection_finds_informative_feature(training_log):
    rng = np.random.default_rng(0)

    def add_noise_features(trace):
        noise = rng.standard_normal(2).tolist()
        steps = [
            replace(
                step, columns=(*step.columns, "wind@1", "rain@1"), features=(*step.features, *noise)
            )
            for step in trace.steps
        ]
        return replace(trace, steps=tuple(steps))

    traces = [add_noise_features(trace) for trace in training_log.read("journey")]
    policy = fit(traces, replace(FLOWCHART, learner="selected-features"), Catalogue(COMPONENTS))
    assert policy.model["importance"]["distance@1"] > 0.9
    assert "wind@1" not in policy.model["inputs"]
    assert get_first_route(policy, 60) == "buy > fly"


def test_pruned_option_ranks_last_and_stays_known(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsa.learning.pruning.MIN_INSTANCES_FOR_PRUNING", 5)
    policy = train_on_distances([2, 3, 5, 30, 50, 80], tmp_path / "p.npz").policy
    assert "swim@1" not in policy.model["options"]
    assert "swim@1" in get_known_options(policy)
    assert (get_first_route(policy, 2), get_first_route(policy, 80)) == ("drive", "buy > fly")
    only_swimming = [
        component for component in COMPONENTS if component.name not in ("drive", "fly", "buy")
    ]
    assert get_first_route(policy, 2, only_swimming) == "swim"


def test_pruning_keeps_option_with_rare_large_wins():
    def build_tree(index, seconds):
        steps = [
            Step(
                "travel",
                "travel",
                (),
                (),
                tuple(seconds),
                key,
                {"seconds": time} | {"failed": 0, "cut_off": 0},
            )
            for key, time in seconds.items()
        ]
        traces = [Trace(str(index), (step,), 1.0, None, "") for step in steps]
        return build_trajectory_trees(traces, FLOWCHART, lambda measures: -measures["seconds"])[0]

    default_seconds = {"drive": 1.0, "fly": 5.0, "swim": 5.0}
    costs = [default_seconds] * 200 + [
        default_seconds | {"fly": 0.5},
        default_seconds | {"swim": 0.9},
    ] * 3
    assert find_pruned_actions([build_tree(*pair) for pair in enumerate(costs)]) == ["swim"]
