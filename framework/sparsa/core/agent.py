"""The agent, which selects and executes options, and recovers from failures."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from sparsa.core.action_space import ActionSpace, Menu, Option
from sparsa.core.environment import Episode, Failure, Remedy
from sparsa.core.features import make_feature_extractor
from sparsa.core.policies import FloatArray, Scorer
from sparsa.core.routes import format_route, parse_route
from sparsa_registry import Catalogue, Flowchart, discover

EMPTY_MASK: frozenset[str] = frozenset()
Arbiter = Callable[[Sequence[FloatArray]], Sequence[int]]


ActionValues = tuple[Menu, FloatArray]
"""A menu, and the policy's score for each of its options."""


class Recorder(Protocol):
    """An observer of steps. `begin` comes first, so a step that never returns is recorded too."""

    def begin(self, menu: Menu, features: FloatArray, option: Option) -> None: ...

    def end(self, seconds: float, failure: Failure | None) -> None: ...


class Walk(NamedTuple):
    """The outcome of one attempt (a rollout).

    Parameters
    ----------
    route : str
        The route as text.
    taken : tuple[Option, ...]
        The executed options, including one that failed.
    failure : Failure | None
        The failure that ended the attempt, or None on success.
    action_values : list[ActionValues]
        The menu and the scores of each decision that the policy made.
    """

    route: str
    taken: tuple[Option, ...]
    failure: Failure | None
    action_values: list[ActionValues]

    @property
    def is_final(self) -> bool:
        """Whether the attempt succeeded, or failed with `Remedy.STOP`."""
        return self.failure is None or self.failure.remedy is Remedy.STOP


@dataclass(eq=False)
class Junction:
    """A decision node: a menu with its bound policy, cached for later attempts.

    Parameters
    ----------
    agent : Agent
        The agent that owns the node.
    menu : Menu
        The valid options.
    """

    agent: "Agent"
    menu: Menu

    def __post_init__(self) -> None:
        self.children: dict[tuple[Option, frozenset[str]], Junction] = {}
        self.extractors = [make_feature_extractor(feature) for feature in self.menu.features]

    @cached_property
    def score(self) -> Callable[[FloatArray], FloatArray]:
        """The function that maps the result of `observe` to one score for each option."""
        return self.agent.policy.bind(self.menu)

    @cached_property
    def route(self) -> str:
        """The options that lead to this node, as route text."""
        return format_route(self.agent.action_space, self.menu.taken)

    def observe(self, episode: Episode) -> FloatArray:
        """Compute the features for this decision.

        Parameters
        ----------
        episode : Episode
            The environment.

        Returns
        -------
        FloatArray
            One value for each of `menu.columns`.
        """
        if len(self.extractors) == 1:
            return np.asarray(self.extractors[0](episode), float)
        return np.concatenate([extractor(episode) for extractor in self.extractors] or [()])

    def select_option(
        self, episode: Episode, action_values: list[ActionValues] | None = None
    ) -> Option:
        """Return the option with the highest score, and append the scores to `action_values`."""
        options = self.menu.options
        if len(options) > 1:
            scores = self.score(self.observe(episode))
            if action_values is not None:
                action_values.append((self.menu, scores))
            return options[scores.argmax()]
        if options:
            return options[0]
        raise Failure(f"no action applies at the stage {self.menu.name}", Remedy.LAST_RESORT)

    def after(self, option: Option, facts: frozenset[str]) -> "Junction":
        """Return the next decision node.

        Parameters
        ----------
        option : Option
            The executed option.
        facts : frozenset[str]
            The environment's facts after that step.

        Returns
        -------
        Junction
            The child node.
        """
        junction = self.children.get((option, facts))
        if junction is None:
            menu = self.agent.action_space.build_menu(
                (*self.menu.taken, option), facts, self.menu.masked_actions
            )
            junction = self.children[option, facts] = Junction(self.agent, menu)
        return junction


