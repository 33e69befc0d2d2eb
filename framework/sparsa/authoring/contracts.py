"""Contract checks for a plugin's components, on samples that each problem supplies."""

import inspect
import math
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsa.core.action_space import ActionSpace, Menu, Option, list_options
from sparsa.core.agent import Agent
from sparsa.core.environment import Episode, Failure
from sparsa.core.policies import FloatArray, Scorer, UntrainedPolicy, load_policy
from sparsa.core.resolution import resolve_learner, resolve_reward
from sparsa.measurement.limits import MeasurementLimits
from sparsa.measurement.sandbox import Sandbox, Send, WorkerLostError
from sparsa_registry import (
    Action,
    Catalogue,
    Component,
    Feature,
    Flowchart,
    Policy,
    Reward,
    discover,
    resolve,
)

TIMEOUT_SECONDS = 180
"""The timeout for one component, which includes the compilation of its kernels."""


class Contract(NamedTuple):
    """The problem-specific part of `check_plugin`. `Flowchart.contract` refers to one.

    Parameters
    ----------
    episodes : Callable[[Flowchart], Iterable[Episode]]
        A function of the flowchart that yields new sample environments, on which features and
        policies are checked.
    measures : Sequence[Mapping[str, float]]
        The measures of sample steps, on which rewards are checked.
    action : Callable[[Option, Catalogue], Iterable[str]]
        A function `(option, catalogue)` that checks one option, and yields each violation as a
        clause such as "it changes its input".
    """

    episodes: Callable[[Flowchart], Iterable[Episode]]
    measures: Sequence[Mapping[str, float]]
    action: Callable[[Option, Catalogue], Iterable[str]]


class ContractReport(NamedTuple):
    checked: list[str]
    violations: list[str]
    skipped: list[str]


def check_plugin(distribution: str) -> None:
    """Check every component of an installed plugin against its contract, in a test.

    Parameters
    ----------
    distribution : str
        The plugin's distribution name, such as "sparsa-fft".

    Raises
    ------
    AssertionError
        If a contract is violated. The message lists each violation.
    """
    __tracebackhide__ = True
    if violations := check_distribution(distribution, discover()).violations:
        raise AssertionError("\n".join([f"{distribution} breaks its contracts:", *violations]))


def check_distribution(
    distribution: str, catalogue: Catalogue, timeout: float = TIMEOUT_SECONDS
) -> ContractReport:
    """Check each component in a child process, where a crash or a hang is a violation too."""
    name = normalise_distribution_name(distribution)
    components = [c for c in catalogue if normalise_distribution_name(c.distribution) == name]
    hidden = {
        c: reason
        for c, reason in catalogue.hidden.items()
        if normalise_distribution_name(c.distribution) == name
    }
    report = ContractReport(
        [format_component(component) for component in components],
        [
            f"{p.module}: {p.cause}"
            for p in catalogue.load_errors
            if normalise_distribution_name(p.distribution) == name
        ],
        [f"{format_component(component)}: {reason}" for component, reason in hidden.items()],
    )
    if not any(report):
        valid_names = ", ".join(sorted({c.distribution for c in catalogue} - {""}))
        raise ValueError(f"{distribution} is not installed as a plugin. These are: {valid_names}.")

    def send_violations(send: Send, index: int) -> None:
        try:
            for violation in check_component(components[index], catalogue):
                send(violation)
        except (Exception, SystemExit) as error:
            send(f"it raised {type(error).__name__}: {error}")

    with closing(Sandbox(send_violations, MeasurementLimits.memory_bytes)) as sandbox:
        for index, component in enumerate(components):
            messages: list[str] = []
            try:
                messages += sandbox.submit(index, timeout)
            except WorkerLostError as error:
                messages += [
                    f"it hangs for {timeout:g} s" if error.timed_out else "it crashes Python"
                ]
            report.violations.extend(
                f"{format_component(component)}: {message}" for message in dict.fromkeys(messages)
            )
    return report


