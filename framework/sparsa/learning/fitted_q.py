"""Fitted Q iteration, with one network for the whole flowchart and one output for each option.

`q_inputs` builds the rows. `q_targets`, `q_prior` and `q_loss` define the targets, their prior and
the loss.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from sparsa.core.resolution import get_reward_label
from sparsa.experience.records import Trace
from sparsa.learning.network import Network, train_adamw
from sparsa.learning.pruning import find_pruned_actions
from sparsa.learning.q_inputs import (
    build_input_table,
    compute_row_weights,
    compute_standardisation,
    get_measured_options,
    is_flag,
    list_input_names,
    list_rows,
    sample_views,
)
from sparsa.learning.q_loss import make_loss_gradient
from sparsa.learning.q_prior import PRIOR_REWARD, build_prior_layer
from sparsa.learning.q_targets import compute_targets, measure_selection_bias
from sparsa.learning.trajectory_tree import (
    RewardFunction,
    build_trajectory_trees,
    compute_typical_return,
)
from sparsa.learning.warm_start import (
    MAX_REPLAY_STATES,
    DistillationSet,
    ReplayStates,
    TeacherPolicy,
)
from sparsa_registry import Flowchart
from sparsa_registry.policy_file import PolicyFile

SWEEP_COUNT = 2
MAX_GRADIENT_STEPS = 5000
HIDDEN_SIZES = (64, 32)
ENSEMBLE_SIZE = 4
WEIGHT_DECAY = 0.18
INPUT_NOISE_STD = 0.15


# The matrix products are small, so BLAS threads gain little and contend on a busy machine.
@threadpool_limits.wrap(1, user_api="blas")
def fit(
    traces: Sequence[Trace],
    flowchart: Flowchart,
    reward: RewardFunction,
    start: PolicyFile | None = None,
    seed: int = 0,
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Fit an ensemble of Q networks to measured traces.

    Parameters
    ----------
    traces : Sequence[Trace]
        The experience.
    flowchart : Flowchart
        The flowchart of the traces. Its `backup` must be "max".
    reward : RewardFunction
        A function that maps the measures of one step to its reward.
    start : PolicyFile | None
        A policy to warm-start from. Its scores are preserved away from the new instances.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    tuple[dict[str, Any], dict[str, NDArray[Any]]]
        The `model` and the `arrays` of a `PolicyFile`.
    """
    if flowchart.backup != "max":
        raise ValueError(
            f"fitted-q needs backup='max', but {flowchart.name} has backup={flowchart.backup!r}."
        )
    rng = np.random.default_rng(seed)
    trees = build_trajectory_trees(traces, flowchart, reward)
    # An option that `start` scores is never pruned, whatever its results on the new instances.
    pruned_keys = [
        key for key in find_pruned_actions(trees) if not (start and key in start.model["options"])
    ]
    for tree in trees:
        tree.prune(frozenset(pruned_keys))
    trees = [tree for tree in trees if tree.successes]
    views, return_scale = sample_views(trees, rng), compute_typical_return(trees) / 100
    rows = list_rows(views)
    if not rows:
        raise ValueError("No menu offered a choice, so there is nothing to learn.")
    options = sorted(set().union(*map(get_measured_options, trees)))
    input_names = list_input_names(rows)
    if teacher := start and TeacherPolicy(start):
        options = [*dict.fromkeys(teacher.options + options)]
        input_names = [*dict.fromkeys(teacher.inputs + input_names)]
        if teacher.file.provenance.get("reward") == get_reward_label(flowchart):
            return_scale = teacher.file.model["unit"]
    x = build_input_table(rows, input_names)
    old_input_count = len(teacher.inputs) if teacher else 0
    input_mean, input_std = compute_standardisation(
        input_names[old_input_count:], x[:, old_input_count:]
    )
    if teacher:
        input_mean = np.append(teacher.input_mean, input_mean)
        input_std = np.append(teacher.input_std, input_std)
    x = np.nan_to_num((x - input_mean) / input_std, copy=False)
    noise_std = np.array(
        [0 if is_flag(name) else INPUT_NOISE_STD for name in input_names], np.float32
    )
    weights = compute_row_weights(rows)
    offered_sets = {row.state.sample.offered for row in rows}
    option_masks = {offered: np.isin(options, offered) for offered in offered_sets}
    offered = np.array([option_masks[row.state.sample.offered] for row in rows])
    best_targets = np.arcsinh(
        [[tree.successes[0][0] / tree.size / return_scale] for (tree, _), _ in rows]
    )

    replay_states = ReplayStates(x, offered).sample(MAX_REPLAY_STATES, rng, weights)
    step_count, scores = min(MAX_GRADIENT_STEPS, 200 + 8 * len(trees)), None
    if teacher:
        network = teacher.extend_network(len(input_names), len(options))
        distillation_set = DistillationSet(teacher, replay_states, noise_std, rng)
        replay_states = distillation_set.merge_replay_states(replay_states)
    else:
        network = Network.create_random(
            rng, len(input_names), len(options), HIDDEN_SIZES, ENSEMBLE_SIZE
        )
    prior_weights, prior_bias = build_prior_layer(
        options, input_names, input_mean, input_std, return_scale
    )
    # A teacher's weights already include its prior.
    if teacher or get_reward_label(flowchart) != PRIOR_REWARD:
        prior_weights[:], prior_bias[:] = 0, 0
    priors = x @ prior_weights + prior_bias
    for _ in range(SWEEP_COUNT):
        targets, is_censored = compute_targets(views, rows, options, return_scale, scores)
        is_measured = ~np.isnan(targets)
        if scores is None and not teacher:
            network.output_bias[:] = np.nansum(targets - priors, axis=0) / np.maximum(
                is_measured.sum(axis=0), 1
            )
        probabilities = weights * is_measured.any(axis=1)
        indices = rng.choice(
            len(rows), min(4 * len(rows), 200_000), p=probabilities / probabilities.sum()
        )
        loss_gradient = make_loss_gradient(
            targets[indices],
            is_censored[indices],
            offered[indices],
            best_targets[indices],
            priors[indices],
        )
        if teacher:
            # Weight decay would erase the behaviour that the new instances do not exercise.
            train_adamw(
                network,
                *distillation_set.mix_with(x[indices], loss_gradient),
                rng,
                step_count=step_count,
                noise_std=noise_std,
            )
        else:
            train_adamw(
                network,
                x[indices],
                loss_gradient,
                rng,
                step_count=step_count,
                weight_decay=WEIGHT_DECAY,
                noise_std=noise_std,
            )
        chunks = np.array_split(x, len(x) // 4096 + 1)
        scores = priors + np.vstack([network.predict(chunk) for chunk in chunks])
    if scores is not None and not teacher:
        network.output_bias[:] += measure_selection_bias(scores, targets, offered, rows)
    network.skip_weights[:] += prior_weights
    network.output_bias[:] += prior_bias
    inherited_keys = start.model.get("also_rans", []) if start else []
    pruned_keys = [key for key in dict.fromkeys(inherited_keys + pruned_keys) if key not in options]
    model = {
        "unit": return_scale,
        "inputs": input_names,
        "options": options,
        "also_rans": pruned_keys,
    }
    arrays = network.to_arrays("q") | replay_states.to_arrays()
    return model, arrays | {"centre": input_mean, "spread": input_std}
