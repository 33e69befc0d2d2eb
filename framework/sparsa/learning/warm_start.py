"""Warm start from a learned Q function, without the experience that it was fitted on.

A policy file stores a sample of its training states, under the keys `landmarks.*`. The new network
starts from the old weights. Around the stored states that are distant from the new instances, it is
trained to reproduce the old scores (distillation).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsa.learning.network import Float32Array, LossGradient, Network
from sparsa_registry.policy_file import PolicyFile

MAX_REPLAY_STATES = 2000
DISTILLATION_STATE_COUNT = 8000
MAX_NOISE_FACTOR = 4
"""Stored states are perturbed by up to this multiple of the input noise, to cover the gaps."""
MIN_DISTANCE = 0.3
"""No distillation applies within this root-mean-square distance of a new state."""
NEW_OPTION_MARGIN = 1.2
"""In a distillation state, a new option must score at least this far below the best."""
NEAR_BEST_WEIGHT = 6.0
"""The additional weight of the scores near the best, which determine the decision."""


class ReplayStates(NamedTuple):
    """A sample of training states, with the mask of the options offered in each."""

    x: Float32Array
    """The standardised inputs, with one row for each state."""
    offered: NDArray[np.bool_]

    def sample(
        self, count: int, rng: np.random.Generator, weights: NDArray[Any] | float = 1.0
    ) -> "ReplayStates":
        rows = np.argsort(rng.exponential(size=len(self.x)) / weights)[:count]
        return ReplayStates(self.x[rows], self.offered[rows])

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        x = self.x.clip(-1e4, 1e4).astype(np.float16)
        return {"landmarks.x": x, "landmarks.offered": self.offered}


class TeacherPolicy:
    """The old policy, without the inputs that were constant in its training."""

    def __init__(self, file: PolicyFile) -> None:
        self.file, self.is_variable = file, np.isfinite(file.arrays["spread"])
        self.inputs: list[str] = np.array(file.model["inputs"], str)[self.is_variable].tolist()
        self.options: list[str] = list(file.model["options"])
        self.input_mean, self.input_std = (
            file.arrays[name][self.is_variable] for name in ("centre", "spread")
        )

    def extend_network(self, input_count: int, option_count: int) -> Network:
        """Return a padded copy: new inputs have zero weights, and new options the mean ones."""

        def pad_inputs(weights: Float32Array) -> Float32Array:
            return np.pad(
                weights[:, self.is_variable], [(0, 0), (0, input_count - len(self.inputs)), (0, 0)]
            )

        def pad_options(weights: Float32Array) -> Float32Array:
            return np.pad(weights, [(0, 0), (0, 0), (0, option_count - len(self.options))], "mean")

        old = Network(*map(np.copy, Network.from_arrays(self.file.arrays, "q")))
        return old._replace(
            hidden1_weights=pad_inputs(old.hidden1_weights),
            output_weights=pad_options(old.output_weights),
            output_bias=pad_options(old.output_bias),
            skip_weights=pad_options(pad_inputs(old.skip_weights)),
        )

    def get_replay_states(
        self, is_feature: NDArray[np.bool_], rng: np.random.Generator
    ) -> ReplayStates:
        """Return the stored states, or random standardised ones if the file has none."""
        arrays = self.file.arrays
        if "landmarks.x" in arrays:
            x = arrays["landmarks.x"][:, self.is_variable].astype(np.float32)
            return ReplayStates(x, arrays["landmarks.offered"])
        shape = MAX_REPLAY_STATES, len(self.inputs)
        x = np.where(is_feature, rng.standard_normal(shape), rng.random(shape) < 1 / shape[1])
        return ReplayStates(x.astype(np.float32), np.ones((len(x), len(self.options)), bool))


class DistillationSet:
    """States distant from the new instances, with the old policy's scores as targets."""

    def __init__(
        self,
        teacher: TeacherPolicy,
        new: ReplayStates,
        noise_std: Float32Array,
        rng: np.random.Generator,
    ) -> None:
        self.rng, input_count, option_count = rng, len(teacher.inputs), len(teacher.options)
        is_feature = noise_std > 0
        old = teacher.get_replay_states(is_feature[:input_count], rng)
        # A feature that only one set has would let the network distinguish old from new states.
        is_shared = is_feature[:input_count] & new.x[:, :input_count].any(axis=0)
        new_features = np.where(is_feature, rng.choice(new.x, len(old.x)), 0)[:, input_count:]
        x = np.hstack([np.where(is_shared | ~is_feature[:input_count], old.x, 0), new_features])
        # A new option is offered in the old states that offer an option that it occurs with.
        cooccurrence = new.offered[:, :option_count].T @ new.offered[:, option_count:]
        offered = np.hstack([old.offered, old.offered @ cooccurrence])

        def is_distant(points: Float32Array) -> NDArray[np.bool_]:
            return (
                compute_nearest_distances(
                    points[:, :input_count][:, is_shared], new.x[:, :input_count][:, is_shared]
                )
                > MIN_DISTANCE
            )

        distant_mask = is_distant(x)
        self.replay_states, self.distant_fraction = (
            ReplayStates(x[distant_mask], offered[distant_mask]),
            float(distant_mask.mean()),
        )

        rows = rng.choice(
            np.flatnonzero(distant_mask), DISTILLATION_STATE_COUNT if distant_mask.any() else 0
        )
        noise_scale = noise_std * rng.uniform(0, MAX_NOISE_FACTOR, (len(rows), 1)).astype(
            np.float32
        )
        perturbed = x[rows] + noise_scale * rng.standard_normal(noise_scale.shape, np.float32)
        distant_mask = is_distant(perturbed)
        self.x, rows = perturbed[distant_mask], rows[distant_mask]
        self.targets = teacher.extend_network(len(noise_std), offered.shape[1]).predict(self.x)
        offered_targets = np.where(old.offered[rows], self.targets[:, :option_count], -np.inf)
        best = offered_targets.max(axis=1, keepdims=True).clip(-50)
        self.targets[:, option_count:] = np.minimum(
            self.targets[:, option_count:], best - NEW_OPTION_MARGIN
        )
        self.weights = np.where(
            offered[rows], 1 + NEAR_BEST_WEIGHT * np.exp((self.targets - best).clip(-20, 0)), 0
        )
        self.min_error = np.where(np.arange(offered.shape[1]) < option_count, -1, 0).astype(
            np.float32
        )

    def mix_with(
        self, x: Float32Array, loss_gradient: LossGradient
    ) -> tuple[Float32Array, LossGradient]:
        """Return the rows `x` and their loss gradient, extended by distillation rows.

        The ratio of distillation rows to new rows is the fraction of stored states that are
        distant.
        """
        if not len(self.x):
            return x, loss_gradient
        count = max(len(x), len(self.x))

        def compute_mixed_gradient(
            rows: NDArray[np.intp], predicted: Float32Array
        ) -> NDArray[np.floating]:
            indices = rows % len(self.x)
            error = np.clip(predicted - self.targets[indices], self.min_error, 1)
            is_new = (rows < count)[..., None]
            return np.where(
                is_new, loss_gradient(rows % len(x), predicted), self.weights[indices] * error
            )

        rows = np.arange(count + int(self.distant_fraction * count))
        return np.vstack(
            [x[rows[:count] % len(x)], self.x[rows[count:] % len(self.x)]]
        ), compute_mixed_gradient

    def merge_replay_states(self, new: ReplayStates) -> ReplayStates:
        """Return a sample of old and `new` states, so that the new policy can be warm-started."""
        new = new.sample(
            max(MAX_REPLAY_STATES // 4, MAX_REPLAY_STATES - len(self.replay_states.x)), self.rng
        )
        old = self.replay_states.sample(MAX_REPLAY_STATES - len(new.x), self.rng)
        return ReplayStates(np.vstack([old.x, new.x]), np.vstack([old.offered, new.offered]))


def compute_nearest_distances(points: Float32Array, others: Float32Array) -> Float32Array:
    """Return the root-mean-square distance from each of `points` to the nearest of `others`."""
    squares = (points**2).sum(axis=1) + ((others**2).sum(axis=1) - 2 * points @ others.T).min(
        axis=1
    )
    return np.sqrt(squares.clip(0) / max(points.shape[1], 1))
