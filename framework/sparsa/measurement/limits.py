"""The limits on measurements in training and evaluation."""

from dataclasses import dataclass

TIMEOUT_SLACK_SECONDS = 0.005
BASE_TIMEOUT_SECONDS = 0.1
TIMEOUT_SECONDS_PER_SIZE = 1e-6


@dataclass(frozen=True)
class MeasurementLimits:
    timeout_seconds: float = 20.0
    """The time limit of one episode."""
    memory_bytes: int = 4 << 30
    """The memory that one episode may add."""
    exploration_budget_factor: float = 36.0
    """An instance is explored for this multiple of its fastest route's time."""


def get_initial_timeout(size: float) -> float:
    """Return the timeout in seconds on an instance of `size` while no route has succeeded."""
    return BASE_TIMEOUT_SECONDS + TIMEOUT_SECONDS_PER_SIZE * size
