"""Kuefler and Chen's learner: online temporal differences with eligibility traces.

Values are linear in a sparse code of the state. They start at zero, which is optimistic when
rewards are costs. The learner makes `PASS_COUNT` passes over the instances. It acts ε-greedily,
updates after every step, and restarts after a failure. The log serves as its environment, and
reveals only the outcomes of the steps that it takes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsa.core.action_space import Menu
from sparsa.core.policies import FloatArray
from sparsa.experience.records import Trace
from sparsa.learning.coding import CODINGS
from sparsa.learning.trajectory_tree import (
    FAILURE_PENALTY,
    RewardFunction,
    State,
    TrajectoryTree,
    build_trajectory_trees,
)
from sparsa_registry import Flowchart
from sparsa_registry.policy_file import PolicyFile

PASS_COUNT = 40
LEARNING_RATE = 0.1
TRACE_DECAY = 0.9
EXPLORATION_RATE = 0.05
MAX_ATTEMPTS = 20


def fit(
    traces: Sequence[Trace],
    flowchart: Flowchart,
    reward: RewardFunction,
    coding: str,
    seed: int = 0,
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the model and the arrays of a linear Q function over the code named `coding`."""
    rng, code = np.random.default_rng(seed), CODINGS[coding]
    trees = build_trajectory_trees(traces, flowchart, reward)
    states = [s for tree in trees for s in tree.states.values() if len(s.sample.offered) > 1]
    names = sorted({name for state in states for name in state.sample.columns})
    options = sorted({key for state in states for key in (*state.edges, state.give_up) if key})
    rows = [dict(zip(s.sample.columns, s.sample.features, strict=True)) for s in states]
    x = np.array([[row.get(name, np.nan) for name in names] for row in rows])
    low, span = np.nanmin(x, axis=0), np.maximum(np.nanmax(x, axis=0) - np.nanmin(x, axis=0), 1e-3)
    x = np.nan_to_num((x - low) / span, nan=0.5)
    arrays, cell_count = code.build(x, rng)
    active_cells = {
        state: code.get_active_cells(arrays, row) for state, row in zip(states, x, strict=True)
    }
    weights = np.zeros((cell_count, len(options)))
    learner = TemporalDifferenceLearner(
        flowchart, rng, weights, {k: i for i, k in enumerate(options)}, active_cells
    )
    for _ in range(PASS_COUNT):
        for index in rng.permutation(len(trees)):
            for _ in range(MAX_ATTEMPTS):
                if learner.run_attempt(trees[index]):
                    break
    model = {"coding": coding, "inputs": names, "options": options}
    return model, {**arrays, "weights": weights.astype(np.float32), "low": low, "span": span}


fit_with_tiles = partial(fit, coding="tiles")
fit_with_prototypes = partial(fit, coding="kanerva")


@dataclass
class TemporalDifferenceLearner:
    flowchart: Flowchart
    rng: np.random.Generator
    weights: NDArray[np.float64]
    columns: dict[str, int]
    active_cells: dict[State, NDArray[np.intp]]

    def run_attempt(self, tree: TrajectoryTree) -> bool:
        """Learn from one attempt by Watkins's Q(λ) or SARSA(λ), and return whether it succeeded."""
        state: State | None = tree.states[()]
        eligible_cells: list[tuple[NDArray[np.intp], int]] = []
        reward_sum, previous_value, failed = 0.0, 0.0, False
        while state:
            key = next(iter(state.edges))
            if state in self.active_cells:  # A state with one option needs no value.
                keys = [*state.edges, *filter(None, [state.give_up])]
                cells, columns = self.active_cells[state], [self.columns[key] for key in keys]
                values = self.weights[cells].sum(axis=0)[columns]
                is_exploring = self.rng.random() < EXPLORATION_RATE
                choice = self.rng.choice(np.flatnonzero(is_exploring | (values == values.max())))
                backup = values.max() if self.flowchart.backup == "max" else values[choice]
                self.update_weights(
                    eligible_cells, reward_sum + self.flowchart.discount * backup - previous_value
                )
                if backup > values[choice]:  # Later rewards do not measure the greedy policy.
                    eligible_cells.clear()
                eligible_cells.append((cells, columns[choice]))
                key, reward_sum, previous_value = keys[choice], 0.0, values[choice]
            edge = state.edges.get(key)
            reward_sum += edge.reward / tree.size if edge else 0.0
            state, failed = (edge.next_state, edge.failed) if edge else (None, True)
        # The return of a failure includes that of the attempts that follow it.
        restart_return = (
            tree.estimate_restart_return(frozenset(), FAILURE_PENALTY) / tree.size
            if failed
            else 0.0
        )
        self.update_weights(eligible_cells, reward_sum + restart_return - previous_value)
        return not failed

    def update_weights(
        self, eligible_cells: list[tuple[NDArray[np.intp], int]], td_error: float
    ) -> None:
        for age, (cells, column) in enumerate(reversed(eligible_cells)):
            eligibility = (self.flowchart.discount * TRACE_DECAY) ** age
            self.weights[cells, column] += LEARNING_RATE / len(cells) * eligibility * td_error


class CodedPolicy:
    """A policy whose scores are sums of weights over the active cells of a sparse code."""

    def __init__(self, file: PolicyFile) -> None:
        self.file = file
        self.flowchart = file.flowchart

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        model, arrays = self.file.model, self.file.arrays
        get_active_cells = CODINGS[model["coding"]].get_active_cells
        is_present = np.array([name in menu.columns for name in model["inputs"]])
        sources = [menu.columns.index(n) if n in menu.columns else 0 for n in model["inputs"]]
        scale = np.where(is_present, 1 / arrays["span"], 0)
        indices, shift = np.array(sources), np.where(is_present, -arrays["low"] * scale, 0.5)
        weights_by_key = dict(zip(model["options"], arrays["weights"].T, strict=True))
        unknown_weights = np.full(len(arrays["weights"]), -1e30, np.float32)
        weights = np.column_stack(
            [weights_by_key.get(option.key, unknown_weights) for option in menu.options]
        )
        return lambda features: weights[
            get_active_cells(arrays, features[indices] * scale + shift)
        ].sum(axis=0)
