from pathlib import Path

import pytest

from sparsa_allocation import read_fleet, train
from sparsa_allocation.compare.example import generate_example_log
from sparsa_allocation.inputs.log import write_log

FLEET_FILE = Path(__file__).parent / "fixtures" / "fleet.toml"


@pytest.fixture(scope="session")
def log():
    """Return a day's log under Kubernetes' rule, on M/M/1 servers of 20 and 45 requests/s."""
    return generate_example_log(days=1)


@pytest.fixture(scope="session")
def fleet_directory(tmp_path_factory, log):
    """Return a directory with fleet.toml, log.csv and the trained policy p.npz."""
    directory = tmp_path_factory.mktemp("fleet")
    (directory / "fleet.toml").write_text(FLEET_FILE.read_text())
    write_log(log, directory / "log.csv")
    train(read_fleet(directory / "fleet.toml"), log).save(directory / "p.npz")
    return directory


@pytest.fixture(scope="session")
def fleet(fleet_directory):
    return read_fleet(fleet_directory / "fleet.toml")
