"""The files in `fixtures/0.1.0` were written by sparsa 0.1.0, from `fixtures/log-2.jsonl`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.toy_environment import (
    COMPONENTS,
    FIXTURE_DIRECTORY,
    FLOWCHART,
    LEARNER_NAMES,
    compute_scores,
)

from sparsa import Catalogue, ExperienceLog, PolicyFile, QFunction, fit

RELEASE_DIRECTORY = FIXTURE_DIRECTORY / "0.1.0"
EXPECTED_SCORES = json.loads((RELEASE_DIRECTORY / "scores.json").read_text())


@pytest.mark.parametrize("learner", LEARNER_NAMES)
def test_released_policy_gives_released_scores(learner):
    scores = compute_scores(RELEASE_DIRECTORY / f"{learner}.npz")
    assert_allclose(scores, EXPECTED_SCORES[learner], rtol=1e-4)


@pytest.mark.parametrize("learner", LEARNER_NAMES)
def test_learner_writes_released_keys(learner):
    traces = ExperienceLog(FIXTURE_DIRECTORY / "log-2.jsonl").read("journey")
    policy = fit(traces, replace(FLOWCHART, learner=learner), Catalogue(COMPONENTS))
    expected = PolicyFile.load(RELEASE_DIRECTORY / f"{learner}.npz")
    assert policy.model.keys() == expected.model.keys()
    assert policy.arrays.keys() == expected.arrays.keys()
    assert policy.provenance.keys() == expected.provenance.keys()


def test_released_q_function_gives_released_values():
    arrays = dict(np.load(RELEASE_DIRECTORY / "q-function.npz"))
    q_function = QFunction.from_arrays(arrays)
    rows = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    assert_allclose(q_function(rows), EXPECTED_SCORES["q-function"], rtol=1e-4)
    assert q_function.to_arrays().keys() == arrays.keys()
