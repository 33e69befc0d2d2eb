"""Estimate a policy's cost from logged experience, without running an action.

The policy follows the measured steps of each instance, and restarts after a failure as the agent
does. A step that was never measured ends the replay.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsa.core.agent import Agent
from sparsa.core.resolution import resolve_reward
from sparsa.experience.records import Trace
from sparsa.learning.trajectory_tree import State, TrajectoryTree, build_trajectory_trees

CENSORED_COST_RATIO = 2.0
"""What a truncated or unmeasured route still costs, as a multiple of the best route's cost."""


class Replay(NamedTuple):
    instance: str
    cost_ratio: float
    """The policy's cost over that of the best measured route."""
    is_measured: bool
    """Whether the log holds the whole outcome. Otherwise `cost_ratio` is an estimate."""
    path: tuple[str, ...]
    """The keys of the selected options, over all attempts."""


def replay_policy(agent: Agent, traces: Sequence[Trace]) -> Iterator[Replay]:
    """Yield the replay of `agent` on each instance that one of `traces` solves."""
    reward = resolve_reward(agent.flowchart.reward, agent.action_space.catalogue)
    for tree in build_trajectory_trees(traces, agent.flowchart, reward):
        yield replay_instance(agent, tree)


def replay_instance(agent: Agent, tree: TrajectoryTree) -> Replay:
    best_return, total_return, path = tree.successes[0][0], 0.0, []
    state, masked_actions = tree.states[()], frozenset[str]()
    while len(masked_actions) <= agent.flowchart.failures:
        path.append(key := select_option(agent, state, masked_actions))
        edge = state.edges.get(key)
        if key == state.give_up:
            edge = next(iter(state.edges.values()))
        elif edge is None or edge.is_truncated:
            total_return += edge.reward if edge else 0.0
            break
        else:
            total_return += edge.reward
            if edge.next_state:
                state = edge.next_state
                continue
            if not edge.failed:
                return Replay(tree.instance, total_return / best_return, True, tuple(path))
        state, masked_actions = tree.states[()], masked_actions | {edge.option_to_mask}
    cost_ratio = total_return / best_return + CENSORED_COST_RATIO
    return Replay(tree.instance, cost_ratio, False, tuple(path))


def select_option(agent: Agent, state: State, masked_actions: frozenset[str]) -> str:
    """Return the key of the option that `agent` scores highest in `state`, or "" if it has none."""
    options = {option.key: option for option in agent.action_space.options}
    keys = [key for key in state.sample.offered if key in options and key not in masked_actions]
    if len(keys) < 2:
        return next((key for key in state.edges if key not in masked_actions), "")
    taken = tuple(options[key] for key in state.path)
    menu = agent.action_space.build_menu(taken, frozenset(), masked_actions)
    menu = replace(menu, options=tuple(options[key] for key in keys))
    values = dict(zip(state.sample.columns, state.sample.features, strict=True))
    return keys[agent.policy.bind(menu)(np.array([values[name] for name in menu.columns])).argmax()]
