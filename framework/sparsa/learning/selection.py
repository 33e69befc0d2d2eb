"""Fitted Q iteration on the most important features.

A feature's importance is the increase in the prediction error on held-out instances when its values
are shuffled among their states (permutation importance).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsa.experience.records import Step, Trace
from sparsa.learning import fitted_q
from sparsa.learning.network import Network
from sparsa.learning.q_inputs import View, build_input_table, is_flag, list_rows
from sparsa.learning.q_targets import compute_targets
from sparsa.learning.trajectory_tree import RewardFunction, build_trajectory_trees
from sparsa_registry import Flowchart

HOLD_OUT_STRIDE = 4
"""One instance in this many is held out."""
RETAINED_IMPORTANCE = 0.9
SHUFFLE_COUNT = 4


def fit(
    traces: Sequence[Trace], flowchart: Flowchart, reward: RewardFunction
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return a `fitted-q` model and arrays, with each feature's importance added to the model."""
    importances = compute_importance(traces, flowchart, reward)
    count = np.searchsorted(np.cumsum(list(importances.values())), RETAINED_IMPORTANCE) + 1
    selected_names = list(importances)[:count]
    cache: dict[int, tuple[tuple[str, ...], list[float]]] = {}

    def select_features(step: Step) -> Step:
        if id(step.features) not in cache:
            pairs = {
                n: v
                for n, v in zip(step.columns, step.features, strict=True)
                if n in selected_names
            }
            cache[id(step.features)] = tuple(pairs), list(pairs.values())
        columns, features = cache[id(step.features)]
        return replace(step, columns=columns, features=features)

    traces = [replace(trace, steps=tuple(map(select_features, trace.steps))) for trace in traces]
    model, arrays = fitted_q.fit(traces, flowchart, reward)
    return model | {"importance": importances, "kept": selected_names}, arrays


def compute_importance(
    traces: Sequence[Trace], flowchart: Flowchart, reward: RewardFunction
) -> dict[str, float]:
    """Return each feature's fraction of the total importance, in descending order."""
    rng = np.random.default_rng(0)
    solved = sorted({trace.instance for trace in traces if not trace.failure})
    if len(solved) < HOLD_OUT_STRIDE:
        raise ValueError(f"Selecting features needs at least {HOLD_OUT_STRIDE} solved instances.")
    held_out = set(rng.permutation(solved)[::HOLD_OUT_STRIDE].tolist())
    model, arrays = fitted_q.fit(
        [t for t in traces if t.instance not in held_out], flowchart, reward
    )
    trees = build_trajectory_trees([t for t in traces if t.instance in held_out], flowchart, reward)
    views = [View(tree, frozenset()) for tree in trees]
    rows = list_rows(views)
    targets = compute_targets(views, rows, model["options"], model["unit"], None)[0]
    x = build_input_table(rows, model["inputs"])
    x = np.nan_to_num((x - arrays["centre"]) / arrays["spread"])
    network = Network.from_arrays(arrays, "q")

    def compute_error(inputs: NDArray[Any]) -> float:
        return float(np.nanmean(np.abs(network.predict(inputs) - targets)))

    error_increases, base_error = {}, compute_error(x)
    for k, name in enumerate(model["inputs"]):
        if not is_flag(name):
            shuffled, errors = x.copy(), []
            for _ in range(SHUFFLE_COUNT):
                rng.shuffle(shuffled[:, k])
                errors.append(compute_error(shuffled))
            error_increases[name] = max(float(np.mean(errors)) - base_error, 0.0)
    total = sum(error_increases.values()) or 1.0
    return {
        name: error_increases[name] / total
        for name in sorted(error_increases, key=lambda name: -error_increases[name])
    }
