"""The options that `solve` and `Solver` share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sparsa import Catalogue
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.driver.agents import PolicyChoice
from sparsa_linear.driver.result import Progress

RTOL = 1e-8


@dataclass(slots=True)
class Options:
    """The docstring of `solve` explains each field."""

    rtol: float = RTOL
    route: str | None = None
    policy: PolicyChoice = None
    time_limit: float | None = None
    memory_limit: float | None = None
    callback: Callable[[Progress], object] | None = None
    catalogue: Catalogue | None = None
    assume: str | None = None
    block_size: int | None = None
    near_null: Any = None
    M: Any = None

    def __post_init__(self) -> None:
        if self.rtol is None or not 0 < self.rtol < 1:
            raise ValueError(f"rtol is {self.rtol}, but must lie between 0 and 1.")
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback is {self.callback!r}, but must be callable or None.")
        if self.assume not in (None, "spd"):
            raise ValueError(f'assume is {self.assume!r}, but must be "spd" or None.')

    def create_limits(self) -> ResourceLimits:
        """Return the limits of a solve that begins now."""
        return ResourceLimits(self.time_limit, self.memory_limit)
