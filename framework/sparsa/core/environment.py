"""The interface between the agent and a problem, and the failure of a step."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from sparsa.core.action_space import Option


class Remedy(Enum):
    """The way in which the agent recovers from a failure."""

    RETRY = auto()
    """Mask the failed option, and start another attempt."""
    REFUSED = auto()
    """Like `RETRY`, for a step rejected before any work. It is not counted as a failure."""
    LAST_RESORT = auto()
    """Go to the fallback routes, because any ordinary route would fail on this instance too."""
    STOP = auto()
    """End the run, because a limit was reached."""


class Failure(Exception):
    """The exception with which an action ends its attempt. It is stored in `Walk.failure`.

    Parameters
    ----------
    cause : str
        The reason for the failure.
    remedy : Remedy
        How the agent recovers.
    """

    def __init__(self, cause: str, remedy: Remedy = Remedy.RETRY) -> None:
        super().__init__(cause)
        self.remedy = remedy


class Episode(Protocol):
    """The environment: the state of one problem instance, which the agent steps."""

    @property
    def facts(self) -> frozenset[str]:
        """The properties that currently hold. They determine which actions are offered."""

    def act(self, option: "Option") -> bool:
        """Execute one step, or raise `Failure`.

        Parameters
        ----------
        option : 'Option'
            The selected option.

        Returns
        -------
        bool
            Whether the instance is solved.
        """

    def restart(self) -> None:
        """Reset the environment after a failed attempt."""

    def measures(self) -> Mapping[str, float]:
        """Report the metrics of the last step.

        Returns
        -------
        Mapping[str, float]
            The metrics by name. The agent adds `seconds`, `failed` and `cut_off`.
        """
