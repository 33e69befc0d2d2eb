import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparsa_allocation.models.forecast import QUANTILE_LEVELS, fit_forecast


def test_fit_forecast_recovers_autoregression_and_quantiles():
    rng, rates = np.random.default_rng(0), [10.0]
    for _ in range(8000):
        rates.append(10 + 0.6 * (rates[-1] - 10) + rng.normal(0, 0.5))
    windows = sliding_window_view(np.log(rates), 121)
    levels, future, times = windows[:, 119::-1], windows[:, 120:], 60.0 * np.arange(len(windows))
    forecast = fit_forecast(levels[:5000], times[:5000], future[:5000])
    centres, spreads = forecast.predict(levels[5000:], times[5000:])
    expected_rates = 10 + 0.6 * (np.exp(levels[5000:, :1]) - 10)
    assert np.std(np.exp(centres) - expected_rates) < 0.12
    coverage = (future[5000:] <= centres + spreads * forecast.error_quantiles).mean(axis=0)
    np.testing.assert_allclose(coverage, QUANTILE_LEVELS, atol=0.04)
