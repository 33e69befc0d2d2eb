"""A probabilistic forecast of demand several intervals ahead.

The model is log rate = centre + spread × error. The centre comes from a ridge autoregression on the
rates themselves, because monitoring averages them linearly. The logarithm of the spread is linear
in the level and the recent volatility. The errors follow their empirical distribution.

A level is the logarithm of a rate. Each row of a `levels` array holds recent levels, newest first,
with NaN where they are unknown.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.inputs.columns import RATE_HISTORY_LENGTH
from sparsa_allocation.models.errors import InsufficientDataError

LAG_COUNT = 64
AVERAGED_LAG_RANGES = ((LAG_COUNT, 90), (90, RATE_HISTORY_LENGTH))
TREND_SPANS = np.array([1, 3, 8, 20, 60])
VOLATILITY_SPANS = np.array([2, 6, 20, 60, RATE_HISTORY_LENGTH - 1])
REFERENCE_SPAN = 20
SECONDS_PER_DAY = 86400
DAILY_FREQUENCIES = 2 * np.pi * np.arange(1, 5) / SECONDS_PER_DAY
MIN_DAYS_FOR_SEASONALITY = 3
"""A shorter log cannot distinguish a daily pattern from noise."""
RIDGE_STRENGTH = 5.0
MIN_SPREAD = 0.005
MIN_FORECAST_ROWS = 300
"""With fewer rows, the forecast is the current level with the logged changes as its errors."""
RATE_RATIO_BOUNDS = (0.5, 8)
"""The bounds on the ratio of the predicted rate to the latest rate.

They keep the regression from predicting that a jump is fully reversed.
"""

# The upper tail determines the server count, so it has the most quantiles.
NORMAL_SCORES = np.linspace(-2.5, 3.9, 49)
QUANTILE_LEVELS = np.array([NormalDist().cdf(score) for score in NORMAL_SCORES])
QUANTILE_PROBABILITIES = np.diff([0, *(QUANTILE_LEVELS[1:] + QUANTILE_LEVELS[:-1]) / 2, 1])


class DemandForecast(NamedTuple):
    """The fitted forecast.

    The horizon indexes the last axis of the weights and the first axis of `error_quantiles`.
    """

    centre_weights: FloatArray
    spread_weights: FloatArray
    error_quantiles: FloatArray
    """Quantiles of the standardised errors, with the weights `QUANTILE_PROBABILITIES`."""
    daily_coefficients: FloatArray
    """The Fourier coefficients of the mean daily profile of the level."""
    level_statistics: FloatArray
    """The mean level, and its mean absolute change in one interval."""
    spread_input_bounds: FloatArray
    """The lower and upper bound of each input of the spread in the training log."""

    def to_dict(self) -> dict[str, FloatArray]:
        """Return the fields under the keys that policy files use. The keys must not change."""
        return {
            "centre_weights": self.centre_weights,
            "spread_weights": self.spread_weights,
            "errors": self.error_quantiles,
            "daily": self.daily_coefficients,
            "usual": self.level_statistics,
            "bounds": self.spread_input_bounds,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, FloatArray]) -> "DemandForecast":
        """Build an instance from the output of `to_dict`."""
        return cls(
            centre_weights=stored["centre_weights"],
            spread_weights=stored["spread_weights"],
            error_quantiles=stored["errors"],
            daily_coefficients=stored["daily"],
            level_statistics=stored["usual"],
            spread_input_bounds=stored["bounds"],
        )

    def predict(self, levels: FloatArray, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the centre and the spread for each row of `levels` and each horizon."""
        x, reference = compute_centre_inputs(
            levels, times, self.daily_coefficients, self.level_statistics
        )
        z = np.clip(compute_spread_inputs(levels, self.level_statistics), *self.spread_input_bounds)
        centres = apply_rate_change(levels[:, :1], reference[:, None] * (x @ self.centre_weights))
        return centres, np.maximum(np.exp(z @ self.spread_weights), MIN_SPREAD)


def apply_rate_change(level: FloatArray, change: FloatArray) -> FloatArray:
    """Return `level` after `change` is added to its rate, within `RATE_RATIO_BOUNDS`."""
    return level + np.log(np.clip(1 + change / np.exp(level), *RATE_RATIO_BOUNDS))


def compute_fourier_features(times: FloatArray) -> FloatArray:
    """Return the sines and cosines of the time of day, or zeros where `times` is NaN."""
    angles = times[..., None] * DAILY_FREQUENCIES
    return np.nan_to_num(np.concatenate([np.sin(angles), np.cos(angles)], axis=-1))


