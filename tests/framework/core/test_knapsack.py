import itertools

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from sparsa import share


def sum_values(values, amounts):
    return sum(row[n] for row, n in zip(values, amounts, strict=True))


@pytest.mark.parametrize("kind", ["random", "increasing", "tied"])
def test_share_matches_brute_force(kind):
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = [rng.normal(size=rng.integers(2, 7)) for _ in range(rng.integers(1, 5))]
        if kind != "random":
            values = [np.abs(row).cumsum() for row in values]
        if kind == "tied":
            values = [row.round() for row in values]
        for row in values:
            row[0] = -np.inf if rng.random() < 0.4 else row[0]
        limit = int(rng.integers(len(values), 12))
        combinations = itertools.product(*(range(len(row)) for row in values))
        expected = max(
            sum_values(values, amounts) for amounts in combinations if sum(amounts) <= limit
        )
        chosen = share(values, limit)
        assert sum(chosen) <= limit
        assert sum_values(values, chosen) == pytest.approx(expected)


def test_share_matches_integer_program_on_sigmoid_values():
    rng, counts, consumer_count = np.random.default_rng(1), np.arange(90), 12
    values = [
        rng.uniform(50, 200) / (1 + np.exp((rng.uniform(10, 70) - counts) / 4)) - 0.3 * counts
        for _ in range(consumer_count)
    ]
    one_amount_each = LinearConstraint(np.kron(np.eye(consumer_count), np.ones(len(counts))), 1, 1)
    within_limit = LinearConstraint(np.tile(counts, consumer_count), 0, 300)
    exact = milp(
        -np.concatenate(values),
        constraints=[one_amount_each, within_limit],
        integrality=1,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    chosen = share(values, 300)
    assert sum(chosen) <= 300
    assert sum_values(values, chosen) == pytest.approx(-exact.fun)


def test_share_rejects_infeasible_minima():
    with pytest.raises(ValueError, match="cannot all be met"):
        share([np.array([-np.inf, 1.0])] * 3, 2)
