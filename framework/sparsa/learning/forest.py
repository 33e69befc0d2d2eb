"""A learner that values an option by the best complete route through it on similar instances.

Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) split the instances so that those in a
leaf favour the same routes. A training instance is weighted by the leaves that it shares with the
current one. A route's value is its weighted mean, so a route that is fast on some neighbours and
fails on others loses to one that succeeds on all. The learner needs most routes measured on most
instances, as exhaustive runs provide.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsa.core.action_space import Menu
from sparsa.core.policies import FloatArray
from sparsa.experience.records import OptionPath, Trace
from sparsa.jit.decorators import kernel
from sparsa.learning.trajectory_tree import (
    RewardFunction,
    TrajectoryTree,
    build_trajectory_trees,
    compute_typical_return,
)
from sparsa_registry import Flowchart
from sparsa_registry.policy_file import PolicyFile

TREE_COUNT = 40
SPLIT_CANDIDATE_COUNT = 12
MIN_LEAF_SIZE = 4
COMPONENT_COUNT = 12
"""The split criterion uses this many principal components of the routes' losses."""
MAX_LOSS = 2.0
FAILURE_LOSS, REPEATED_FAILURE_LOSS = 2.5, 12.0
"""Logarithms of cost over best cost. Few restarts are allowed, so they must be reliable."""
UNMEASURED_VALUE = -60.0
"""The value of an option that is on no measured route. It is far below any measured value."""
UNIFORM_WEIGHT_FRACTION = 0.1
"""The fraction of the weight that is distributed evenly over all instances."""


Array = NDArray[Any]


