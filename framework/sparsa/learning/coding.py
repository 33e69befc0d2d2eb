"""Sparse binary codes of a state, for linear value functions (Sutton and Barto, 1998)."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]

TILING_COUNT = 64
FEATURES_PER_TILING = 2
TILES_PER_AXIS = 4
"""The number of tiles across a feature's range in training."""
PROTOTYPE_COUNT = 512
ACTIVE_PROTOTYPE_COUNT = 16


class Coding(NamedTuple):
    """A sparse code of states whose features are scaled to the range from 0 to 1."""

    build: Callable[[NDArray[Any], np.random.Generator], tuple[Arrays, int]]
    """Returns the code's arrays and its cell count, given the training states."""
    get_active_cells: Callable[[Arrays, NDArray[Any]], NDArray[np.intp]]
    """Returns the indices of the cells that contain a state."""


def build_tilings(states: NDArray[Any], rng: np.random.Generator) -> tuple[Arrays, int]:
    """Create tilings over a few features each, since a full grid would have too many cells."""
    shape = TILING_COUNT, FEATURES_PER_TILING
    axes = rng.permuted(np.resize(np.arange(states.shape[1]), np.prod(shape))).reshape(shape)
    return {"axes": axes, "offsets": rng.random(shape)}, TILING_COUNT * (
        TILES_PER_AXIS + 1
    ) ** FEATURES_PER_TILING


def get_active_tiles(arrays: Arrays, state: NDArray[Any]) -> NDArray[np.intp]:
    coordinates = (
        np.clip(state, 0, 1)[arrays["axes"]] * TILES_PER_AXIS + arrays["offsets"]
    ).astype(np.intp)
    grid = len(coordinates), *[TILES_PER_AXIS + 1] * coordinates.shape[1]
    return np.ravel_multi_index((np.arange(len(coordinates)), *coordinates.T), grid)


def sample_prototypes(states: NDArray[Any], rng: np.random.Generator) -> tuple[Arrays, int]:
    """Create a Kanerva code, whose size does not depend on the number of features."""
    prototypes = rng.permutation(states)[:PROTOTYPE_COUNT].astype(np.float32)
    return {"prototypes": prototypes, "squares": (prototypes**2).sum(axis=1)}, len(prototypes)


def get_nearest_prototypes(arrays: Arrays, state: NDArray[Any]) -> NDArray[np.intp]:
    distances = arrays["squares"] - 2 * (arrays["prototypes"] @ state.astype(np.float32))
    count = max(min(ACTIVE_PROTOTYPE_COUNT, len(distances) // 4), 1)
    return distances.argpartition(count - 1)[:count]


CODINGS = {
    "tiles": Coding(build_tilings, get_active_tiles),
    "kanerva": Coding(sample_prototypes, get_nearest_prototypes),
}
