"""An ensemble of small ReLU networks with a linear skip connection, trained by AdamW.

When inputs and outputs are logarithms, the skip connection extrapolates power laws beyond the range
of the data.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
LossGradient = Callable[[NDArray[np.intp], Float32Array], NDArray[np.floating]]
"""Maps row indices (member, row) and predictions (member, row, output) to the loss gradient."""


ARRAY_KEYS = ("first", "first_bias", "second", "second_bias", "last", "last_bias", "bypass")
"""The keys under which a policy file stores the fields of `Network`, in their order."""


class Network(NamedTuple):
    """The weights of an ensemble. The first axis of each array indexes the members."""

    hidden1_weights: Float32Array
    hidden1_bias: Float32Array
    hidden2_weights: Float32Array
    hidden2_bias: Float32Array
    output_weights: Float32Array
    output_bias: Float32Array
    skip_weights: Float32Array

    @classmethod
    def create_random(
        cls,
        rng: np.random.Generator,
        input_count: int,
        output_count: int,
        hidden_sizes: tuple[int, int] = (64, 32),
        member_count: int = 4,
    ) -> "Network":
        def create_layer(rows: int, columns: int, scale: float) -> Float32Array:
            weights = rng.standard_normal((member_count, rows, columns), np.float32)
            return weights * np.float32(scale / np.sqrt(max(rows, 1)))

        hidden1_size, hidden2_size = hidden_sizes
        return cls(
            create_layer(input_count, hidden1_size, 1),
            create_layer(1, hidden1_size, 0.1),
            create_layer(hidden1_size, hidden2_size, 1),
            create_layer(1, hidden2_size, 0),
            create_layer(hidden2_size, output_count, 0.1),
            create_layer(1, output_count, 0),
            create_layer(input_count, output_count, 0),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Float32Array], prefix: str) -> "Network":
        return cls(*(arrays[f"{prefix}.{key}"] for key in ARRAY_KEYS))

    def to_arrays(self, prefix: str) -> dict[str, Float32Array]:
        return {f"{prefix}.{key}": array for key, array in zip(ARRAY_KEYS, self, strict=True)}

    def compute_activations(
        self, x: Float32Array
    ) -> tuple[Float32Array, Float32Array, Float32Array]:
        """Return both hidden layers and the output of every member, for each row of `x`."""
        hidden1 = np.maximum(x @ self.hidden1_weights + self.hidden1_bias, 0)
        hidden2 = np.maximum(hidden1 @ self.hidden2_weights + self.hidden2_bias, 0)
        return (
            hidden1,
            hidden2,
            hidden2 @ self.output_weights + self.output_bias + x @ self.skip_weights,
        )

    def predict(self, x: Float32Array) -> Float32Array:
        """Return the mean output of the members for each row of `x`."""
        return self.compute_activations(x)[2].mean(axis=0)

    def compute_gradient(
        self, x: Float32Array, rows: NDArray[np.intp], loss_gradient: LossGradient
    ) -> "Network":
        """Return the gradient of the mean loss over `x` with respect to each weight array."""
        hidden1, hidden2, output = self.compute_activations(x)
        output_gradient = (loss_gradient(rows, output) / x.shape[1]).astype(np.float32)
        hidden2_gradient = (output_gradient @ self.output_weights.mT) * (hidden2 > 0)
        hidden1_gradient = (hidden2_gradient @ self.hidden2_weights.mT) * (hidden1 > 0)
        return Network(
            x.mT @ hidden1_gradient,
            hidden1_gradient.sum(axis=1, keepdims=True),
            hidden1.mT @ hidden2_gradient,
            hidden2_gradient.sum(axis=1, keepdims=True),
            hidden2.mT @ output_gradient,
            output_gradient.sum(axis=1, keepdims=True),
            x.mT @ output_gradient,
        )


def train_adamw(
    network: Network,
    x: Float32Array,
    loss_gradient: LossGradient,
    rng: np.random.Generator,
    *,
    step_count: int,
    learning_rate: float = 4e-3,
    weight_decay: float = 0.0,
    noise_std: Float32Array | float = 0.0,
    batch_size: int = 128,
) -> None:
    """Train `network` in place by AdamW, with a learning rate that falls linearly to zero.

    `noise_std` is the standard deviation of the uniform noise on each input, which smooths the fit.
    """
    first_moments = [np.zeros_like(array) for array in network]
    second_moments = [np.zeros_like(array) for array in network]
    for step in range(1, step_count + 1):
        rows = rng.integers(len(x), size=(len(network.hidden1_weights), batch_size))
        noise = rng.random((*rows.shape, x.shape[1]), np.float32) - np.float32(0.5)
        noise *= 12**0.5 * noise_std
        gradients = network.compute_gradient(x[rows] + noise, rows, loss_gradient)
        current_rate = learning_rate * (1 - (step - 1) / step_count)
        step_size = current_rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for name, weights, gradient, first_moment, second_moment in zip(
            Network._fields, network, gradients, first_moments, second_moments, strict=True
        ):
            # The offset keeps a dead unit's moments out of the slow subnormal range.
            gradient += 1e-15
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient * gradient - second_moment)
            weights -= step_size * first_moment / (np.sqrt(second_moment) + 1e-8)
            if not name.endswith("bias"):
                weights *= 1 - current_rate * weight_decay
