"""The tried and untried branches in the prefix tree of one instance's traces."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from sparsa.core.action_space import ActionSpace, Option
from sparsa.experience.records import OptionPath, Step, Trace


class BranchPoint(NamedTuple):
    """A state in which a search can select another option."""

    prefix: OptionPath
    step: Step
    """The first step that was recorded in this state."""
    options: tuple[Option, ...]
    """The offered options that are still in the action space."""


class BranchTracker:
    """Records the paths that were tried, and reports each state once for each of its menus."""

    def __init__(self, action_space: ActionSpace) -> None:
        self.stages = action_space.stages
        self.options = {option.key: option for option in action_space.options}
        self.tried: set[OptionPath] = set()
        # The key includes the offered options, since a menu grows when a plugin is installed.
        self._visited: set[tuple[OptionPath, tuple[str, ...]]] = set()

    def get_route_steps(self, trace: Trace) -> list[Step]:
        """Return the steps of `trace` before the first stage that can abort the attempt."""
        return list(takewhile(lambda step: not self.stages[step.stage].give_up, trace.steps))

    def add_steps(self, steps: Sequence[Step]) -> list[BranchPoint]:
        """Mark each prefix of `steps` as tried, and return the branch points that are new."""
        branch_points = []
        prefix: OptionPath = ()
        for step in steps:
            if (prefix, step.offered) not in self._visited and self.options.keys() >= set(prefix):
                self._visited.add((prefix, step.offered))
                options = tuple(self.options[key] for key in step.offered if key in self.options)
                branch_points.append(BranchPoint(prefix, step, options))
            prefix += (step.option,)
            self.tried.add(prefix)
        return branch_points
