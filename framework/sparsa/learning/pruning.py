"""Selection of the options that almost never win in a large log.

A policy gives them a fixed rank and predicts no value for them. The network's capacity then goes to
the remaining options, and its evaluation is faster.
"""

from collections import Counter
from collections.abc import Sequence

from sparsa.learning.trajectory_tree import TrajectoryTree

MIN_INSTANCES_FOR_PRUNING = 200
"""A smaller log may lack the type of instance on which an option wins."""
WIN_COST_RATIO, CLEAR_WIN_COST_RATIO = 1.03, 1.5
MIN_WIN_COUNT, MIN_WIN_FRACTION = 3, 0.05
"""The fraction is of the instances on which the option was measured. Clear wins are exempt."""


def find_pruned_actions(trees: Sequence[TrajectoryTree]) -> list[str]:
    """Return the keys of the options to prune, in descending order of their success counts."""
    if len(trees) < MIN_INSTANCES_FOR_PRUNING:
        return []
    trial_counts, wins, clear_wins, successes = (Counter[str]() for _ in range(4))
    for tree in trees:
        measured = {key for state in tree.states.values() for key in state.edges}
        trial_counts.update(measured - {state.give_up for state in tree.states.values()})
        wins.update(set().union(*tree.get_routes_within(WIN_COST_RATIO - 1)))
        successes.update(set().union(*tree.get_routes_within(1)))
        near_best_routes = [set(path) for path in tree.get_routes_within(CLEAR_WIN_COST_RATIO - 1)]
        if len(near_best_routes) < len(tree.successes):
            clear_wins.update(set.intersection(*near_best_routes))
    pruned_keys = [
        key
        for key in sorted(trial_counts)
        if clear_wins[key] < MIN_WIN_COUNT
        and wins[key] < max(MIN_WIN_COUNT, MIN_WIN_FRACTION * trial_counts[key])
    ]
    return sorted(pruned_keys, key=lambda key: -successes[key])
