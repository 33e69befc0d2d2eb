"""Compatibility with the files that sparsa 0.1.0 stored. fixtures/README.md describes them."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from sparsa import PolicyFile
from sparsa.cli.root import main
from sparsa_allocation import read_log, train
from sparsa_allocation.inputs.log import write_log
from sparsa_allocation.learning.records import LEARNERS

FIXTURES = Path(__file__).parent / "fixtures"


def list_keys(mapping, prefix=""):
    """Return the dotted path of every key in a nested mapping."""
    keys = {prefix + key for key in mapping}
    for key, value in mapping.items():
        if isinstance(value, dict):
            keys |= list_keys(value, f"{prefix}{key}.")
    return keys


@pytest.mark.parametrize("learner", LEARNERS)
def test_decide_reproduces_released_output_from_stored_policy(learner):
    arguments = ["decide", f"{FIXTURES}/fleet.toml", f"--policy={FIXTURES}/{learner}.npz"]
    readings = (FIXTURES / "readings.jsonl").read_bytes()
    result = CliRunner().invoke(main, ["allocation", *arguments], input=readings)
    expected = (FIXTURES / f"expected_{learner}.jsonl").read_text().splitlines()
    assert [*map(json.loads, result.stdout.splitlines())] == [*map(json.loads, expected)]


@pytest.mark.parametrize("learner", LEARNERS)
def test_train_writes_released_keys(learner, fleet, log):
    policy = train(fleet, log.head(80), learner=learner)
    expected = PolicyFile.load(FIXTURES / f"{learner}.npz")
    assert list_keys(policy.model) == list_keys(expected.model)
    assert policy.arrays.keys() == expected.arrays.keys()


def test_write_log_reproduces_released_log(fleet, tmp_path):
    write_log(read_log(FIXTURES / "log.csv", fleet), tmp_path / "log.csv")
    actual, expected = (
        pd.read_csv(directory / "log.csv").sort_values(["time", "app"], ignore_index=True)
        for directory in (tmp_path, FIXTURES)
    )
    pd.testing.assert_frame_equal(actual, expected)
