"""The predictions of the cost model, and the reuse of work between attempts."""

import numpy as np
import pytest
import scipy.sparse as sp

from sparsa import Action, Catalogue, Failure, discover
from sparsa_linear import solve
from sparsa_linear.core.feature_names import OBSERVATION_COLUMNS
from sparsa_linear.core.flowcharts import LINEAR
from sparsa_linear.core.protocols import RightHandSide
from sparsa_linear.environment.linear import build_environment
from sparsa_linear.environment.observations import compute_matrix_features
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix
from sparsa_linear.verification.criteria import build_error_bound_criterion


def observe(A, b=None):
    b = np.ones(A.shape[0]) if b is None else b
    columns, criterion = [RightHandSide(b, 1.0, 0)], build_error_bound_criterion(1e-8)
    environment = build_environment(build_matrix(A), columns, criterion, LINEAR)
    return dict(zip(OBSERVATION_COLUMNS, compute_matrix_features(environment), strict=True))


@pytest.mark.parametrize(("width", "dimensions"), [(60, 2), (700, 2), (16, 3), (70, 3)])
def test_separator_estimate_is_near_cross_section(width, dimensions):
    separator = 10 ** observe(build_stencil_matrix(width, *[0.0] * dimensions))["separator"]
    assert 0.8 < separator / width ** (dimensions - 1) < 2.5


def test_separator_estimate_ignores_hub():
    n = 20_000
    A = sp.lil_array(sp.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)))
    A[0, 1:], A[1:, 0] = 1e-6, 1e-6
    assert 10 ** observe(A)["separator"] < 5


def test_model_prefers_envelope_for_band_and_multigrid_for_large_cube():
    band, cube = (
        observe(build_stencil_matrix(50_000, 0.0)),
        observe(build_stencil_matrix(70, 0.0, 0.0, 0.0)),
    )
    routes = ["cost:envelope", "cost:multilevel", "cost:multigrid", "cost:jacobi"]
    assert [min(routes, key=costs.get) for costs in (band, cube)] == [routes[0], routes[2]]


@pytest.mark.parametrize("A", [np.eye(1), np.diag([1.0, 0.0]), np.ones((3, 3)), np.eye(9)[::-1]])
def test_costs_are_finite_on_degenerate_matrices(A):
    assert np.isfinite([*observe(A).values()]).all()


def test_point_load_is_observed_as_sparse():
    A = build_stencil_matrix(20, 0.0, 0.0)
    assert [observe(A, b)["sparse_load"] for b in (np.ones(400), np.eye(400)[0])] == [0, 1]


def test_later_attempt_reuses_ordering():
    calls = []

    def raise_failure(A):
        raise Failure("no luck")

    class Preference:
        flowchart = "linear"

        def bind(self, menu):
            names = ["supernodal", "failing", "counted"]
            scores = [names.index(o.text) if o.text in names else -1 for o in menu.options]
            if not menu.taken:
                scores = [score if score == 2 else -1 for score in scores]
            return lambda features: np.array(scores, float)

    catalogue = Catalogue(
        [
            *discover(),
            Action("counted", stage="reorder", target=calls.append),
            Action("failing", stage="precondition", target=raise_failure),
        ]
    )
    A = build_stencil_matrix(9, 0.0, 0.0)
    result = solve(A, np.ones(81), policy=Preference(), catalogue=catalogue)
    assert [a.route for a in result.attempts] == [
        "counted > failing",
        "counted > supernodal > refine",
    ]
    assert len(calls) == 1
