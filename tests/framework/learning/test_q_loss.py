"""The gradients of `fitted-q`, against central differences of the documented loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import huber, softmax

from sparsa.learning import q_loss
from sparsa.learning.network import Network
from sparsa.learning.q_targets import NEAR_BEST_MARGIN

ROW_COUNT, OPTION_COUNT = 30, 6


def differentiate(function, x, step=1e-6):
    """Return the gradient of `function()` with respect to the array `x`, which it reads."""
    gradient = np.empty_like(x)
    for index, value in np.ndenumerate(x.copy()):
        x[index] = value + step
        upper = function()
        x[index] = value - step
        gradient[index] = (upper - function()) / (2 * step)
        x[index] = value
    return gradient


def compute_row_loss(q, constant_q, y, is_censored, is_offered, best_target, d):
    """Return L. The weights w are computed from `constant_q`, and so are not differentiated."""
    M = ~np.isnan(y)
    U, C = is_offered & ~M, M & ~(is_censored & (q < y))
    J = M | (U & (d > 0.5))
    e = (q - y)[C]
    w = np.exp(np.maximum(y - y[M].max(), constant_q - constant_q[M].max()))[C]
    u = max(y[M].max(), best_target) - q_loss.UNMEASURED_MARGIN
    r = np.where(M, np.minimum(y[M].max() - y, q_loss.MAX_REGRET), q_loss.UNMEASURED_REGRET)[J]
    policy = softmax(q[J] / q_loss.TEMPERATURE)
    return (
        huber(1, e).sum()
        + q_loss.ADVANTAGE_LOSS_WEIGHT * w @ huber(1, e - w @ e / w.sum())
        + q_loss.CONSERVATIVE_WEIGHT * d[U] @ huber(1, np.maximum(q[U] - u, 0))
        + q_loss.REGRET_WEIGHT * policy @ (r + q_loss.SQUARED_REGRET_WEIGHT * r**2)
    )


@pytest.mark.parametrize("seed", range(3))
def test_loss_gradient_matches_finite_differences(seed):
    rng, shape = np.random.default_rng(seed), (ROW_COUNT, OPTION_COUNT)
    is_offered = rng.random(shape) < 0.9
    is_measured = is_offered & (rng.random(shape) < 0.7)
    is_censored = is_measured & (rng.random(shape) < 0.3)
    is_offered[:, 0], is_measured[:, 0], is_censored[:, 0] = True, True, False
    # The last option never wins, so it has the full penalty and counts in the regret.
    targets = np.where(is_measured, rng.normal(-3, 1, shape) - [0, 0, 0, 0, 0, 6], np.nan)
    best_targets = rng.normal(-2, 1, (ROW_COUNT, 1))
    is_near_best = targets > np.nanmax(targets, axis=1, keepdims=True) - NEAR_BEST_MARGIN
    win_rates = is_near_best[is_measured.sum(axis=1) > 2].sum(axis=0) / ROW_COUNT
    p = q_loss.PENALTY_HALVING_WIN_RATE
    penalty_factors = np.maximum(p / (p + win_rates), q_loss.MIN_PENALTY_FACTOR)
    predicted = rng.normal(-3, 1, shape)
    constant = predicted.copy()

    def compute_loss():
        rows = zip(
            predicted, constant, targets, is_censored, is_offered, best_targets[:, 0], strict=True
        )
        return sum(compute_row_loss(*row, penalty_factors) for row in rows)

    priors = rng.normal(-2, 1, shape)
    arrays = targets, is_censored, is_offered, best_targets, priors
    compute_gradient = q_loss.make_loss_gradient(*arrays)
    (gradient,) = compute_gradient(np.arange(ROW_COUNT)[None], (predicted - priors)[None])
    assert_allclose(gradient, differentiate(compute_loss, predicted), atol=1e-4)


def test_backpropagation_matches_finite_differences():
    rng = np.random.default_rng(0)
    shapes = [array.shape for array in Network.create_random(rng, 3, 2, (4, 3), 2)]
    network = Network(*map(rng.standard_normal, shapes))
    x, targets = rng.standard_normal((2, 5, 3)), rng.standard_normal((2, 5, 2))

    def compute_loss():
        return ((network.compute_activations(x)[2] - targets) ** 2).sum() / 2 / x.shape[1]

    gradients = network.compute_gradient(x, None, lambda _, predicted: predicted - targets)
    for weights, gradient in zip(network, gradients, strict=True):
        assert_allclose(gradient, differentiate(compute_loss, weights), atol=1e-4)