def normalise_distribution_name(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def format_component(component: Component) -> str:
    return f"{component.kind} {component.name}"


def check_component(component: Component, catalogue: Catalogue) -> Iterator[str]:
    for field in "target", "restore", "refit", "instances":
        if (target := getattr(component, field, None)) and not callable(resolve(target)):
            yield f"its {field} is not a function"
            return
    if isinstance(component, Action):
        yield from check_action(component, catalogue)
    elif isinstance(component, Reward):
        yield from check_reward(component, catalogue)
    elif isinstance(component, Feature):
        yield from check_feature(component, catalogue)
    elif isinstance(component, Policy):
        yield from check_policy(component, catalogue)
    elif isinstance(component, Flowchart):
        yield from check_flowchart(component, catalogue)


def find_flowchart(stages: Sequence[str], catalogue: Catalogue) -> Flowchart | None:
    """Return the first flowchart with one of `stages`, preferring those with a contract."""
    flowcharts = [f for f in catalogue.every(Flowchart) if any(s.name in stages for s in f.stages)]
    return min(flowcharts, key=lambda flowchart: flowchart.contract is None, default=None)


def check_action(action: Action, catalogue: Catalogue) -> Iterator[str]:
    if (flowchart := find_flowchart([action.stage], catalogue)) is None:
        yield f"no flowchart has its stage, {action.stage!r}"
        return
    try:
        inspect.signature(resolve(action.target)).bind_partial(**dict.fromkeys(action.grid))
    except TypeError as error:
        yield f"its grid does not fit its function, which {error}"
        return
    if flowchart.contract:
        # Each violation is reported once, with the first option that shows it.
        first_options: dict[str, Option] = {}
        for option in list_options(action):
            for violation in resolve(flowchart.contract).action(option, catalogue):
                if first_options.setdefault(violation, option) is option:
                    yield f"{violation}, as {option.text}" if action.grid else violation


def check_reward(reward: Reward, catalogue: Catalogue) -> Iterator[str]:
    """Check `reward` on the first contract that has all the measures that it reads."""
    function, missing_measures = resolve(reward.target), set()
    for contract in dict.fromkeys(f.contract for f in catalogue.every(Flowchart) if f.contract):
        samples = resolve(contract).measures
        copied = [dict(measures) for measures in samples]
        try:
            values = [function(measures) for measures in copied]
        except KeyError as error:
            missing_measures.add(str(error))
            continue
        if copied != list(samples):
            yield "it changes its measures"
        elif not all(isinstance(v, numbers.Real) and math.isfinite(v) for v in values):
            yield "it does not always return one finite number"
        elif values != [function(measures) for measures in copied]:
            yield "it gives the same measures different rewards"
        return
    if names := ", ".join(sorted(missing_measures)):
        yield f"no problem has all the measures that it asks for: {names}"


@dataclass
class FeatureChecker:
    """A recorder that computes `feature` without error handling, and validates its values."""

    feature: Feature
    episode: Episode
    violations: list[str]

    def begin(self, menu: Menu, features: FloatArray, option: Option) -> None:
        if self.feature in menu.features:
            values = np.asarray(resolve(self.feature.target)(self.episode), float)
            if values.shape != (len(self.feature.columns),):
                self.violations.append("it does not give one number for each of its columns")
            elif np.isinf(values).any():
                self.violations.append("it gives an infinite number")

    def end(self, seconds: float, failure: Failure | None) -> None:
        pass


def check_feature(feature: Feature, catalogue: Catalogue) -> list[str]:
    if (flowchart := find_flowchart(feature.stages, catalogue)) is None:
        return ["no flowchart has any of its stages"]
    violations: list[str] = []
    if flowchart.contract:
        agent = Agent(UntrainedPolicy(flowchart.name), catalogue, flowchart)
        for route in (), *agent.parse_available_routes(flowchart.openings):
            for episode in resolve(flowchart.contract).episodes(flowchart):
                agent.walk(episode, route, recorder=FeatureChecker(feature, episode, violations))
    return violations


@dataclass
class PolicyChecker:
    """A wrapper of `scorer` that validates its scores, and fails the attempt on invalid ones."""

    scorer: Scorer
    flowchart: str
    violations: list[str]

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        bound = self.scorer.bind(menu)

        def score(features: FloatArray) -> FloatArray:
            scores = bound(copied := features.copy())
            if not np.array_equal(copied, features, equal_nan=True):
                violation = "it changes its features"
            elif not isinstance(scores, np.ndarray) or scores.shape != (len(menu.options),):
                violation = "it does not return an array with one score an option"
            elif not np.isfinite(scores.max()):
                violation = "its scores hold NaN, or have no finite best"
            else:
                return scores
            self.violations.append(violation)
            raise Failure(violation)

        return score


def check_policy(policy: Policy, catalogue: Catalogue) -> list[str]:
    flowchart, scorer = (
        catalogue.get(Flowchart, policy.flowchart),
        load_policy(policy.name, catalogue),
    )
    if not hasattr(scorer, "bind") or getattr(scorer, "flowchart", None) != flowchart.name:
        return [f"its target returns neither a scorer nor a policy file for {flowchart.name}"]
    checker = PolicyChecker(scorer, flowchart.name, [])
    if flowchart.contract:
        agent = Agent(checker, catalogue, flowchart)
        for episode in resolve(flowchart.contract).episodes(flowchart):
            agent.walk(episode)
    return checker.violations


def check_flowchart(flowchart: Flowchart, catalogue: Catalogue) -> Iterator[str]:
    resolve_reward(flowchart.reward, catalogue)
    if flowchart.learner is not None:
        resolve_learner(flowchart.learner, flowchart.name, catalogue)
    nonempty_stages = {option.action.stage for option in ActionSpace(flowchart, catalogue).options}
    for stage in flowchart.stages:
        if stage.name not in nonempty_stages:
            yield f"no action is on the menu of its stage {stage.name!r}"
