"""The collection of experience: the order of instances, the behaviour policy and the budgets."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from sparsa.core.action_space import ActionSpace
from sparsa.core.policies import Scorer, UntrainedPolicy, get_known_options
from sparsa.display.progress import show_progress
from sparsa.experience.log import Experience, LogBatch
from sparsa.experience.records import Trace
from sparsa.measurement.instance import Instance
from sparsa.measurement.limits import MeasurementLimits
from sparsa.measurement.workers import AgentSpec, Workers, Write, build_agent
from sparsa.training.exploration import explore_routes
from sparsa.training.seed_routes import RouteWinRates
from sparsa_registry import Catalogue, Flowchart
from sparsa_registry.policy_file import PolicyFile

MIN_ROUND_SIZE = 40
MAX_ROUND_SIZE = 240


@dataclass
class ExperienceCollector:
    """Explores instances in rounds. It fits only between rounds, so as not to disturb timings."""

    flowchart: Flowchart
    catalogue: Catalogue
    behaviour_policy: PolicyFile | Scorer | None
    limits: MeasurementLimits
    workers: Workers
    read_experience: Callable[[], Experience]
    fit_policy: Callable[[Sequence[Trace]], PolicyFile]
    is_progress_visible: bool
    win_rates: RouteWinRates = field(default_factory=RouteWinRates)

    def __post_init__(self) -> None:
        # A default action may never be on a menu, so its absence from a policy does not make it
        # new.
        default_actions = {stage.default for stage in self.flowchart.stages}
        options = [
            o
            for o in ActionSpace(self.flowchart, self.catalogue).options
            if o.text not in default_actions
        ]
        known_options = self.behaviour_policy and get_known_options(self.behaviour_policy)
        action_by_option = {o.key: f"{o.action.name}@{o.action.major}" for o in options}
        self.actions = frozenset(action_by_option.values())
        self.new_actions = self.actions - {
            action_by_option.get(key) for key in known_options or action_by_option
        }
        # Unseen grid values of a known action are not included: they are many, and seldom differ
        # much.
        self.new_options = frozenset(
            k for k, action in action_by_option.items() if action in self.new_actions
        )

    def list_unfinished(
        self, instances: Sequence[Instance], explored: dict[str, set[str]]
    ) -> list[Instance]:
        """Return the instances that were not fully explored with all of `new_actions` installed."""
        return [
            instance
            for instance in instances
            if instance.name not in explored or not self.new_actions <= explored[instance.name]
        ]

    def run(self, instances: Sequence[Instance], seconds: float) -> None:
        """Explore each instance. While a finite `seconds` remains, repeat with twice the budget."""
        self.deadline = time.monotonic() + seconds
        instances = sorted(instances, key=lambda instance: instance.rough_size)
        behaviour_policy, limits = self.behaviour_policy, self.limits
        while instances and time.monotonic() < self.deadline:
            label = "Exploring" if limits is self.limits else "Exploring further"
            trace_count = 0
            with show_progress(label, len(instances), self.is_progress_visible) as advance:
                for count in self._run_pass(instances, behaviour_policy, limits):
                    trace_count += count
                    advance(count)
            if not (trace_count and time.monotonic() < self.deadline < math.inf):
                return
            limits = replace(limits, exploration_budget_factor=2 * limits.exploration_budget_factor)
            behaviour_policy = (
                self._fit_if_solved(self.read_experience().traces) or behaviour_policy
            )

    def _run_pass(
        self,
        instances: list[Instance],
        behaviour_policy: PolicyFile | Scorer | None,
        limits: MeasurementLimits,
    ) -> Iterator[int]:
        """Yield each instance's new trace count. Without `behaviour_policy`, fit one each round."""
        fractions, finished_count = compute_time_fractions(instances), 0
        while finished_count < len(instances) and time.monotonic() < self.deadline:
            traces, policy, count = self.read_experience().traces, behaviour_policy, len(instances)
            if behaviour_policy is None:
                instance_count = len({trace.instance for trace in traces})
                policy = self._fit_if_solved(traces) if instance_count >= MIN_ROUND_SIZE else None
                count = min(max(instance_count, MIN_ROUND_SIZE), MAX_ROUND_SIZE)
            policy = policy or UntrainedPolicy(self.flowchart.name, random=True)
            agent_spec = AgentSpec(policy, self.catalogue, self.flowchart)
            round_instances, logged_traces = (
                instances[finished_count : finished_count + count],
                defaultdict(list),
            )
            names = {instance.name for instance in round_instances}
            for trace in traces:
                if trace.instance in names:
                    logged_traces[trace.instance].append(trace)
            del traces  # Otherwise each fork would copy the page tables of the traces.
            pairs = zip(round_instances, fractions[finished_count:], strict=False)
            for new_traces in self.workers.run(
                self._create_tasks(agent_spec, pairs, logged_traces, limits)
            ):
                self.win_rates.update(
                    [*logged_traces[new_traces[0].instance], *new_traces] if new_traces else []
                )
                yield len(new_traces)
            finished_count += count

    def _create_tasks(
        self,
        agent_spec: AgentSpec,
        pairs: Iterator[tuple[Instance, float]],
        logged_traces: dict[str, list[Trace]],
        limits: MeasurementLimits,
    ) -> Iterator[Callable[[Write], list[Trace]]]:
        for instance, fraction in pairs:
            if (remaining_seconds := self.deadline - time.monotonic()) <= 0:
                return
            time_budget = remaining_seconds * min(fraction * self.workers.count, 1)
            exploration_arguments = (
                logged_traces[instance.name],
                limits,
                self.win_rates,
                self.new_options,
                time_budget,
            )
            yield partial(
                explore_instance, agent_spec, instance, exploration_arguments, self.actions
            )

    def _fit_if_solved(self, traces: list[Trace]) -> PolicyFile | None:
        return self.fit_policy(traces) if any(not trace.failure for trace in traces) else None


def compute_time_fractions(instances: Sequence[Instance]) -> list[float]:
    """Return each instance's fraction of the time that remains when it starts.

    The fraction grows with the square root of the size, so that small instances get time too.
    """
    roots = [math.sqrt(max(instance.rough_size, 1)) for instance in instances]
    floor, total, fractions = statistics.fmean(roots) / 4, 0.0, []
    for root in reversed(roots):
        total += root + floor
        fractions.append((root + floor) / total)
    return fractions[::-1]


def explore_instance(
    agent_spec: AgentSpec,
    instance: Instance,
    exploration_arguments: tuple,
    actions: frozenset[str],
    write: Write,
) -> list[Trace]:
    """Explore `instance`, and write each trace to the log before the next attempt starts."""
    batch, traces = LogBatch(agent_spec.flowchart.name), []
    with closing(
        explore_routes(build_agent(agent_spec), instance, *exploration_arguments)
    ) as episodes:
        for trace in episodes:
            write(batch.format_trace(trace))
            traces.append(trace)
    write(batch.format_completion(instance.name, actions))
    return traces
