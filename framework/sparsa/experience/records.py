"""The records of measured attempts. They hold measurements, and never rewards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

OptionPath = tuple[str, ...]
"""A sequence of option keys, from the start of an attempt."""


@dataclass(frozen=True)
class Step:
    """One recorded decision (a transition).

    Parameters
    ----------
    menu : str
        The name of the menu.
    stage : str
        The stage of the selected option.
    columns : tuple[str, ...]
        The names of the feature values.
    features : Sequence[float]
        The feature values before the decision.
    offered : tuple[str, ...]
        The keys of the valid options.
    option : str
        The key of the selected option.
    measures : Mapping[str, float]
        The environment's metrics, with the agent's `seconds`, `failed` and `cut_off`.
    """

    menu: str
    stage: str
    columns: tuple[str, ...]
    features: Sequence[float]
    offered: tuple[str, ...]
    option: str
    measures: Mapping[str, float]


@dataclass(frozen=True)
class Trace:
    """The recorded steps of one attempt (a trajectory).

    Parameters
    ----------
    instance : str
        The name of the instance.
    steps : tuple[Step, ...]
        The decisions in order.
    size : float
        The scale of the instance's rewards, by which a learner divides them.
    failure : str | None
        The cause of the failure, or None on success.
    machine : str
        The type of machine that measured it. Times from different types are never compared.
    """

    instance: str
    steps: tuple[Step, ...]
    size: float = 1.0
    failure: str | None = None
    machine: str = ""

    @property
    def is_complete(self) -> bool:
        """Whether the attempt ended in success or in a failed step, and not between steps."""
        return bool(self.steps) and (not self.failure or bool(self.steps[-1].measures["failed"]))

    @property
    def path(self) -> OptionPath:
        """The keys of the selected options."""
        return tuple(step.option for step in self.steps)
