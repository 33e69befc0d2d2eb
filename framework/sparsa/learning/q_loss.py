"""The loss of `fitted-q`.

For one row and one ensemble member, let q_a be the prediction for option a, y_a its target, and
e_a = q_a − y_a. H is the Huber function: t²/2 for |t| ≤ 1, and |t| − 1/2 otherwise.

    L = Σ_{a∈C} H(e_a)                                            regression
      + ADVANTAGE_LOSS_WEIGHT × Σ_{a∈C} w_a H(e_a − ē)            advantage
      + CONSERVATIVE_WEIGHT × Σ_{a∈U} d_a H(max(q_a − u, 0))      conservative
      + REGRET_WEIGHT × Σ_{a∈J} π_a (ρ_a + SQUARED_REGRET_WEIGHT × ρ_a²)    expected regret

- M is the set of measured options, and U the set of offered options that were not measured.
- C is M without the censored options whose prediction is already below the target.
- w_a = exp(max(y_a − max_M y, q_a − max_M q)) is treated as a constant, and ē = Σ w e / Σ w over C.
  A decision depends on the differences between the best options, and not on their common error.
- u = max(max_M y, y*) − UNMEASURED_MARGIN, where y* is the target of the instance's best route.
- d_a = max(p / (p + win rate of a), MIN_PENALTY_FACTOR), with p = PENALTY_HALVING_WIN_RATE. The win
  rate is the fraction of all rows that have more than two measured options, and a among those
  within NEAR_BEST_MARGIN of the best.
- J is M with the options of U that have d_a > 1/2, and π = softmax(q / TEMPERATURE) over J.
- ρ_a = min(max_M y − y_a, MAX_REGRET) in M, and UNMEASURED_REGRET in U.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsa.learning.network import Float32Array, LossGradient
from sparsa.learning.q_targets import NEAR_BEST_MARGIN

ADVANTAGE_LOSS_WEIGHT = 2.0
CONSERVATIVE_WEIGHT = 0.5
UNMEASURED_MARGIN = 1.2
PENALTY_HALVING_WIN_RATE = 1e-3
MIN_PENALTY_FACTOR = 0.45
REGRET_WEIGHT = 3.0
TEMPERATURE = 0.4
MAX_REGRET = 3
UNMEASURED_REGRET = 1.5 * UNMEASURED_MARGIN
SQUARED_REGRET_WEIGHT = 1.0
"""With the squared term, a rare large loss outweighs frequent small gains."""
EXCLUDED_VALUE = -50
"""The value of an option that must not affect a maximum or a softmax."""
MIN_EXPONENT = -20
"""Smaller exponents would lead to subnormal numbers, which are slow."""


def make_loss_gradient(
    targets: Float32Array,
    is_censored: NDArray[np.bool_],
    is_offered: NDArray[np.bool_],
    best_targets: NDArray[Any],
    priors: Float32Array,
) -> LossGradient:
    """Return the gradient of L with respect to the network's outputs.

    The first three arguments have the shape (row, option), and `targets` is NaN where an option
    was not measured. `best_targets` is y*, with the shape (row, 1). A prediction is the network's
    output plus `priors`.
    """
    is_measured = ~np.isnan(targets)
    is_unmeasured = is_offered & ~is_measured
    targets = np.where(is_measured, targets, EXCLUDED_VALUE)
    row_maxima = targets.max(axis=1, keepdims=True)
    advantages = targets - row_maxima
    ceilings = np.maximum(row_maxima, best_targets).astype(np.float32) - UNMEASURED_MARGIN
    has_alternatives = is_measured.sum(axis=1, keepdims=True) > 2
    win_rates = (is_measured & (advantages > -NEAR_BEST_MARGIN) & has_alternatives).mean(axis=0)
    penalty_factors = np.maximum(
        PENALTY_HALVING_WIN_RATE / (PENALTY_HALVING_WIN_RATE + win_rates), MIN_PENALTY_FACTOR
    ).astype(np.float32)
    has_regret = is_measured | (is_offered & (penalty_factors > 0.5))
    regrets = np.where(is_measured, np.minimum(-advantages, MAX_REGRET), UNMEASURED_REGRET)
    regrets += SQUARED_REGRET_WEIGHT * regrets**2

    def compute_gradient(rows: NDArray[np.intp], outputs: Float32Array) -> Float32Array:
        predicted = outputs + priors[rows]
        measured, errors = is_measured[rows], predicted - targets[rows]
        is_counted = measured & ~(is_censored[rows] & (errors < 0))
        predicted_advantages = np.where(measured, predicted, EXCLUDED_VALUE)
        predicted_advantages -= predicted_advantages.max(axis=2, keepdims=True)
        exponents = np.maximum(np.maximum(advantages[rows], predicted_advantages), MIN_EXPONENT)
        weights = np.where(is_counted, np.exp(exponents), 0)
        excess = np.where(is_unmeasured[rows], np.clip(predicted - ceilings[rows], 0, 1), 0)
        return (
            np.where(is_counted, np.clip(errors, -1, 1), 0)
            + ADVANTAGE_LOSS_WEIGHT * compute_advantage_gradient(errors, weights)
            + CONSERVATIVE_WEIGHT * (penalty_factors * excess)
            + REGRET_WEIGHT * compute_regret_gradient(predicted, regrets[rows], has_regret[rows])
        )

    return compute_gradient


def compute_advantage_gradient(errors: Float32Array, weights: Float32Array) -> Float32Array:
    """Return the gradient of Σ w H(e − ē) with respect to `errors`, for constant `weights`."""
    total_weight = weights.sum(axis=2, keepdims=True) + 1e-9
    mean_error = (weights * errors).sum(axis=2, keepdims=True) / total_weight
    gradient = weights * np.clip(errors - mean_error, -1, 1)
    return gradient - weights * gradient.sum(axis=2, keepdims=True) / total_weight


def compute_regret_gradient(
    predicted: Float32Array, regrets: Float32Array, has_regret: NDArray[np.bool_]
) -> Float32Array:
    """Return the gradient of the mean of `regrets` under a softmax policy over `has_regret`."""
    logits = np.where(has_regret, predicted, EXCLUDED_VALUE) / np.float32(TEMPERATURE)
    probabilities = np.exp(np.maximum(logits - logits.max(axis=2, keepdims=True), MIN_EXPONENT))
    probabilities /= probabilities.sum(axis=2, keepdims=True)
    expected_regret = (probabilities * regrets).sum(axis=2, keepdims=True)
    return probabilities * (regrets - expected_regret) / TEMPERATURE