class Agent:
    """Follows a flowchart under a policy.

    It holds no state of any problem instance, so threads can share it.

    Parameters
    ----------
    policy : Scorer
        The policy.
    catalogue : Catalogue | None
        The source of actions and features. By default, `discover()`.
    flowchart : Flowchart | None
        By default, the flowchart that `policy` names.
    """

    def __init__(
        self,
        policy: Scorer,
        catalogue: Catalogue | None = None,
        flowchart: Flowchart | None = None,
    ) -> None:
        catalogue = discover() if catalogue is None else catalogue
        self.policy = policy
        self.flowchart = flowchart or catalogue.get(Flowchart, policy.flowchart)
        self.action_space = ActionSpace(self.flowchart, catalogue)
        self.parse_route = lru_cache(1024)(lambda text: parse_route(self.action_space, text))
        self._starts: dict[tuple[frozenset[str], frozenset[str]], Junction] = {}

    def start(self, facts: frozenset[str], masked_actions: frozenset[str] = EMPTY_MASK) -> Junction:
        """Return the first decision node of an attempt.

        Parameters
        ----------
        facts : frozenset[str]
            The environment's initial facts.
        masked_actions : frozenset[str]
            The keys of the options to exclude.

        Returns
        -------
        Junction
            The root node.
        """
        junction = self._starts.get((facts, masked_actions))
        if junction is None:
            junction = Junction(self, self.action_space.build_menu((), facts, masked_actions))
            self._starts[facts, masked_actions] = junction
        return junction

    def run(self, episode: Episode, max_attempts: int | None = None) -> list[Walk]:
        """Make attempts until one succeeds: first by the policy, then by the fallback routes.

        Parameters
        ----------
        episode : Episode
            The environment.
        max_attempts : int | None
            The maximum number of attempts.

        Returns
        -------
        list[Walk]
            The attempts in order. The last one is the outcome.
        """
        walks: list[Walk] = []
        masked_actions, failure_count, facts = EMPTY_MASK, 0, episode.facts
        while True:
            walk = self.walk(episode, masked_actions=masked_actions)
            walks.append(walk)
            if walk.failure is None or walk.is_final or len(walks) == max_attempts:
                return walks
            is_refused = walk.failure.remedy is Remedy.REFUSED
            if not is_refused:
                failure_count += 1
            if (
                walk.failure.remedy is Remedy.LAST_RESORT
                or failure_count >= self.flowchart.failures
            ):
                break
            failed_option = (
                walk.taken[-1] if is_refused else self.action_space.get_option_to_mask(walk.taken)
            )
            masked_actions |= {failed_option.key} | find_dependent_first_action(walk, failed_option)
            episode.restart()
        routes = [route for route in self.last_resorts if route[0].is_applicable(facts)]
        # The facts from the last attempt exclude further routes, unless they exclude all.
        final_facts = facts | episode.facts
        preferred_routes = [route for route in routes if route[0].is_applicable(final_facts)]
        for route in preferred_routes or routes:
            if any(walk.taken[: len(route)] == route for walk in walks):
                continue
            episode.restart()
            walk = self.walk(episode, route)
            walks.append(walk)
            if walk.is_final or len(walks) == max_attempts:
                break
        return walks

    def walk(
        self,
        episode: Episode,
        route: Sequence[Option] | None = None,
        masked_actions: frozenset[str] = EMPTY_MASK,
        recorder: Recorder | None = None,
        start: Junction | None = None,
    ) -> Walk:
        """Make one attempt.

        Parameters
        ----------
        episode : Episode
            The environment.
        route : Sequence[Option] | None
            The options to execute. A stage that they omit takes its default action or the policy's
            choice.
        masked_actions : frozenset[str]
            The keys of the options to exclude.
        recorder : Recorder | None
            An observer of each step.
        start : Junction | None
            The node from which to continue a partial attempt.

        Returns
        -------
        Walk
            The outcome. A failure is returned in it, and not raised.
        """
        junction = start or self.start(episode.facts, masked_actions)
        pending = None if route is None else list(route)
        action_values: list[ActionValues] = []
        try:
            while True:
                if pending is None:
                    option = junction.select_option(episode, action_values)
                else:
                    option = self._select_route_option(junction, episode, pending)
                try:
                    if recorder is None:
                        is_finished = execute_action(episode, option)
                    else:
                        is_finished = execute_and_record(junction, episode, option, recorder)
                finally:
                    junction = junction.after(option, episode.facts)
                if is_finished or not junction.menu.stages:
                    return Walk(junction.route, junction.menu.taken, None, action_values)
        except Failure as failure:
            # The traceback would keep the failed attempt's memory alive.
            failure.__context__ = None
            return Walk(
                junction.route, junction.menu.taken, failure.with_traceback(None), action_values
            )

    def choose_together(
        self,
        episodes: Sequence[Episode],
        arbiter: Arbiter,
        recorders: Sequence[Recorder] | None = None,
    ) -> list[Option]:
        """Select and execute one joint action in environments that share a resource.

        Parameters
        ----------
        episodes : Sequence[Episode]
            The environments.
        arbiter : Arbiter
            A function that receives the scores of every menu, and returns an index into each.
        recorders : Sequence[Recorder] | None
            One observer for each environment.

        Returns
        -------
        list[Option]
            The executed option of each environment.
        """
        junctions = [self.start(episode.facts) for episode in episodes]
        pairs = list(zip(junctions, episodes, strict=True))
        choices = arbiter(
            [junction.score(junction.observe(episode)) for junction, episode in pairs]
        )
        options = [j.menu.options[i] for j, i in zip(junctions, choices, strict=True)]
        for i, (junction, episode) in enumerate(pairs):
            if recorders:
                execute_and_record(junction, episode, options[i], recorders[i])
            else:
                execute_action(episode, options[i])
        return options

    @cached_property
    def last_resorts(self) -> list[tuple[Option, ...]]:
        """The flowchart's fallback routes whose actions are available."""
        return self.parse_available_routes(self.flowchart.last_resorts)

    def parse_available_routes(self, route_texts: Sequence[str]) -> list[tuple[Option, ...]]:
        """Parse `route_texts`, and omit the routes that name an unavailable action."""
        routes = []
        for text in route_texts:
            try:
                routes.append(self.parse_route(text))
            except ValueError:
                continue
        return routes

    def _select_route_option(
        self, junction: Junction, episode: Episode, pending: list[Option]
    ) -> Option:
        """Pop the next option of `pending`, or select one for a stage that the route omits."""
        menu = junction.menu
        if pending and pending[0].action.stage in menu.stages:
            option = pending.pop(0)
            if unmet_needs := [fact for fact in option.action.needs if fact not in episode.facts]:
                raise Failure(f"{option.action.name} does not apply: it needs '{unmet_needs[0]}'")
            return option
        stage = self.action_space.stages[menu.stages[-1]]
        for option in menu.options:
            if option.text == stage.default and (pending or stage.give_up):
                return option
        return junction.select_option(episode)


