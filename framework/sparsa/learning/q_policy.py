"""Evaluation of a learned Q function, from tables that are precomputed for each menu."""

from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from sparsa.core.action_space import Menu
from sparsa.core.policies import FloatArray
from sparsa.jit.decorators import kernel, subkernel
from sparsa.learning.network import Float32Array, Network
from sparsa.learning.q_prior import PRIOR_REWARD, find_cost_columns
from sparsa.runtime.forking import fork_lock
from sparsa_registry.policy_file import PolicyFile

TAKEN_PREFIX = "taken:"
MASKED_PREFIX = "banned:"
UNKNOWN_OPTION_SCORE = -1e24
"""The score of an option that is absent from training. It is far below any predicted score."""
MIN_PREDICTED_SCORE = -1e15
UNMEASURED_COST_FACTOR = 2.0
"""An option without a network output is selected if its model cost is this many times lower."""


def list_active_flags(taken: Iterable[str], masked_actions: frozenset[str]) -> list[str]:
    """Return the names of the inputs that are 1, including `banned:any` after any failure."""
    masked_keys = [*masked_actions, "any"] if masked_actions else []
    return [TAKEN_PREFIX + key for key in taken] + [MASKED_PREFIX + key for key in masked_keys]


class QPolicy:
    """A policy whose scores are expected returns, divided by the instance's size.

    Inputs and options are matched by name, so plugins can be added and removed. A missing feature
    takes its mean. An unknown option is valued by its cost column. If it has none, it ranks last,
    after the pruned options.
    """

    def __init__(self, file: PolicyFile) -> None:
        self.file, self.flowchart = file, file.flowchart
        self.network = Network.from_arrays(file.arrays, "q")
        self.hidden2_weights = np.concatenate(
            [self.network.hidden2_weights, self.network.hidden2_bias], axis=1
        )
        self.input_indices = {name: k for k, name in enumerate(file.model["inputs"])}
        self.scored_keys, pruned_keys = set(file.model["options"]), file.model.get("also_rans", [])
        self.pruned_scores = {
            key: UNKNOWN_OPTION_SCORE * (k + 1) / (len(pruned_keys) + 1)
            for k, key in enumerate(pruned_keys)
        }
        self.has_prior = file.provenance.get("reward") == PRIOR_REWARD
        self._get_tables = cache(self._build_tables)

    def __reduce__(self) -> tuple[type["QPolicy"], tuple[PolicyFile]]:
        return QPolicy, (self.file,)

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        """Return the score function. Menus that differ only in history differ only in a bias."""
        model, keys = self.file.model, [option.key for option in menu.options]
        output_indices = np.array(
            [k for k, key in enumerate(keys) if key in self.scored_keys], np.int64
        )
        with fork_lock:  # A fork during a threaded BLAS call deadlocks OpenBLAS.
            inputs, hidden1_weights, bias, output_weights = self._get_tables(
                menu.columns, tuple(keys[k] for k in output_indices)
            )
        flags = {*list_active_flags([option.key for option in menu.taken], menu.masked_actions)}
        bias = bias + inputs[
            sorted(self.input_indices[flag] for flag in flags & self.input_indices.keys())
        ].sum(0)
        fixed_scores = np.array(
            [self.pruned_scores.get(key, UNKNOWN_OPTION_SCORE) for key in keys], float
        )
        cost_indices = find_cost_columns(keys, menu.columns if self.has_prior else ())
        # Measurements have shown that a pruned option seldom wins, whatever the model predicts.
        cost_indices[np.isin(keys, [*self.pruned_scores])] = -1
        return partial(
            compute_scores,
            hidden1_weights,
            bias,
            self.hidden2_weights,
            output_weights,
            model["unit"],
            output_indices,
            fixed_scores,
            cost_indices,
        )

    def _build_tables(
        self, columns: tuple[str, ...], options: tuple[str, ...]
    ) -> list[Float32Array]:
        """Return the first layer by input and by column, its bias, and the output layer."""
        model, arrays, network = self.file.model, self.file.arrays, self.network
        outputs = build_selection_matrix(options, model["options"]).T
        inputs = np.hstack([*network.hidden1_weights, network.skip_weights.mean(axis=0) @ outputs])
        scaled = build_selection_matrix(columns, model["inputs"]) / arrays["spread"]
        output_bias = network.output_bias.mean(axis=0)[0] @ outputs
        bias = np.concatenate([network.hidden1_bias.ravel(), output_bias])
        bias -= (scaled.sum(axis=0) * arrays["centre"]) @ inputs
        output_weights = np.concatenate(
            network.output_weights @ outputs / len(network.output_weights)
        )
        return [
            np.ascontiguousarray(a, np.float32)
            for a in (inputs, scaled @ inputs, bias, output_weights)
        ]


