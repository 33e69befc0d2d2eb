"""The resolution of learners and default flowcharts, and the registration of actions."""

from dataclasses import replace

import pytest
from support.toy_environment import COMPONENTS, FLOWCHART, get_first_route, train_on_distances

from sparsa import Action, Catalogue, Learner, action, discover


def test_flowchart_without_learner_needs_learner_argument(tmp_path):
    flowchart, output = replace(FLOWCHART, learner=None), tmp_path / "p.npz"
    with pytest.raises(ValueError, match="journey has no learner"):
        train_on_distances([2], output, flowchart=flowchart)
    training = train_on_distances([2], output, flowchart=flowchart, learner="fitted-q")
    assert get_first_route(training.policy, 2) == "drive"


def test_learner_rejects_unsupported_flowchart(tmp_path):
    learner = replace(discover().get(Learner, "fitted-q"), name="mine", flowcharts=("other",))
    with pytest.raises(ValueError, match="mine supports only other"):
        train_on_distances([2], tmp_path / "p.npz", [*COMPONENTS, learner], learner="mine")


def test_train_defaults_to_flowchart_with_default_role(tmp_path):
    with pytest.raises(ValueError, match="role 'default'"):
        train_on_distances([2], tmp_path / "p.npz", flowchart=None)
    components = [replace(FLOWCHART, roles=("default",)), *COMPONENTS[1:]]
    training = train_on_distances([2], tmp_path / "p.npz", components, flowchart=None)
    assert training.policy.flowchart == "journey"


def test_action_decorator_records_provides(monkeypatch):
    catalogue = Catalogue(COMPONENTS)
    monkeypatch.setattr("sparsa.core.registration.discover", lambda: catalogue)

    @action("travel", provides=("exact",))
    def sail(journey):
        return 1

    assert catalogue.get(Action, "sail").provides == ("exact",)
