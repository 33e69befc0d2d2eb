import numpy as np
from numpy.testing import assert_allclose

from sparsa import QFunction, batch_sarsa


def test_sarsa_learns_value_of_logged_policy():
    """The action picks the next state, and the logged policy mostly takes action 0."""
    rng = np.random.default_rng(0)
    rewards, probabilities = np.array([[0.0, 1.0], [-2.0, 4.0]]), np.array([0.7, 0.3])
    actions = rng.choice(2, 6000, p=probabilities)
    rows = np.column_stack([actions[:-1], actions[1:]])
    q, errors = batch_sarsa(rows[:-1] * 1.0, rewards[*rows[:-1].T], rows[1:] * 1.0, discount=0.5)

    values = np.linalg.solve(
        np.eye(2) - 0.5 * np.tile(probabilities, (2, 1)), rewards @ probabilities
    )
    pairs = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    assert_allclose(q(pairs), (rewards + 0.5 * values).ravel(), atol=0.2)
    assert errors[-1] < errors[0]
    assert_allclose(QFunction.from_arrays(q.to_arrays())(pairs), q(pairs))
