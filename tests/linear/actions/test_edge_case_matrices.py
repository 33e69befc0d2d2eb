"""Each kind of unusual input, through every action, and at a size where the policy iterates."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.linalg import norm

from sparsa import Action, discover
from sparsa_linear import solve, spsolve
from sparsa_linear.files.gallery import build_stencil_matrix


def build_grid_matrix(m):
    return sp.csr_array(build_stencil_matrix(m, 0.0, 0.0, 0.0) + 0.1 * sp.eye_array(m**3))


def build_diagonal(values):
    return sp.diags_array(np.asarray(values, float))


def add_explicit_zeros(A):
    A = A + sp.eye_array(A.shape[0], k=5)
    A.data[A.data == 1] = 0
    return A


def convert_to_unsorted_int64_indices(A):
    rows = np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))
    order = np.lexsort((-A.indices, rows))
    A = sp.csr_array((A.data[order], A.indices[order], A.indptr))
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    return A


def split_into_duplicates(A):
    A = sp.coo_array(A)
    return sp.coo_array((np.r_[1.5 * A.data, -0.5 * A.data], np.tile(A.coords, 2)), A.shape)


def convert_to_read_only_strided(A):
    A = sp.csr_array((np.repeat(A.data, 2)[::2], A.indices, A.indptr))
    for array in A.data, A.indices, A.indptr:
        array.flags.writeable = False
    return A


def build_saddle_point(A):
    constraints = sp.eye_array(A.shape[0], format="csr")[::7]
    return sp.block_array([[A, constraints.T], [constraints, None]], format="csr")


def mask_every_tenth_row(A):
    return np.arange(A.shape[0]) % 10 == 3


# These change only the representation or the scale, so every route must solve them.
REPRESENTATIONS = {
    "stored zeros": add_explicit_zeros,
    "unsorted wide indices": convert_to_unsorted_int64_indices,
    "duplicates": split_into_duplicates,
    "read-only and strided": convert_to_read_only_strided,
    "single precision": lambda A: A.astype(np.float32),
    "integers": lambda A: (10 * A).rint().astype(np.int16),
    "csc format": sp.csc_matrix,
    "tiny": lambda A: 1e-290 * A,
    "huge": lambda A: 1e290 * A,
    "negative": lambda A: -A,
}
# A route may fail on these, and must then report the failure.
DIFFICULT_CASES = {
    "penalty rows": lambda A: A + build_diagonal(1e30 * mask_every_tenth_row(A)),
    "tiny rows": lambda A: build_diagonal(np.where(mask_every_tenth_row(A), 1e-30, 1)) @ A,
    "huge rows": lambda A: build_diagonal(np.where(mask_every_tenth_row(A), 1e100, 1)) @ A,
    "nearly symmetric": lambda A: A + 1e-7 * sp.triu(A, 1),
    "saddle point": build_saddle_point,
    "unused unknowns": lambda A: (
        build_diagonal(~mask_every_tenth_row(A)) @ A @ build_diagonal(~mask_every_tenth_row(A))
    ),
    "zero row sums": lambda A: A - build_diagonal(A.sum(axis=1)),
}
SINGULAR_CASES = "unused unknowns", "zero row sums"


def list_routes():
    route_templates = {"precondition": "{} > gmres", "iterate": "{}"}
    for action in discover().every(Action):
        special_properties = {"given", "matrix_free", "diagonal", "triangular"}.intersection(
            action.needs
        )
        if action.stage in ("scale", "reorder", "probe"):
            yield f"{action.name} > ldl > refine"
        elif action.stage in route_templates and not special_properties:
            yield (
                route_templates[action.stage].format(action.name).replace("refine", "ilu0 > refine")
            )


def assert_accurate(kind, A, result, x):
    A = sp.csr_array(A, dtype=float, copy=True)
    A.data /= abs(A.data).max()
    assert norm(A @ (result.x - x)) <= 1.1e-8 * norm(A @ x), result
    if kind in SINGULAR_CASES:
        assert norm(result.x) <= 1e3 * norm(x), result
    else:
        assert norm(result.x - x) <= 1e-4 * norm(x), result


def build_system(kind, m):
    A = (REPRESENTATIONS | DIFFICULT_CASES)[kind](build_grid_matrix(m))
    x = np.random.default_rng(0).uniform(0.5, 1.5, A.shape[0])
    return A, A @ x, x


@pytest.mark.parametrize("kind", REPRESENTATIONS | DIFFICULT_CASES)
def test_every_action_solves_or_reports_failure(kind):
    A, b, x = build_system(kind, 4)
    for route in list_routes():
        for x0 in None, 1e12 * x[::-1]:
            result = solve(A, b, route=route, x0=x0)
            assert "raised" not in result.status, result
            assert result.converged or kind in DIFFICULT_CASES, result
            if result.converged:
                assert_accurate(kind, A, result, x)


@pytest.mark.parametrize("kind", REPRESENTATIONS | DIFFICULT_CASES)
def test_default_policy_solves_large_system(kind):
    A, b, x = build_system(kind, 28)
    result = solve(A, b)
    assert result.converged, result
    assert_accurate(kind, A, result, x)
    if kind in REPRESENTATIONS:
        assert len(result.attempts[-1].residuals) > 5
        assert norm(spsolve(A, b) - x) <= 1e-10 * norm(x)
