"""A cost model as the prior of a Q function.

A feature column named `cost:NAME` predicts the cost of selecting the action NAME and then finishing
the instance. It is the base-10 logarithm of seconds divided by the instance's size. The network
learns only the residual of that prediction, which therefore extrapolates as the model does.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsa.learning.network import Float32Array

COST_PREFIX = "cost:"
PRIOR_REWARD = "time"
"""The reward that cost columns predict. A policy for any other reward has no prior."""


def find_cost_columns(option_keys: Sequence[str], columns: Sequence[str]) -> NDArray[np.int64]:
    """Return the index in `columns` of each option's cost, or −1 if it has none."""
    indices = {column.partition("@")[0]: index for index, column in enumerate(columns)}
    names = (COST_PREFIX + re.split("[(@]", key)[0] for key in option_keys)
    return np.array([indices.get(name, -1) for name in names], np.int64)


def build_prior_layer(
    option_keys: Sequence[str],
    input_names: Sequence[str],
    input_mean: Float32Array,
    input_std: Float32Array,
    return_scale: float,
) -> tuple[Float32Array, Float32Array]:
    """Return the weights and the bias that map standardised inputs to the predicted targets.

    The target of a cost c is asinh(−c / `return_scale`), which is about −ln(2c / `return_scale`).
    """
    weights = np.zeros((len(input_names), len(option_keys)), np.float32)
    bias = np.zeros(len(option_keys), np.float32)
    for output, index in enumerate(find_cost_columns(option_keys, input_names)):
        if index >= 0 and np.isfinite(input_std[index]):
            weights[index, output] = -math.log(10) * input_std[index]
            bias[output] = -math.log(10) * input_mean[index] - math.log(2 / return_scale)
    return weights, bias