def execute_and_record(
    junction: Junction, episode: Episode, option: Option, recorder: Recorder
) -> bool:
    """Call `execute_action`, and report its start, time and outcome to `recorder`."""
    recorder.begin(junction.menu, junction.observe(episode), option)
    start = time.perf_counter()
    try:
        is_finished = execute_action(episode, option)
    except Failure as failure:
        recorder.end(time.perf_counter() - start, failure)
        raise
    recorder.end(time.perf_counter() - start, None)
    return is_finished


def find_dependent_first_action(walk: Walk, failed_option: Option) -> set[str]:
    """Return the key of the first option of `walk`, if it must be masked with `failed_option`.

    That is so if the best alternative to `failed_option` scored below the best alternative to the
    first option. The first option's score then depended on `failed_option`, and selecting it again
    would lead to a poor route. It is not masked if it enabled further options, which may be the
    only ones left.
    """
    depth = walk.taken.index(failed_option)
    values_by_depth = {len(menu.taken): (menu, scores) for menu, scores in walk.action_values}
    if not depth or not values_by_depth.keys() >= {0, depth}:
        return set()
    first, last = values_by_depth[0][0], values_by_depth[depth][0]
    if any(o.action.stage in first.stages for o in set(last.options).difference(first.options)):
        return set()

    def get_best_alternative(menu: Menu, scores: FloatArray) -> float:
        pairs = zip(menu.options, scores, strict=True)
        return max((score for option, score in pairs if option not in walk.taken), default=-np.inf)

    if get_best_alternative(*values_by_depth[depth]) < get_best_alternative(*values_by_depth[0]):
        return {walk.taken[0].key}
    return set()


def execute_action(episode: Episode, option: Option) -> bool:
    """Execute one step, and convert any exception into a `Failure`.

    Parameters
    ----------
    episode : Episode
        The environment.
    option : Option
        The option to pass to `episode.act`.

    Returns
    -------
    bool
        Whether the instance is solved.
    """
    try:
        return episode.act(option)
    except Failure:
        raise
    except MemoryError:
        # This is not counted as a failure, because the fallback routes need the most memory.
        cause, remedy = "out of memory", Remedy.REFUSED
    except Exception as error:
        reraise_interrupt(error)
        cause, remedy = f"{option.action.name} raised {type(error).__name__}: {error}", Remedy.RETRY
    raise Failure(cause, remedy)


def reraise_interrupt(error: BaseException | None) -> None:
    """Raise the `KeyboardInterrupt` that `error` wraps, if any.

    An interrupt that arrives while a kernel returns arrays is wrapped in `SystemError`s.
    """
    while isinstance(error, SystemError):
        error = error.__cause__
    if error is not None and not isinstance(error, Exception):
        raise error from None
