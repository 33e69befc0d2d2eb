import numpy as np
import pytest

from sparsa_allocation.learning.weight_search import compute_replay_return, search_weights


def test_search_weights_learns_to_keep_server_with_long_startup():
    """A second server earns 10 in every other interval, and takes three to start."""
    demand = np.arange(600) % 2
    gains = np.zeros((600, 2, 2), np.float32)
    gains[:, 0], gains[:, 1, 0], gains[:, 1, 1] = 50, 10 * demand, 5
    rewards = np.column_stack([0 * demand, 50 + 0 * demand, 50 + 10 * demand]).astype(np.float32)
    prior = np.array([[1, 0.15], [1, 0.15], [1, 0.15]])
    learned = search_weights(gains, rewards, prior, 3, 0)
    assert compute_replay_return(gains, rewards, prior, 3) / 600 == pytest.approx(48.5)
    assert compute_replay_return(gains, rewards, learned, 3) / 600 == pytest.approx(53, abs=0.1)
