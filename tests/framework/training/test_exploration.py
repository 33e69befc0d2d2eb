"""The selection and measurement of routes."""

import os
import time
from dataclasses import replace

from support.toy_environment import (
    COMPONENTS,
    FLOWCHART,
    RAIL,
    create_instance,
    get_first_route,
    train_on_distances,
)

from sparsa import (
    Action,
    Agent,
    Catalogue,
    ExperienceLog,
    Stage,
    fit,
)
from sparsa.core.policies import UntrainedPolicy
from sparsa.measurement.limits import MeasurementLimits
from sparsa.training.exploration import explore_routes
from sparsa.training.seed_routes import RouteWinRates, list_seed_routes


def test_exploration_records_hang_crash_and_memory_exhaustion():
    faulty_targets = {
        "hang": lambda journey: time.sleep(600),
        "crash": lambda journey: os._exit(3),
        "hog": lambda journey: len(bytearray(1 << 30)),
    }
    actions = [
        Action(name, stage="travel", target=target) for name, target in faulty_targets.items()
    ]
    agent = Agent(UntrainedPolicy("journey"), Catalogue([*COMPONENTS, *actions]))
    limits = MeasurementLimits(5, memory_bytes=200 << 20, exploration_budget_factor=1e4)
    traces = list(explore_routes(agent, create_instance(5), [], limits, RouteWinRates()))
    last = {
        trace.path[-1]: (trace.failure, trace.steps[-1].measures["cut_off"]) for trace in traces
    }
    assert last["hang@1"] == ("killed at the time limit", 1)
    assert last["crash@1"] == ("crashed", 0)
    assert last["hog@1"] == ("out of memory", 1)
    assert last["drive@1"] == (None, 0)
    # A killed step reports no money, which the reward asks for.
    assert get_first_route(fit(traces, FLOWCHART, Catalogue(COMPONENTS)), 5) == "drive"


def test_seed_route_applies_if_step_provides_required_fact():
    stages = Stage("prepare", then=("board",)), Stage("board", then=("travel",)), Stage("travel")
    flowchart = replace(
        FLOWCHART, stages=stages, openings=("buy > check_in > drive",), last_resorts=()
    )
    check_in = Action("check_in", stage="board", target=lambda journey: 0, needs=("ticket",))
    agent = Agent(UntrainedPolicy("journey"), Catalogue([*COMPONENTS, check_in]), flowchart)
    assert list_seed_routes(agent, frozenset()) == [agent.parse_route("buy > check_in > drive")]


def test_exploration_tries_new_action_on_finished_instances(training, tmp_path):
    train_on_distances([10], tmp_path / "p.npz", start=training.policy)
    for output in "p.npz", "fresh.npz":
        log = train_on_distances(
            [10], tmp_path / output, [*COMPONENTS, RAIL], start=training.policy
        ).log
        paths = [trace.path for trace in ExperienceLog(log).read("journey")]
        assert any("rail@1" in path for path in paths)
    assert "rail@1" in paths[1]
