"""The features that a policy observes. `core.feature_names` names them."""

import math
from functools import lru_cache

import numpy as np

from sparsa_linear.analysis.cost_model import build_observation
from sparsa_linear.core.feature_names import OBSERVATION_COLUMNS
from sparsa_linear.environment.linear import LinearEnvironment
from sparsa_linear.kernels.csr import FloatArray

MAX_TRAINED_COLUMN_COUNT = 64
MAX_REMAINING_RATIO = 4
"""The predicted steps of an iteration are at most this multiple of those that it has taken.

The first steps are a poor guide to the rate. With this bound, the model alone abandons a hopeless
iteration after a quarter of the time of a factorisation.
"""


def compute_matrix_features(environment: LinearEnvironment) -> FloatArray:
    fill_observation(environment, observation := np.empty(len(OBSERVATION_COLUMNS)))
    return observation


def fill_observation(environment: LinearEnvironment, observation: FloatArray) -> float:
    """Fill `observation`, and return the logarithmic cost of one step of an iteration."""
    A, system, setup = environment.A, environment.system, environment.setup
    column_count = max(len(system.columns), environment.settings.planned_column_count)
    context = build_context_features(
        environment.fill, system.criterion.digits, column_count, environment.has_sparse_load
    )
    entry_count = float(setup.M.entries) if setup else 0.0
    is_partitioned = A.subdomain_bounds is not None
    return build_observation(
        A.features, context, A.pass_work, entry_count, is_partitioned, observation
    )


@lru_cache
def build_context_features(
    fill: tuple[float, ...], digits: float, column_count: int, has_sparse_load: bool
) -> FloatArray:
    """It is cached, since building an array takes longer than a small kernel."""
    columns = math.log10(min(column_count, MAX_TRAINED_COLUMN_COUNT))
    return np.array([*fill, digits, columns, has_sparse_load])


def compute_progress_features(environment: LinearEnvironment) -> list[float]:
    monitor = environment.monitor
    assert monitor is not None
    features, remaining_steps = monitor.compute_features()
    step_cost = fill_observation(environment, np.empty(len(OBSERVATION_COLUMNS)))
    digits = max(environment.system.criterion.digits, 1)
    max_steps = MAX_REMAINING_RATIO * monitor.steps * (1 + monitor.later_digits / digits)
    remaining_steps = min(remaining_steps, max_steps)
    return [*features, step_cost + math.log10(1 + remaining_steps)]
