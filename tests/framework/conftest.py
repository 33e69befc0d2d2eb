import numpy as np
import pytest
from support.toy_environment import train_on_distances

from sparsa import ExperienceLog


@pytest.fixture(scope="session")
def training(tmp_path_factory):
    """The result of training on 30 distances of the toy problem."""
    output = tmp_path_factory.mktemp("log") / "journeys.npz"
    return train_on_distances(np.geomspace(1, 100, 30), output)


@pytest.fixture(scope="session")
def training_log(training):
    return ExperienceLog(training.log)