def compute_centre_inputs(
    levels: FloatArray,
    times: FloatArray,
    daily_coefficients: FloatArray,
    level_statistics: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the regression inputs of the centre, and the recent mean rate that scales them."""
    is_known = ~np.isnan(levels)
    oldest_levels = levels[np.arange(len(levels)), is_known.sum(axis=1) - 1]
    rates = np.exp(np.where(is_known, levels, oldest_levels[:, None]))
    reference = rates[:, :REFERENCE_SPAN].mean(axis=1)
    relative_rates = np.minimum((rates - rates[:, :1]) / reference[:, None], 4)
    means = [relative_rates[:, start:stop].mean(axis=1) for start, stop in AVERAGED_LAG_RANGES]
    # Separate inputs let rises differ from falls, and trends at high levels from those at low.
    trends = relative_rates.cumsum(axis=1)[:, TREND_SPANS] / TREND_SPANS
    relative_level = np.clip(np.log(reference) - level_statistics[0], -1, 1)[:, None]
    # Use only the slopes of the daily profile, because traffic growth invalidates its level.
    daily_profile = compute_fourier_features(times[:, None] + [-7200, 0, 3600]) @ daily_coefficients
    slopes = np.diff(daily_profile, axis=1)
    return np.column_stack(
        [relative_rates[:, 1:LAG_COUNT], *means, abs(trends), trends * relative_level / 2, slopes]
    ), reference


def compute_spread_inputs(levels: FloatArray, level_statistics: FloatArray) -> FloatArray:
    """Return the regression inputs of the log spread: intercept, level, volatility and trends."""
    changes = levels[:, :-1] - levels[:, 1:]
    change_magnitudes = np.where(np.isnan(changes), level_statistics[1], np.abs(changes))
    volatility = change_magnitudes.cumsum(axis=1)[:, VOLATILITY_SPANS - 1] / VOLATILITY_SPANS
    net_changes = [np.nansum(changes[:, :span], axis=1) for span in (3, 30)]
    return np.column_stack(
        [
            np.ones(len(levels)),
            levels[:, 0],
            np.log(volatility / level_statistics[1] + 0.3),
            *net_changes,
        ]
    )


def solve_ridge(
    x: FloatArray, y: FloatArray, weights: FloatArray, strength: FloatArray | float
) -> FloatArray:
    """Return the coefficients of the weighted ridge regression of `y` on `x`."""
    weighted = x.T * weights
    return np.linalg.solve(weighted @ x + strength * np.eye(x.shape[1]), weighted @ y).astype(float)


def fit_forecast(
    levels: FloatArray, times: FloatArray, future_levels: FloatArray
) -> DemandForecast:
    """Fit a forecast. `future_levels` has the observed level, or NaN, for each horizon."""
    if np.isnan(future_levels).all(axis=0).any():
        raise InsufficientDataError("no contiguous part of the log spans several start-up times")
    current = levels[:, 0]
    level_statistics = np.array(
        [current.mean(), max(np.nanmean(np.abs(current - levels[:, 1])), MIN_SPREAD)]
    )
    daily_coefficients = solve_ridge(
        compute_fourier_features(times), current - level_statistics[0], np.ones(len(current)), 10.0
    )
    if not np.ptp(times) >= MIN_DAYS_FOR_SEASONALITY * SECONDS_PER_DAY:
        daily_coefficients[:] = 0
    (x, reference), z = (
        compute_centre_inputs(levels, times, daily_coefficients, level_statistics),
        compute_spread_inputs(levels, level_statistics),
    )
    spread_input_bounds = np.quantile(z, [0.001, 0.999], axis=0)
    x, z = x * reference[:, None], np.clip(z, *spread_input_bounds)
    fits = [
        fit_horizon(x[is_known], z[is_known], current[is_known], future[is_known])
        for future, is_known in zip(future_levels.T, ~np.isnan(future_levels.T), strict=True)
    ]
    centre, spread, error_quantiles = (np.array(values) for values in zip(*fits, strict=True))
    return DemandForecast(
        centre.T,
        spread.T,
        error_quantiles,
        daily_coefficients,
        level_statistics,
        spread_input_bounds,
    )


def fit_horizon(
    x: FloatArray, z: FloatArray, current: FloatArray, future: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the centre weights, spread weights and error quantiles of one horizon.

    The centre, with inputs `x`, and the spread, with inputs `z`, are fitted alternately by
    iteratively reweighted least squares, which gives outliers less weight.
    """
    centre_weights, spread_weights = np.zeros(x.shape[1]), np.zeros(z.shape[1])
    centre, spread = (
        current,
        np.full(len(current), max(np.abs(future - current).mean(), MIN_SPREAD)),
    )
    spread_weights[0] = np.log(spread[0])
    shrinkage = np.r_[1e-6, np.full(z.shape[1] - 1, 5.0)]
    change = np.exp(future) - np.exp(current)
    iteration_count = 7 if len(current) >= MIN_FORECAST_ROWS else 0
    for _ in range(iteration_count):
        scale = spread * np.exp(centre)
        weights = 1 / (scale**2 * np.maximum(np.abs(change - x @ centre_weights) / scale / 2, 1))
        # Fewer rows give stronger shrinkage towards a constant rate.
        strength = (
            RIDGE_STRENGTH * (1 + 20_000 / len(current)) * np.mean(weights * x[:, 0] ** 2) + 1
        )
        centre_weights = solve_ridge(x, change, weights, strength)
        centre = apply_rate_change(current, x @ centre_weights)
        # One scoring step of a gamma regression on the absolute errors.
        error_magnitudes = np.minimum(np.abs(future - centre) / spread, 8)
        spread_weights = solve_ridge(
            z, np.log(spread) + error_magnitudes - 1, np.ones(len(z)), shrinkage
        )
        spread = np.maximum(np.exp(z @ spread_weights), MIN_SPREAD)
    # Keep an upper tail even if the logged errors have none.
    min_quantiles = np.where(NORMAL_SCORES > 1, 0.8 * NORMAL_SCORES, -np.inf)
    error_quantiles = np.maximum(
        np.quantile((future - centre) / spread, QUANTILE_LEVELS), min_quantiles
    )
    return centre_weights, spread_weights, error_quantiles
