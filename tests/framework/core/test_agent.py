"""The agent's menus and its recovery from failures."""

from dataclasses import replace

import numpy as np
import pytest
from support.toy_environment import COMPONENTS, Journey, get_first_route, raise_failure

from sparsa import (
    Action,
    Agent,
    Catalogue,
    Feature,
)
from sparsa.core.policies import UntrainedPolicy


def test_agent_masks_failed_option():
    walks = Agent(UntrainedPolicy("journey"), Catalogue(COMPONENTS)).run(Journey(3))
    assert [(walk.route, walk.failure and str(walk.failure)) for walk in walks] == [
        ("swim", "too far"),
        ("drive", None),
    ]


@pytest.mark.parametrize(
    ("drive_with_ticket", "expected_route"), [(-20, "drive"), (-2, "buy > drive")]
)
def test_agent_masks_first_option_that_depended_on_failure(drive_with_ticket, expected_route):
    class FixedScorePolicy:
        flowchart = "journey"

        def bind(self, menu):
            driving = drive_with_ticket if menu.taken and menu.taken[0].text == "buy" else -5
            values = {"buy": -1, "fly": 0, "nothing": -5, "drive": driving, "swim": -99}
            return lambda features: np.array([values[option.text] for option in menu.options])

    components = [
        replace(component, target=raise_failure) if component.name == "fly" else component
        for component in COMPONENTS
    ]
    walks = Agent(FixedScorePolicy(), Catalogue(components)).run(Journey(3))
    assert [walk.route for walk in walks] == ["buy > fly", expected_route]


@pytest.mark.filterwarnings("ignore:The feature")
@pytest.mark.parametrize(
    "target", [lambda journey: 1 / 0, lambda journey: "x", lambda journey: [np.nan], "no:no"]
)
def test_agent_survives_broken_feature(target, training):
    broken = Feature("broken", stages=("prepare", "travel"), columns=("b",), target=target)
    assert get_first_route(training.policy, 50, [broken, *COMPONENTS]) == "buy > fly"


def test_menu_offers_excluded_action_only_as_sole_option():
    def get_offered_options(components):
        agent = Agent(UntrainedPolicy("journey"), Catalogue(components))
        menu = agent.start(frozenset()).after(*agent.parse_route("buy"), frozenset(["ticket"])).menu
        return {option.text for option in menu.options}

    others = [component for component in COMPONENTS if component.name != "drive"]
    drive = Action("drive", stage="travel", target=len, unless=("ticket",))
    assert get_offered_options([*others, drive]) == {"swim", "fly"}
    assert get_offered_options(
        [*(component for component in others if component.name not in ("swim", "fly")), drive]
    ) == {"drive"}
