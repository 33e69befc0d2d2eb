"""Batch SARSA on a neural network: Algorithm 1 of Tesauro, Jong, Das and Bennani (ICAC 2006).

Each sweep trains Q(s, a) towards r + γ Q(s', a'), where a' is what the logged policy did next.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsa.core.policies import FloatArray
from sparsa.learning.network import Float32Array, Network, train_adamw

MAX_SWEEPS = 60
STEPS_PER_SWEEP = 150
TOLERANCE = 0.005
"""Training stops when three consecutive sweeps change the error by less than this fraction."""


class QFunction(NamedTuple):
    """A learned action-value function. Call it on rows that each hold a state and an action.

    Parameters
    ----------
    network : Network
        The weights.
    input_mean, input_std : FloatArray
        The standardisation of each column.
    return_scale : FloatArray
        The factor on the network's output.
    """

    network: Network
    input_mean: FloatArray
    input_std: FloatArray
    return_scale: FloatArray

    def __call__(self, rows: FloatArray) -> FloatArray:
        return self.return_scale * self.network.predict(self.standardise(rows))[:, 0]

    def standardise(self, rows: FloatArray) -> Float32Array:
        return ((rows - self.input_mean) / self.input_std).astype(np.float32)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Convert the function for storage.

        Returns
        -------
        dict[str, NDArray[Any]]
            The arrays, by their keys in a policy file.
        """
        scales = {"centre": self.input_mean, "spread": self.input_std, "unit": self.return_scale}
        return self.network.to_arrays("q") | scales

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "QFunction":
        """Restore a stored function.

        Parameters
        ----------
        arrays : Mapping[str, NDArray[Any]]
            The result of `to_arrays`.

        Returns
        -------
        QFunction
            The function.
        """
        return cls(
            Network.from_arrays(arrays, "q"), arrays["centre"], arrays["spread"], arrays["unit"]
        )


def batch_sarsa(
    rows: FloatArray,
    rewards: FloatArray,
    next_rows: FloatArray,
    discount: float,
    heuristic: tuple[FloatArray, FloatArray] | None = None,
    seed: int = 0,
) -> tuple[QFunction, list[float]]:
    """Learn the action values of a logged policy.

    Parameters
    ----------
    rows : FloatArray
        The state and the action of each transition, with one row for each.
    rewards : FloatArray
        The reward of each transition.
    next_rows : FloatArray
        The next state and the next action of each transition.
    discount : float
        The discount factor.
    heuristic : tuple[FloatArray, FloatArray] | None
        Rows and values for pretraining. They shape Q where the log has no data.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    tuple[QFunction, list[float]]
        Q, and the sum of squared temporal-difference errors before each sweep.
    """
    rng = np.random.default_rng(seed)
    reference_rows = rows if heuristic is None else heuristic[0]
    input_std = reference_rows.std(axis=0)
    q = QFunction(
        Network.create_random(rng, rows.shape[1], 1, hidden_sizes=(24, 12), member_count=2),
        reference_rows.mean(axis=0),
        np.where(input_std > 0, input_std, 1.0),
        np.array(np.sqrt(np.mean(rewards**2)) or 1.0),
    )

    def fit_targets(
        inputs: FloatArray, targets: FloatArray, step_count: int, learning_rate: float
    ) -> None:
        loss_gradient = partial(compute_squared_error_gradient, targets / q.return_scale)
        train_adamw(
            q.network,
            q.standardise(inputs),
            loss_gradient,
            rng,
            step_count=step_count,
            learning_rate=learning_rate,
        )

    if heuristic is not None:
        fit_targets(*heuristic, step_count=2 * STEPS_PER_SWEEP, learning_rate=1e-2)
    errors: list[float] = []
    for sweep in range(MAX_SWEEPS):
        targets = rewards + discount * q(next_rows)
        errors.append(float(np.sum((targets - q(rows)) ** 2)))
        if sweep > 3 and np.abs(np.diff(errors[-4:])).max() <= TOLERANCE * errors[-1]:
            break
        fit_targets(rows, targets, STEPS_PER_SWEEP, learning_rate=1e-2 / (1 + sweep / 4))
    return q, errors


def compute_squared_error_gradient(
    targets: FloatArray, rows: NDArray[np.intp], predicted: Float32Array
) -> FloatArray:
    return predicted - targets[rows][..., None]
