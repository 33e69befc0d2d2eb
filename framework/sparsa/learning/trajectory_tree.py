"""The traces of one instance as a prefix tree, and the return of each measured option."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sparsa.experience.records import Step, Trace
from sparsa_registry import Flowchart

RewardFunction = Callable[[Mapping[str, float]], float]

# Each penalty is a multiple of the best remaining return, which the agent seldom finds after
# aborting. A failure has a larger penalty, or a fast failure would score almost as well as a
# success. A truncated or refused step would have cost more than was measured.
ABORT_PENALTY = 0.5
FAILURE_PENALTY = 1.5
TRUNCATION_PENALTY = 5
DECISION_SECONDS = 1.2e-5


class Return(NamedTuple):
    value: float
    is_censored: bool = False
    """Whether the run was truncated, so that `value` is only an upper bound."""


@dataclass(eq=False)
class Edge:
    """A measured option in one state."""

    reward: float
    next_state: "State | None"
    failed: bool
    is_truncated: bool
    option_to_mask: str
    """The key of the option that the agent masks if this step fails."""


@dataclass(eq=False)
class State:
    """The state after the options `path`. `sample` is a step that was recorded in it."""

    path: tuple[str, ...]
    sample: Step
    edges: dict[str, Edge] = field(default_factory=dict)
    give_up: str | None = None


PolicyReturn = Callable[[State, Mapping[str, Return]], Return | None]
"""Returns the return of a policy's choice in a state, or None if that was not measured."""


class TrajectoryTree:
    """The measured attempts on one instance, merged by their common prefixes.

    `successes` lists the total reward and the path of each successful attempt, best first.
    """

    def __init__(self, traces: Sequence[Trace], flowchart: Flowchart, reward: RewardFunction):
        self.instance, self.size = traces[0].instance, traces[0].size
        self.discount = flowchart.discount
        stages = {stage.name: stage for stage in flowchart.stages}
        self.states: dict[tuple[str, ...], State] = {}
        steps_by_path: dict[tuple[str, ...], list[Step]] = defaultdict(list)
        options_to_mask: dict[tuple[str, ...], str] = {}
        for trace in traces:
            path, option_by_stage = trace.path, {}
            for depth, step in enumerate(trace.steps):
                state = self.states.get(path[:depth])
                if state is None:
                    self.states[path[:depth]] = State(path[:depth], step)
                # A plugin was installed between the traces.
                elif count_options_and_columns(step) > count_options_and_columns(state.sample):
                    state.sample = step
                steps_by_path[path[: depth + 1]].append(step)
                option_by_stage[step.stage] = step.option
                options_to_mask[path[: depth + 1]] = option_by_stage.get(
                    stages[step.stage].blame or "", step.option
                )
        for path, steps in steps_by_path.items():
            steps = [step for step in steps if not step.measures["cut_off"]] or steps
            state, step = self.states[path[:-1]], steps[0]
            state.edges[step.option] = Edge(
                statistics.median(compute_step_reward(repetition, reward) for repetition in steps),
                self.states.get(path),
                bool(step.measures["failed"]),
                bool(step.measures["cut_off"]),
                options_to_mask[path],
            )
            if name := stages[step.stage].give_up:
                state.give_up = next((k for k in step.offered if k.startswith(f"{name}@")), None)
        totals = [
            (sum(compute_step_reward(s, reward) for s in t.steps), t)
            for t in traces
            if not t.failure
        ]
        self.successes = sorted(((total, t.path) for total, t in totals), reverse=True)

    def prune(self, options: frozenset[str]) -> None:
        """Remove every route that contains one of `options`."""
        self.successes = [pair for pair in self.successes if options.isdisjoint(pair[1])]
        self.states = {path: s for path, s in self.states.items() if options.isdisjoint(path)}
        for state in self.states.values():
            state.edges = {key: edge for key, edge in state.edges.items() if key not in options}

    def get_failed_options(self) -> set[str]:
        """Return the options that a failure would mask, except those on a good route."""
        failed_keys = {
            edge.option_to_mask
            for state in self.states.values()
            for edge in state.edges.values()
            if edge.failed
        }
        return failed_keys.difference(*self.get_routes_within(FAILURE_PENALTY))

    def get_routes_within(self, relative_loss: float) -> list[tuple[str, ...]]:
        """Return the successful paths within `relative_loss` × |best| of the best return."""
        best = self.successes[0][0]
        return [path for total, path in self.successes if total >= best - relative_loss * abs(best)]

    def estimate_restart_return(self, masked_actions: frozenset[str], penalty: float) -> float:
        """Return the best return without `masked_actions`, less `penalty` times its magnitude."""
        for total, path in self.successes:
            if masked_actions.isdisjoint(path):
                return total - penalty * abs(total)
        best = self.successes[0][0]
        return best - TRUNCATION_PENALTY * abs(best)

    def compute_returns(
        self, masked_actions: frozenset[str], get_policy_return: PolicyReturn
    ) -> dict[State, dict[str, Return]]:
        """Return the return of each measured option in each state, under `get_policy_return`."""
        table: dict[State, dict[str, Return]] = {}
        best = self.successes[0][0]
        # `states` lists parents before children, so this visits the children first.
        for state in reversed(self.states.values()):
            if not masked_actions.isdisjoint(state.path):
                continue
            returns = table[state] = {}
            for option, edge in state.edges.items():
                if option in masked_actions:
                    continue
                if edge.next_state:
                    if next_return := get_policy_return(edge.next_state, table[edge.next_state]):
                        value = edge.reward + self.discount * next_return.value
                        returns[option] = Return(value, next_return.is_censored)
                elif edge.failed:
                    value = edge.reward + self.estimate_restart_return(
                        masked_actions | {edge.option_to_mask}, FAILURE_PENALTY
                    )
                    bound = best - TRUNCATION_PENALTY * abs(best) if edge.is_truncated else value
                    returns[option] = Return(min(value, bound), edge.is_truncated)
                else:
                    returns[option] = Return(edge.reward)
                # Aborting needs no measurement: its reward is zero, and a restart follows.
                if state.give_up:
                    returns[state.give_up] = Return(
                        self.estimate_restart_return(
                            masked_actions | {edge.option_to_mask}, ABORT_PENALTY
                        )
                    )
        return table


def compute_step_reward(step: Step, reward: RewardFunction) -> float:
    """Return the reward of `step` with the decision time added, so that no step is free."""
    if len(step.offered) < 2 or "seconds" not in step.measures:
        return reward(step.measures)
    return reward({**step.measures, "seconds": step.measures["seconds"] + DECISION_SECONDS})


def count_options_and_columns(step: Step) -> int:
    return len(step.offered) + len(step.columns)


def build_trajectory_trees(
    traces: Sequence[Trace], flowchart: Flowchart, reward: RewardFunction
) -> list[TrajectoryTree]:
    """Return one tree for each pair of instance and machine that has a successful trace."""
    by_instance = defaultdict(list)
    for trace in traces:
        by_instance[trace.instance, trace.machine].append(trace)
    trees = [TrajectoryTree(group, flowchart, reward) for group in by_instance.values()]
    if not any(tree.successes for tree in trees):
        raise ValueError("No route solved any instance, so there is nothing to learn from.")
    return [tree for tree in trees if tree.successes]


def compute_typical_return(trees: Sequence[TrajectoryTree]) -> float:
    """Return the median of |best return| / size over `trees`."""
    return statistics.median(abs(tree.successes[0][0]) / tree.size for tree in trees) or 1.0