def build_selection_matrix(row_names: tuple[str, ...], column_names: list[str]) -> Float32Array:
    """Return the matrix that is 1 where the row's name equals the column's, and otherwise 0."""
    return (np.array(row_names, str)[:, None] == np.array(column_names, str)).astype(np.float32)


@subkernel
def add_weighted_rows(
    total: Float32Array, weights: Float32Array, values: FloatArray, apply_relu: bool
) -> None:
    """Add valuesᵀ × weights to `total`, four rows at a time to reduce the stores."""
    lower_bound, last_row = (
        np.float32(0 if apply_relu else -np.inf),
        min(len(values), len(weights)) - 1,
    )
    for i in range(0, last_row + 1, 4):
        p, q, r = min(i + 1, last_row), min(i + 2, last_row), min(i + 3, last_row)
        a = max(np.float32(values[i]), lower_bound)
        b = max(np.float32(values[p]), lower_bound) if p > i else np.float32(0)
        c = max(np.float32(values[q]), lower_bound) if q > p else np.float32(0)
        d = max(np.float32(values[r]), lower_bound) if r > q else np.float32(0)
        for j in range(len(total)):
            total[j] += (
                a * weights[i, j] + b * weights[p, j] + c * weights[q, j] + d * weights[r, j]
            )


@subkernel
def score_by_cost_model(
    scores: FloatArray,
    output_indices: NDArray[np.int64],
    cost_indices: NDArray[np.int64],
    features: FloatArray,
) -> None:
    """Score each option that has a cost at `cost_indices`, and is not in `output_indices`.

    The model is scaled to agree with the network on the lowest cost of the options that both value,
    so what the network knows of this instance applies to the other options too.
    """
    best_score, min_cost = -np.inf, np.inf
    for k in output_indices:
        if cost_indices[k] >= 0:
            best_score = max(best_score, scores[k])
            min_cost = min(min_cost, features[cost_indices[k]])
    if not min_cost < np.inf:
        best_score, min_cost = -1.0, 0.0
    for k in range(len(scores)):
        if cost_indices[k] >= 0 and scores[k] < MIN_PREDICTED_SCORE:
            cost_ratio = 10 ** (features[cost_indices[k]] - min_cost)
            scores[k] = best_score - abs(best_score) * (UNMEASURED_COST_FACTOR * cost_ratio - 1)


@kernel
def compute_scores(
    hidden1_weights: Float32Array,
    bias: Float32Array,
    hidden2_weights: Float32Array,
    output_weights: Float32Array,
    return_scale: float,
    output_indices: NDArray[np.int64],
    fixed_scores: FloatArray,
    cost_indices: NDArray[np.int64],
    features: FloatArray,
) -> FloatArray:
    """Return `fixed_scores`, with `return_scale` × sinh(mean output) at `output_indices`.

    `hidden1_weights` maps the features to the first hidden layer of every member, followed by the
    skip connection. The last row of each member of `hidden2_weights` is its bias.
    """
    member_count, hidden1_size, hidden2_size = (
        hidden2_weights.shape[0],
        hidden2_weights.shape[1] - 1,
        hidden2_weights.shape[2],
    )
    workspace = np.empty(len(bias) + member_count * hidden2_size, np.float32)
    hidden1, hidden2, scores = (
        workspace[: len(bias)],
        workspace[len(bias) :],
        np.empty(len(fixed_scores), np.float64),
    )
    for j in range(len(bias)):
        hidden1[j] = bias[j]
    add_weighted_rows(hidden1, hidden1_weights, features, False)
    for m in range(member_count):
        member_hidden2 = hidden2[m * hidden2_size : (m + 1) * hidden2_size]
        for j in range(hidden2_size):
            member_hidden2[j] = hidden2_weights[m, hidden1_size, j]
        add_weighted_rows(
            member_hidden2,
            hidden2_weights[m],
            hidden1[m * hidden1_size : (m + 1) * hidden1_size],
            True,
        )
    out = hidden1[member_count * hidden1_size :]
    add_weighted_rows(out, output_weights, hidden2, True)
    for k in range(len(fixed_scores)):
        scores[k] = fixed_scores[k]
    for k in range(len(output_indices)):
        exponential = np.exp(np.float64(out[k]))
        scores[output_indices[k]] = return_scale * (exponential - 1 / exponential) / 2
    score_by_cost_model(scores, output_indices, cost_indices, features)
    return scores