def fit(
    traces: Sequence[Trace], flowchart: Flowchart, reward: RewardFunction
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the model and the arrays of one forest for each route prefix with a decision."""
    trees = build_trajectory_trees(traces, flowchart, reward)
    return_scale = compute_typical_return(trees) / 100
    monitoring_stages = {stage.name for stage in flowchart.stages if stage.give_up}
    values_by_tree = [compute_route_values(tree, monitoring_stages, return_scale) for tree in trees]
    routes = sorted({route for values in values_by_tree for route in values})
    values = np.array(
        [[tree_values.get(route, -np.inf) for route in routes] for tree_values in values_by_tree]
    )
    best_values = values.max(axis=1)
    losses = best_values[:, None] - values
    capped = np.minimum(losses, MAX_LOSS + 1)
    left_vectors, singular_values, _ = np.linalg.svd(
        capped - capped.mean(axis=0), full_matrices=False
    )
    loss_components = (left_vectors * singular_values)[:, :COMPONENT_COUNT]

    forest, rng, starts = Forest(), np.random.default_rng(0), []
    for start in sorted({route[:k] for route in routes for k in range(len(route))}):
        samples = {k: t.states[start].sample for k, t in enumerate(trees) if start in t.states}
        if all(len(sample.offered) == 1 for sample in samples.values()):
            continue
        columns = next(iter(samples.values())).columns
        members = np.array([k for k, sample in samples.items() if sample.columns == columns])
        if len(members) >= 2 * min(MIN_LEAF_SIZE, len(trees) // 10 + 1) and columns:
            x = np.zeros((len(trees), len(columns)))
            x[members] = [samples[k].features for k in members]
            roots = [forest.grow_tree(x, loss_components, members, rng) for _ in range(TREE_COUNT)]
            input_mean = x[members].mean(axis=0).tolist()
            starts.append({"path": start, "columns": columns, "centre": input_mean, "roots": roots})
    model = {"unit": return_scale, "routes": routes, "starts": starts}
    model["options"] = sorted({key for route in routes for key in route})
    arrays = {"bests": best_values, "losses": losses.astype(np.float16)}
    return model, arrays | forest.to_arrays()


def compute_route_values(
    tree: TrajectoryTree, monitoring_stages: set[str], return_scale: float
) -> dict[OptionPath, float]:
    """Return the value of each successful route, keyed without its `monitoring_stages`."""
    values: dict[OptionPath, float] = {}
    for total, path in reversed(tree.successes):
        stages = (tree.states[path[:k]].sample.stage for k in range(len(path)))
        route = tuple(
            key for key, stage in zip(path, stages, strict=True) if stage not in monitoring_stages
        )
        values[route] = float(np.arcsinh(total / tree.size / return_scale))
    return values


class Forest:
    """Decision trees in flat arrays.

    An inner node is (feature, left child, right child). A leaf is (−1, start, end), a range of
    `members`.
    """

    def __init__(self) -> None:
        self.nodes: list[tuple[int, int, int]] = []
        self.thresholds: list[float] = []
        self.members: list[int] = []

    def grow_tree(
        self, x: Array, loss_components: Array, members: Array, rng: np.random.Generator
    ) -> int:
        """Add a tree over the instances `members`, and return the index of its root."""
        features = rng.integers(x.shape[1], size=SPLIT_CANDIDATE_COUNT)
        thresholds = x[rng.choice(members, (2, SPLIT_CANDIDATE_COUNT)), features].mean(axis=0)
        below = thresholds[:, None] >= x[members][:, features].T
        counts, sums = below.sum(axis=1), below @ loss_components[members]
        above_counts, above_sums = (
            len(members) - counts,
            loss_components[members].sum(axis=0) - sums,
        )
        allowed = np.minimum(counts, above_counts) >= min(MIN_LEAF_SIZE, len(x) // 10 + 1)
        if allowed.any():
            with np.errstate(all="ignore"):
                gains = (sums**2).sum(axis=1) / counts + (above_sums**2).sum(axis=1) / above_counts
            k = np.where(allowed, gains, -1).argmax()
            low, high = (
                self.grow_tree(x, loss_components, members[side], rng)
                for side in (below[k], ~below[k])
            )
            node, threshold = (features[k], low, high), thresholds[k]
        else:
            node, threshold = (-1, len(self.members), len(self.members) + len(members)), 0
            self.members += members.tolist()
        self.nodes.append(node)
        self.thresholds.append(threshold)
        return len(self.nodes) - 1

    def to_arrays(self) -> dict[str, Array]:
        return {
            "nodes": np.array(self.nodes, np.int32).reshape(-1, 3),
            "thresholds": np.array(self.thresholds, np.float32),
            "members": np.array(self.members, np.int32),
        }


class ForestPolicy:
    """A policy that scores expected return over size. A missing feature takes its mean."""

    def __init__(self, file: PolicyFile) -> None:
        self.file, self.flowchart = file, file.flowchart
        self.starts = {tuple(start["path"]): start for start in file.model["starts"]}
        self.routes_by_prefix: dict[OptionPath, list[int]] = defaultdict(list)
        for route_index, route in enumerate(file.model["routes"]):
            for k in range(len(route)):
                self.routes_by_prefix[tuple(route[: k + 1])].append(route_index)

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        model, arrays = self.file.model, self.file.arrays
        path = tuple(option.key for option in menu.taken)
        groups = [
            [
                k
                for k in self.routes_by_prefix[*path, o.key]
                if menu.masked_actions.isdisjoint(model["routes"][k])
            ]
            for o in menu.options
        ]
        losses = arrays["losses"][:, [k for group in groups for k in group]].astype(np.float32)
        failure_loss = REPEATED_FAILURE_LOSS if menu.masked_actions else FAILURE_LOSS
        losses = np.where(np.isfinite(losses), np.minimum(losses, MAX_LOSS), failure_loss)
        values = np.ascontiguousarray(arrays["bests"][:, None] - losses, np.float32)
        start = self.starts.get(path, {"columns": [], "centre": [], "roots": []})
        feature_indices = [
            menu.columns.index(c) if c in menu.columns else -1 for c in start["columns"]
        ]
        feature_layout = np.array(feature_indices, np.int64), np.array(start["centre"], float)
        forest = np.array(start["roots"], np.int64), arrays["nodes"], arrays["thresholds"]
        table = arrays["members"], values, values.mean(axis=0), np.cumsum([0, *map(len, groups)])
        return partial(compute_scores, *feature_layout, *forest, *table, model["unit"])


@kernel
def compute_scores(
    feature_indices: Array,
    input_mean: FloatArray,
    roots: Array,
    nodes: Array,
    thresholds: Array,
    members: Array,
    values: Array,
    mean_values: Array,
    bounds: Array,
    return_scale: float,
    features: FloatArray,
) -> FloatArray:
    """Score each option k by its best route: the columns bounds[k]:bounds[k + 1] of `values`."""
    weights, totals = np.zeros(len(values), np.float32), np.empty(len(mean_values), np.float32)
    for node in roots:
        while nodes[node, 0] >= 0:
            feature_index = feature_indices[nodes[node, 0]]
            feature_value = (
                features[feature_index] if feature_index >= 0 else input_mean[nodes[node, 0]]
            )
            node = np.int64(nodes[node, 1 if feature_value <= thresholds[node] else 2])
        for q in range(nodes[node, 1], nodes[node, 2]):
            weights[members[q]] += (
                (1 - UNIFORM_WEIGHT_FRACTION) / len(roots) / (nodes[node, 2] - nodes[node, 1])
            )
    for j in range(len(totals)):
        totals[j] = mean_values[j] * (UNIFORM_WEIGHT_FRACTION if len(roots) else 1)
    for i in range(len(weights)):
        weight = weights[i]
        if weight != 0:
            for j in range(len(totals)):
                totals[j] += weight * values[i, j]
    scores = np.empty(len(bounds) - 1, np.float64)
    for k in range(len(scores)):
        best = UNMEASURED_VALUE
        for j in range(bounds[k], bounds[k + 1]):
            best = totals[j] if totals[j] > best else best
        scores[k] = return_scale * np.sinh(best)
    return scores
