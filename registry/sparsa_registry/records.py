"""The records that a plugin yields from `sparsa_components()`. They are data only."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal

from sparsa_registry.targets import Target

Value = int | float | str


@dataclass(frozen=True, eq=False)
class Component:
    """The fields that every record has.

    The attribute `distribution` names the package in which discovery found the record.

    Parameters
    ----------
    name : str
        The name, which is unique among the records of one kind.
    version : str
        The version. Increase its major part when learned values no longer apply.
    summary : str
        A one-line description.
    requires : tuple[str, ...]
        Top-level modules, or distributions as "name>=1.2". If one is missing, the component is
        hidden.
    """

    name: str
    _: KW_ONLY
    version: str = "1"
    summary: str = ""
    requires: tuple[str, ...] = ()
    distribution: str = field(default="", init=False)

    @property
    def kind(self) -> str:
        """The record's class name in lower case, such as "action"."""
        return type(self).__name__.lower()

    @property
    def major(self) -> str:
        """The major part of `version`, which policies and logs store."""
        return self.version.partition(".")[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Action(Component):
    """An operation that the agent can select at one stage.

    Parameters
    ----------
    stage : str
        The name of the stage.
    target : Target
        The function. The environment's `act` calls it.
    grid : Mapping[str, Iterable[Value]]
        The values of each keyword parameter. Each combination is one option.
    needs : tuple[str, ...]
        The facts that must hold for the action to apply.
    unless : tuple[str, ...]
        The facts under which the action is unlikely to help. It is then offered only if no other
        action is.
    provides : tuple[str, ...]
        The properties of the action's result, such as "exact". The problem defines their meaning.
    """

    stage: str
    target: Target
    grid: Mapping[str, Iterable[Value]] = field(default_factory=dict)
    needs: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    provides: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Feature(Component):
    """A group of numbers that a policy observes before a decision.

    Parameters
    ----------
    stages : tuple[str, ...]
        The stages before which the feature is computed.
    target : Target
        A function of the environment that returns one number for each column.
    columns : tuple[str, ...]
        The names of the numbers.
    """

    stages: tuple[str, ...]
    target: Target
    columns: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Reward(Component):
    """A reward function.

    Parameters
    ----------
    target : Target
        A function that maps the measures of one step to its reward.
    """

    target: Target


@dataclass(frozen=True, eq=False, kw_only=True)
class Policy(Component):
    """A named policy.

    Parameters
    ----------
    flowchart : str
        The name of the flowchart that it is for.
    target : Target
        A function without arguments that returns a `Scorer` or the path of a policy file.
    """

    flowchart: str
    target: Target


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner(Component):
    """A learning algorithm.

    Parameters
    ----------
    target : Target
        A function `(traces, flowchart, reward)` that returns the model and the arrays of a policy
        file.
    restore : Target
        A function that creates a `Scorer` from a `PolicyFile`.
    refit : Target | None
        Like `target`, with an existing `PolicyFile` to warm-start from as the fourth argument.
    flowcharts : tuple[str, ...]
        The names of the flowcharts that the learner is restricted to. If empty, it declares no
        restriction.
    """

    target: Target
    restore: Target
    refit: Target | None = None
    flowcharts: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Command(Component):
    """A subcommand of `sparsa`.

    Parameters
    ----------
    target : Target
        A click command or group.
    """

    target: Target


@dataclass(frozen=True)
class Stage:
    """A node of a flowchart, at which the agent selects one action.

    Parameters
    ----------
    name : str
        The name that actions and features refer to.
    then : tuple[str, ...]
        The stages that may follow. Their actions together form the next menu.
    visits : int | None
        The maximum number of visits in one attempt, or None for no limit.
    only : tuple[str, ...]
        The actions or options, such as "gmres(restart=50)", that the menu is restricted to.
    default : str | None
        The action that a written route implies if it names none for this stage. It is omitted from
        a menu that also offers a later stage.
    blame : str | None
        The earlier stage whose option is masked when a step fails here. By default, the failed
        option is masked.
    give_up : str | None
        The action that aborts the attempt. A stage that has one is omitted from route text.
    """

    name: str
    _: KW_ONLY
    then: tuple[str, ...] = ()
    visits: int | None = 1
    only: tuple[str, ...] = ()
    default: str | None = None
    blame: str | None = None
    give_up: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Flowchart(Component):
    """The stages of a problem, the transitions between them, and its training settings.

    Parameters
    ----------
    stages : tuple[Stage, ...]
        The stages.
    start : tuple[str, ...]
        The stages at which an attempt may begin. By default, only the first.
    reward : str | Callable[..., float]
        The name of the default reward for training, or a function.
    learner : str | None
        The name of the default learner. Without one, training needs a `learner` argument.
    backup : Literal['max', 'sarsa']
        The temporal-difference target: Q-learning ("max") or "sarsa".
    discount : float
        The discount factor.
    failures : int
        The number of failed attempts after which the agent uses `last_resorts`.
    last_resorts : tuple[str, ...]
        The fallback routes, in order.
    openings : tuple[str, ...]
        The seed routes, which training measures first. The agent does not read them.
    patience : float
        The timeout of a route in training, as a multiple of the fastest route's time.
    instances : Target | None
        A function `(source, flowchart, trial)` that lists the instances in a source. `trial` is
        true for evaluation and false for training.
    contract : str | None
        The "module:attr" of the `Contract` for `sparsa plugins check`.
    template : str | None
        The "package:directory" of the Jinja templates for `sparsa plugins new`.
    settings : Mapping[str, Value]
        Values that only the problem's own code reads.
    roles : tuple[str, ...]
        With "default", commands use this flowchart when none is named. With "experiment", `sparsa
        experiment` does. The first flowchart in the catalogue with a role has it.
    instance_noun : str
        The plural noun for the instances in evaluation reports.
    size_noun : str
        The noun for `Instance.rough_size`. `--min-NOUN` and `--max-NOUN` are accepted for
        `--min-size` and `--max-size`.
    """

    stages: tuple[Stage, ...]
    start: tuple[str, ...] = ()
    reward: str | Callable[..., float]
    learner: str | None = None
    backup: Literal["max", "sarsa"] = "max"
    discount: float = 1.0
    failures: int = 0
    last_resorts: tuple[str, ...] = ()
    openings: tuple[str, ...] = ()
    patience: float = 3.0
    instances: Target | None = None
    contract: str | None = None
    template: str | None = None
    settings: Mapping[str, Value] = field(default_factory=dict)
    roles: tuple[str, ...] = ()
    instance_noun: str = "instances"
    size_noun: str = "size"

    def restrict(self, **menus: Iterable[str]) -> "Flowchart":
        """Restrict the menus of some stages.

        Parameters
        ----------
        **menus
            For each stage name, the allowed actions or options.

        Returns
        -------
        Flowchart
            A restricted copy of the flowchart.
        """
        if unknown_names := menus.keys() - {stage.name for stage in self.stages}:
            stage_names = ", ".join(stage.name for stage in self.stages)
            raise ValueError(
                f"{self.name} has no stage {min(unknown_names)!r}. It has: {stage_names}."
            )
        only = {
            name: (allowed,) if isinstance(allowed, str) else tuple(allowed)
            for name, allowed in menus.items()
        }
        stages = tuple(
            replace(stage, only=only.get(stage.name, stage.only)) for stage in self.stages
        )
        return replace(self, stages=stages)
