import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Isolate the tests and their child processes from the user's stored policies."""
    data_directory, environment = tempfile.TemporaryDirectory(), pytest.MonkeyPatch()
    environment.setenv("SPARSA_DATA", data_directory.name)
    for name in "SPARSA_POLICY", "SPARSA_RECORD":
        environment.delenv(name, raising=False)
    config.add_cleanup(data_directory.cleanup)
    config.add_cleanup(environment.undo)


@pytest.fixture(scope="session")
def shared():
    """The directory of real data, which is not part of the project."""
    directory = Path(os.environ.get("SPARSA_SHARED", Path(__file__).parents[2] / "shared"))
    if not directory.is_dir():
        pytest.skip("needs the shared data; set SPARSA_SHARED")
    return directory
