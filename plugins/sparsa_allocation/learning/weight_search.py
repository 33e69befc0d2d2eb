"""Policy search for the weights of the marginal value of a server.

The gain of server k at a horizon is the expected reward of k servers minus that of k - 1. Its value
is a weighted sum of its gains, minus its cost. The weights differ for a server that is ready,
starting or not yet requested, which accounts for the start-up time. Demand does not depend on the
servers, so the log can be replayed under any weights. An evolution strategy maximises the return of
that replay.
"""

import numpy as np
from numpy.typing import NDArray

from sparsa import kernel
from sparsa_allocation.core.arrays import FloatArray

GENERATION_COUNT = 18
POPULATION_SIZE = 24
ELITE_COUNT = 6
INITIAL_STEP_SIZE = 0.6
REGULARISATION_WEIGHT = 0.002
"""The fraction of the regret that a weight must save to change by a factor of e."""


def search_weights(
    gains: NDArray[np.float32],
    rewards: NDArray[np.float32],
    prior: FloatArray,
    startup_intervals: int,
    seed: int,
) -> FloatArray:
    """Return weights with a lower regularised regret than `prior`, or else `prior`.

    `gains[t, k, h]` is the expected gain of server k + 1 at horizon h. `rewards[t, n]` is the
    reward of n ready servers in the interval after t, before their cost. Both are in units of a
    server's cost.
    """
    rng = np.random.default_rng(seed)
    is_trainable = prior > 0
    oracle_return = float((rewards - np.arange(rewards.shape[1])).max(axis=1).sum())

    def scale_prior(log_factors: FloatArray) -> FloatArray:
        weights = prior.copy()
        weights[is_trainable] *= np.exp(log_factors)
        return weights

    def compute_loss(log_factors: FloatArray) -> float:
        regret = oracle_return - compute_replay_return(
            gains, rewards, scale_prior(log_factors), startup_intervals
        )
        return regret * (1 + REGULARISATION_WEIGHT * float(log_factors @ log_factors))

    mean, step_size = np.zeros(is_trainable.sum()), np.full(is_trainable.sum(), INITIAL_STEP_SIZE)
    for _ in range(GENERATION_COUNT):
        candidates = mean + step_size * rng.standard_normal((POPULATION_SIZE, len(mean)))
        elite = candidates[
            np.argsort([compute_loss(candidate) for candidate in candidates])[:ELITE_COUNT]
        ]
        step_size = 0.6 * step_size + 0.4 * np.sqrt(((elite - mean) ** 2).mean(axis=0))
        mean = elite.mean(axis=0)
    return scale_prior(mean) if compute_loss(mean) < compute_loss(0 * mean) else prior


@kernel
def compute_replay_return(
    gains: NDArray[np.float32],
    rewards: NDArray[np.float32],
    weights: FloatArray,
    startup_intervals: int,
) -> float:
    """Return the total reward of the greedy policy under `weights`."""
    max_count = gains.shape[1]
    ready_intervals = np.zeros(max_count, np.int64)
    ready = server_count = int(np.argmax(rewards[0] - np.arange(max_count + 1)))
    total_reward = 0.0
    for t in range(len(gains)):
        best_value, best_count, value = -np.inf, 1, 0.0
        for k in range(max_count):
            server_state = 0 if k < ready else 1 if k < server_count else 2
            gain = -1.0
            for h in range(gains.shape[2]):
                gain += weights[server_state, h] * gains[t, k, h]
            value += gain
            if value > best_value:
                best_value, best_count = value, k + 1
            elif (
                k > server_count
                and value < best_value - 8
                and gains[t, k, -1] < gains[t, k - 1, -1]
            ):
                break  # The gains of further servers only decrease.
        for k in range(server_count, best_count):
            ready_intervals[k] = t + startup_intervals
        server_count, ready = best_count, min(ready, best_count)
        while ready < server_count and ready_intervals[ready] <= t:
            ready += 1
        total_reward += rewards[t, ready] - server_count
    return total_reward
