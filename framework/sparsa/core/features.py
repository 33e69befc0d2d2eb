"""Feature extraction, with protection against faulty third-party features."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sparsa.core.environment import Episode
from sparsa.core.policies import FloatArray
from sparsa_registry import Feature, resolve
from sparsa_registry.discovery import OWN_DISTRIBUTION


def make_feature_extractor(feature: Feature) -> Callable[[Episode], Any]:
    """Return the function that computes `feature` from an environment.

    Features are computed in every attempt, so a third-party feature is wrapped and cannot raise.
    """
    if feature.distribution == OWN_DISTRIBUTION:
        return resolve(feature.target)
    return partial(extract_feature_safely, feature)


def extract_feature_safely(feature: Feature, episode: Episode) -> FloatArray:
    """Compute `feature`, with zeros for non-finite values and after an exception."""
    try:
        values = np.array(resolve(feature.target)(episode), float).reshape(len(feature.columns))
    except Exception as error:
        message = f"The feature {feature.name} failed, and counts as zero: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return np.zeros(len(feature.columns))
    return np.where(np.isfinite(values), values, 0)
