"""The regression targets of `fitted-q`.

The target of an option is asinh(G / (size × return_scale)). G is its reward plus the measured
return of the network's later choices. asinh is a logarithm that keeps the sign, so an error is a
ratio and no single instance dominates the loss.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsa.learning.network import Float32Array
from sparsa.learning.q_inputs import Row, View
from sparsa.learning.trajectory_tree import Return, State

NEAR_BEST_MARGIN = 0.25
"""A measured option that scores within this of an unmeasured best one substitutes for it."""
CENSORED_MARGIN = 0.7
"""The target of a truncated run is lowered by this, since its return is only an upper bound."""


def compute_targets(
    views: list[View],
    rows: list[Row],
    options: list[str],
    return_scale: float,
    scores: Float32Array | None,
) -> tuple[Float32Array, NDArray[np.bool_]]:
    """Return the targets by row and option, with NaN if unmeasured, and their censoring mask.

    Later decisions follow `scores`. If `scores` is None, they take the best measured return.
    """
    index_of = {key: index for index, key in enumerate(options)}
    row_indices = {row: index for index, row in enumerate(rows)}
    valid_indices: dict[tuple[tuple[str, ...], frozenset[str]], list[int]] = {}

    def get_policy_return(view: View, state: State, returns: Mapping[str, Return]) -> Return | None:
        if scores is None or not returns or (view, state) not in row_indices:
            return max(returns.values(), default=None)
        row_scores, menu = (
            scores[row_indices[Row(view, state)]],
            (state.sample.offered, view.masked_actions),
        )
        if menu not in valid_indices:
            valid_indices[menu] = [
                index_of[key]
                for key in menu[0]
                if key in index_of and key not in view.masked_actions
            ]
        option = max(returns, key=lambda key: row_scores[index_of[key]])
        return (
            returns[option]
            if row_scores[index_of[option]]
            >= row_scores[valid_indices[menu]].max() - NEAR_BEST_MARGIN
            else None
        )

    values = np.full((len(rows), len(options)), np.nan, np.float32)
    is_censored = np.zeros(values.shape, bool)
    for view in views:
        tree, masked_actions = view
        for state, returns in tree.compute_returns(
            masked_actions, partial(get_policy_return, view)
        ).items():
            if (index := row_indices.get(Row(view, state))) is not None:
                for key in returns.keys() & index_of:
                    value, censored = returns[key]
                    values[index, index_of[key]], is_censored[index, index_of[key]] = (
                        value / tree.size / return_scale,
                        censored,
                    )
    targets = np.arcsinh(values)
    targets[is_censored] -= np.float32(CENSORED_MARGIN)
    return targets, is_censored


def measure_selection_bias(
    scores: Float32Array, targets: Float32Array, is_offered: NDArray[np.bool_], rows: list[Row]
) -> float:
    """Return the median of target − score over the options that are selected first.

    The loss raises the best score above its target. Adding this to every score changes no decision,
    and makes the first score an estimate of the whole return.
    """
    selected = np.where(is_offered, scores, -np.inf).argmax(axis=1)
    errors = (targets - scores)[np.arange(len(rows)), selected]
    is_first = np.array([not (row.state.path or row.view.masked_actions) for row in rows])
    errors = errors[is_first & ~np.isnan(errors)]
    return float(np.median(errors)) if len(errors) else 0.0
