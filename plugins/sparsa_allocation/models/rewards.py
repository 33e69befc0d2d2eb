"""The cost of an interval under a service-level agreement (SLA)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

PENALTY_STEEPNESS = 10


def compute_sla_reward(measures: Mapping[str, Any]) -> Any:
    """Return the negative cost of one interval. `measures` may hold numbers or arrays."""
    relative_excess = measures["latency"] / measures["latency_target"] - 1
    return -(
        measures["server_cost"] * (measures["ready"] + measures["pending"])
        + measures["penalty"] / (1 + np.exp(-PENALTY_STEEPNESS * relative_excess))
        + measures["outage_penalty"] * measures["unserved"]
    )
