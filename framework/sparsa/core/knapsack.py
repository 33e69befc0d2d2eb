"""An exact solver for the multiple-choice knapsack problem."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsa.core.policies import FloatArray

BLOCK_SIZE = 64
"""The number of amounts evaluated at once. Their table must fit in the CPU cache."""


def share(values: Sequence[FloatArray], limit: int) -> list[int]:
    """Divide a limited resource among consumers so as to maximise the total value, exactly.

    Parameters
    ----------
    values : Sequence[FloatArray]
        `values[i][n]` is the value of n units to consumer i. Minus infinity forbids that amount.
        The values need not be concave.
    limit : int
        The number of available units.

    Returns
    -------
    list[int]
        The amount for each consumer.

    Raises
    ------
    ValueError
        If the minimum allowed amounts exceed `limit`.
    """
    # An amount above a consumer's unconstrained optimum is never needed.
    best_amounts = [int(row.argmax()) for row in values]
    table = np.full((len(values), max(best_amounts, default=0) + 1), -np.inf)
    for row, consumer_values, best_amount in zip(table, values, best_amounts, strict=True):
        row[: best_amount + 1] = consumer_values[: best_amount + 1]
    is_allowed = np.isfinite(table)
    if not is_allowed.any(axis=1).all() or is_allowed.argmax(axis=1).sum() > limit:
        raise ValueError(f"The minimum allowed amounts cannot all be met from limit={limit} units.")
    if sum(best_amounts) <= limit:
        return best_amounts
    amounts = [np.flatnonzero(row) for row in find_candidate_amounts(table, limit)]
    return solve_by_dynamic_programming(table, amounts, limit)


def find_candidate_amounts(table: FloatArray, limit: int) -> NDArray[np.bool_]:
    """Return a mask of the entries of `table` that a Lagrangian bound does not exclude.

    At any price, a solution is below the bound by at least the loss of each of its amounts against
    that consumer's best net value. So an amount whose loss exceeds the gap of a feasible solution
    is not optimal.
    """
    units = np.arange(table.shape[1])
    low_price, high_price = 0.0, float(np.ptp(table[np.isfinite(table)])) + 1
    for _ in range(36):
        price = np.sqrt(max(low_price, high_price * 1e-12) * high_price)
        if (table - price * units).argmax(axis=1).sum() > limit:
            low_price = price
        else:
            high_price = price
    net_values = table - high_price * units
    feasible_amounts = net_values.argmax(axis=1)
    for i in np.flatnonzero((table - low_price * units).argmax(axis=1) > feasible_amounts):
        feasible_amounts[i] = table[
            i, : feasible_amounts[i] + limit - feasible_amounts.sum() + 1
        ].argmax()
    best = net_values.max(axis=1, keepdims=True)
    gap = best.sum() + high_price * limit - table[np.arange(len(table)), feasible_amounts].sum()
    return best - net_values <= gap + 1e-9 * (np.abs(best).sum() + high_price * limit)


def solve_by_dynamic_programming(
    table: FloatArray, amounts: list[NDArray[np.intp]], limit: int
) -> list[int]:
    """Return the optimal choice from `amounts`, by recursion on the units above the minima."""
    extras = [candidates - candidates[0] for candidates in amounts]
    spare_units = limit - sum(int(candidates[0]) for candidates in amounts)
    # totals[i][r] is the maximum value of the first i consumers with r spare units.
    totals = [np.zeros(spare_units + 1)]
    for row, candidates, extra in zip(table, amounts, extras, strict=True):
        padded = np.concatenate([np.full(extra[-1], -np.inf), totals[-1]])
        shifted = sliding_window_view(padded, spare_units + 1)[::-1]
        total = np.full(spare_units + 1, -np.inf)
        for start in range(0, len(candidates), BLOCK_SIZE):
            block = shifted[extra[start : start + BLOCK_SIZE]]
            block += row[candidates[start : start + BLOCK_SIZE], None]
            np.maximum(total, block.max(axis=0), out=total)
        totals.append(total)
    chosen = []
    for i in reversed(range(len(table))):
        candidates, extra = (
            amounts[i][extras[i] <= spare_units],
            extras[i][extras[i] <= spare_units],
        )
        k = (totals[i][spare_units - extra] + table[i, candidates]).argmax()
        chosen.append(int(candidates[k]))
        spare_units -= int(extra[k])
    return chosen[::-1]
