"""The training rows of `fitted-q`: their states, network inputs and sampling weights."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsa.learning.network import Float32Array
from sparsa.learning.q_policy import MASKED_PREFIX, TAKEN_PREFIX, list_active_flags
from sparsa.learning.trajectory_tree import State, TrajectoryTree

MAX_MASKS_PER_INSTANCE = 3
MASKED_VIEW_WEIGHT = 0.2
POOR_ROUTE_WEIGHT = 0.2
SIZE_WEIGHT_EXPONENT = 0.6
"""The weight of one of the largest instances grows with this power of its size."""
FIRST_DECISION_WEIGHT = 3
"""The first decision is the hardest, because it has the least information."""


class View(NamedTuple):
    """An instance as the agent sees it after some options have been masked."""

    tree: TrajectoryTree
    masked_actions: frozenset[str]


class Row(NamedTuple):
    """One decision that the network is trained on."""

    view: View
    state: State


def list_rows(views: list[View]) -> list[Row]:
    """Return a row for each state of `views` that is reachable and has several options."""
    return [
        Row(View(tree, masked_actions), state)
        for tree, masked_actions in views
        for state in tree.states.values()
        if len(state.sample.offered) > 1 and masked_actions.isdisjoint(state.path)
    ]


def get_measured_options(tree: TrajectoryTree) -> set[str]:
    """Return the keys of the options that have a return in a decision of `tree`."""
    states = [state for state in tree.states.values() if len(state.sample.offered) > 1]
    return {key for state in states for key in (*state.edges, state.give_up) if key}


def sample_views(trees: list[TrajectoryTree], rng: np.random.Generator) -> list[View]:
    """Return each tree without masks, and with some of its failed options masked.

    A failure is evidence about the instance, so the network receives the masks as inputs.
    """
    views: list[View] = []
    win_counts = Counter(key for tree in trees for key in tree.successes[0][1])
    for tree in trees:
        # The failure of an option that often wins on other instances is the most informative.
        priorities = {
            key: (win_counts[key] + 0.1) / rng.exponential()
            for key in sorted(tree.get_failed_options())
        }
        failed_keys = sorted(priorities, key=lambda key: -priorities[key])[:MAX_MASKS_PER_INSTANCE]
        masks = dict.fromkeys(map(frozenset, [(), *zip(failed_keys), failed_keys[:2]]))
        views += [View(tree, mask) for mask in masks]
    return views


def is_flag(name: str) -> bool:
    """Return whether the input `name` indicates a taken or masked option, and is no feature."""
    return name.startswith((TAKEN_PREFIX, MASKED_PREFIX))


def get_row_flags(row: Row) -> list[str]:
    return list_active_flags(row.state.path, row.view.masked_actions)


def list_input_names(rows: list[Row]) -> list[str]:
    return sorted(
        set().union(*{row.state.sample.columns for row in rows}, *map(get_row_flags, rows))
    )


def build_input_table(rows: list[Row], names: list[str]) -> Float32Array:
    """Return the inputs `names` of each row, with NaN for a feature that its menu lacks."""
    # An input that is not in `names` is written to an extra column, which is discarded.
    index_of = defaultdict(lambda: -1, {name: k for k, name in enumerate(names)})
    layouts = {row.state.sample.columns for row in rows}
    layout_indices = {
        layout: np.array([index_of[name] for name in layout], int) for layout in layouts
    }
    x = np.empty((len(rows), len(names) + 1), np.float32)
    x[:, :-1] = [0 if is_flag(name) else np.nan for name in names]
    for inputs, row in zip(x, rows, strict=True):
        inputs[layout_indices[row.state.sample.columns]] = row.state.sample.features
        inputs[[index_of[name] for name in get_row_flags(row)]] = 1
    return x[:, :-1]


def compute_standardisation(names: list[str], x: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return each input's mean and standard deviation, which is infinite for a constant one."""
    is_flag_input = np.array([is_flag(name) for name in names], bool)
    deviation = np.nanstd(x, axis=0, dtype=float)
    # Without a minimum, a feature that barely varies in training would dominate when it does vary.
    input_std = np.where(deviation > 1e-6, np.maximum(deviation, 0.25), np.inf)
    mean = np.nanmean(x, axis=0, dtype=float)
    table = np.where(is_flag_input, 0, mean), np.where(is_flag_input, 1, input_std)
    input_mean, input_std = np.array(table, np.float32)
    return input_mean, input_std


def compute_row_weights(rows: list[Row]) -> NDArray[np.float64]:
    """Return the sampling weight of each row.

    The menus of an instance have equal weight, and within a menu the states on good routes have
    the most. The largest instances have more, because they are few and all larger ones are
    extrapolated from them.
    """
    trees = {row.view.tree for row in rows}
    large_size = np.quantile([tree.size for tree in trees], 0.88)
    good_states = {
        (tree, path[:depth])
        for tree in trees
        for path in tree.get_routes_within(1)
        for depth in range(len(path))
    }
    weights = [
        1 if (view.tree, state.path) in good_states else POOR_ROUTE_WEIGHT for view, state in rows
    ]
    menu_totals: dict[tuple[View, str], float] = defaultdict(float)
    for (view, state), weight in zip(rows, weights, strict=True):
        menu_totals[view, state.sample.menu] += weight
    return np.array(
        [
            weight
            / max(menu_totals[view, state.sample.menu], 1)
            * (MASKED_VIEW_WEIGHT if view.masked_actions else 1)
            * max(view.tree.size / large_size, 1) ** SIZE_WEIGHT_EXPONENT
            * (1 if state.path else FIRST_DECISION_WEIGHT)
            for (view, state), weight in zip(rows, weights, strict=True)
        ]
    )
