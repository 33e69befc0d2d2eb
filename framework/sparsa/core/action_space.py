"""Options, menus, and the rules that determine the valid options in a state."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from sparsa_registry import Action, Catalogue, Feature, Flowchart, resolve
from sparsa_registry.records import Value


@dataclass(frozen=True, eq=False)
class Option:
    """An action with a value for each of its parameters.

    Parameters
    ----------
    action : Action
        The action's record.
    parameters : Mapping[str, Value]
        The keyword arguments of its function.
    """

    action: Action
    parameters: Mapping[str, Value]

    @cached_property
    def text(self) -> str:
        """The option as it appears in a route, such as `gmres(restart=50)`."""
        settings = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return f"{self.action.name}({settings})" if settings else self.action.name

    @cached_property
    def key(self) -> str:
        """The identifier in logs and policy files: `text`, "@" and the action's major version."""
        return f"{self.text}@{self.action.major}"

    @cached_property
    def function(self) -> Callable[..., Any]:
        """The action's function, with `parameters` bound."""
        target = resolve(self.action.target)
        return partial(target, **self.parameters) if self.parameters else target

    def is_applicable(self, facts: frozenset[str]) -> bool:
        """Return whether `facts` has all of the action's `needs` and none of its `unless`."""
        return facts.issuperset(self.action.needs) and facts.isdisjoint(self.action.unless)


@dataclass(frozen=True, eq=False)
class Menu:
    """The valid options of one decision.

    Parameters
    ----------
    stages : tuple[str, ...]
        The stages that the options belong to.
    options : tuple[Option, ...]
        The options, in the order of their scores.
    features : tuple[Feature, ...]
        The features that the policy observes.
    taken : tuple[Option, ...]
        The options selected so far in this attempt.
    masked_actions : frozenset[str]
        The keys of the options that are masked after failures on this instance.
    """

    stages: tuple[str, ...]
    options: tuple[Option, ...]
    features: tuple[Feature, ...]
    taken: tuple[Option, ...]
    masked_actions: frozenset[str]

    @cached_property
    def name(self) -> str:
        """The stage names, joined by "|"."""
        return "|".join(self.stages)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The name of each feature value, with its major version."""
        return tuple(f"{column}@{f.major}" for f in self.features for column in f.columns)


def list_options(action: Action) -> list[Option]:
    """List the options of an action.

    Parameters
    ----------
    action : Action
        The action's record.

    Returns
    -------
    list[Option]
        One option for each combination of values in `action.grid`.
    """
    combinations = itertools.product(*action.grid.values())
    return [Option(action, dict(zip(action.grid, values, strict=True))) for values in combinations]


class ActionSpace:
    """All the options that `catalogue` provides for the stages of `flowchart`."""

    def __init__(self, flowchart: Flowchart, catalogue: Catalogue) -> None:
        self.flowchart = flowchart
        self.catalogue = catalogue
        self.stages = {stage.name: stage for stage in flowchart.stages}
        actions = [action for action in catalogue.every(Action) if action.stage in self.stages]
        self.options = [
            option
            for action in actions
            for option in list_options(action)
            if not (only := self.stages[action.stage].only) or {action.name, option.text} & {*only}
        ]

    def get_next_stages(self, taken: tuple[Option, ...]) -> tuple[str, ...]:
        """Return the stages that may follow the options `taken`."""
        if not taken:
            return self.flowchart.start or (self.flowchart.stages[0].name,)
        visits = Counter(option.action.stage for option in taken)
        successors = self.stages[taken[-1].action.stage].then
        return tuple(name for name in successors if visits[name] != self.stages[name].visits)

    def build_menu(
        self, taken: tuple[Option, ...], facts: frozenset[str], masked_actions: frozenset[str]
    ) -> Menu:
        """Return the menu that follows `taken`, given `facts` and without `masked_actions`."""
        stages = self.get_next_stages(taken)
        redundant = {self.stages[name].default for name in stages[:-1]}
        # At a stage with a visit limit, repeating an option has no benefit.
        redundant.update(o.text for o in taken if self.stages[o.action.stage].visits is not None)
        options = [
            option
            for option in self.options
            if option.action.stage in stages
            and facts.issuperset(option.action.needs)
            and option.key not in masked_actions
            and option.text not in redundant
        ]
        options = [option for option in options if option.is_applicable(facts)] or options
        features = [f for f in self.catalogue.every(Feature) if set(stages) & set(f.stages)]
        return Menu(stages, tuple(options), tuple(features), taken, masked_actions)

    def get_option_to_mask(self, taken: tuple[Option, ...]) -> Option:
        """Return the option to mask when the last option of `taken` fails."""
        stage = self.stages[taken[-1].action.stage]
        blamed_options = [option for option in taken if option.action.stage == stage.blame]
        return (blamed_options or taken)[-1]
