"""Rewards for any problem. Those for memory read `bytes`, the memory that a step adds."""

from collections.abc import Mapping

Measures = Mapping[str, float]


def compute_time_reward(measures: Measures) -> float:
    return -measures["seconds"]


def compute_penalised_time_reward(measures: Measures, penalty: float = 1.0) -> float:
    """Return Kuefler and Chen's reward, whose `penalty` in seconds excludes fast failures."""
    return -measures["seconds"] - penalty * measures["failed"]


def compute_memory_reward(measures: Measures) -> float:
    return compute_blend_reward(measures, seconds=0, gibibytes=1, failures=1)


def compute_blend_reward(
    measures: Measures, seconds: float = 1, gibibytes: float = 10, failures: float = 0
) -> float:
    """Return minus the cost of a step, at the given prices of a second, a GiB and a failure."""
    added_gibibytes = measures.get("bytes", 0) / 2**30
    return (
        -seconds * measures["seconds"] - gibibytes * added_gibibytes - failures * measures["failed"]
    )
