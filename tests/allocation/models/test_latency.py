import numpy as np
import pytest

from sparsa_allocation.models.latency import fit_latency_model


@pytest.mark.parametrize(("base", "queueing", "capacity"), [(0, 1, 20), (0.2, 12, 500)])
def test_fit_latency_model_recovers_parameters_despite_outliers(base, queueing, capacity):
    rng = np.random.default_rng(0)
    load = capacity * rng.uniform(0.2, 0.9, 2000)
    expected = base + queueing / (capacity - load)
    latency = expected * rng.lognormal(0, 0.05, 2000) * np.where(rng.random(2000) < 0.03, 10, 1)
    latency_model = fit_latency_model(load, latency, 0 * load, latency_target=0.5)
    assert latency_model.capacity == pytest.approx(capacity, rel=0.03)
    np.testing.assert_allclose(latency_model.predict_latency(load), expected, rtol=0.05)


def test_fit_latency_model_bounds_capacity_when_latency_is_flat():
    load = np.random.default_rng(0).uniform(50, 100, 500)
    assert (
        100
        < fit_latency_model(load, np.full(500, 0.1), 0 * load, latency_target=0.5).capacity
        <= 201
    )
