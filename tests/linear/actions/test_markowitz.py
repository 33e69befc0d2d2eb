"""Each phase of the Markowitz factorisation, against a known solution and without refinement."""

import numpy as np
import pytest
import scipy.sparse as sp

from sparsa import Failure
from sparsa_linear.actions.direct.markowitz.action import build_markowitz
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix


def build_random_pattern(n, rng, long_row_count):
    """Return an off-diagonal pattern of order `n`, with a nucleus between two triangular blocks."""
    low, high = sorted(rng.integers(0, n // 3 + 1, 2) * [1, -1] + [0, n])
    mask = rng.random((n, n)) < rng.uniform(1, 4) / n
    mask[rng.integers(low, high, long_row_count)] = True
    is_in_nucleus = (low <= np.arange(n)) & (np.arange(n) < high)
    return (np.tril(mask) | mask & np.outer(is_in_nucleus, is_in_nucleus)) & ~np.eye(n, dtype=bool)


def build_random_values(mask, rng, phase_range):
    A = mask * rng.standard_normal(mask.shape) * np.exp(phase_range * rng.random(mask.shape))
    return A + np.diag(0.7 * abs(A).sum(axis=1) + 1)


@pytest.mark.parametrize("phase_range", [0, 2j], ids=["real", "complex"])
@pytest.mark.parametrize("long_row_count", [0, 1, 3])
def test_markowitz_solves_exactly_before_and_after_refresh(long_row_count, phase_range):
    rng = np.random.default_rng(long_row_count)
    for n in (1, 2, 5, *rng.integers(10, 300, 20)):
        mask, order = (
            build_random_pattern(n, rng, long_row_count),
            np.ix_(rng.permutation(n), rng.permutation(n)),
        )
        first, second = (build_random_values(mask, rng, phase_range)[order] for _ in range(2))
        M = build_markowitz(build_matrix(first))
        refactorised = M.refresh(build_matrix(second))
        x = rng.standard_normal(n).astype(first.dtype)
        assert np.allclose(M.apply(first @ x), x, atol=1e-9)
        assert np.allclose(refactorised.apply(second @ x), x, atol=1e-9)


def test_markowitz_grows_storage_for_fill():
    A, x = build_stencil_matrix(40, 0.3, 0.1), np.linspace(1, 2, 1600)
    M = build_markowitz(build_matrix(A))
    assert M.entries > 3 * A.nnz
    assert np.allclose(M.apply(A @ x), x, atol=1e-7)


def test_markowitz_creates_no_fill_in_arrowhead_matrix():
    n = 20_000
    tridiagonal = sp.diags_array([-1.0, 4.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    A = sp.block_array([[tridiagonal, np.ones((n, 1))], [np.ones((1, n)), None]], format="csr")
    M, x = build_markowitz(build_matrix(A)), np.linspace(1, 2, n + 1)
    assert M.entries < 2 * A.nnz
    assert np.allclose(M.apply(A @ x), x)


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 1, 0], [0, 0, 1], [0, 0, 1]],
        [[1, 0, 0], [1, 0, 0], [1, 1, 1]],
        [[1, 2, 0], [2, 4, 0], [0, 1, 1]],
        [[1, 1, 0], [1, 2, 0], [2, 1, 0]],
        [[0, 0, 0], [1, 2, 1], [2, 1, 1]],
    ],
)
def test_markowitz_reports_singular_matrix(rows):
    with pytest.raises(Failure, match="singular"):
        build_markowitz(build_matrix(np.array(rows, float)))


def test_markowitz_rejects_excessive_fill():
    with pytest.raises(Failure, match="fill in too much"):
        build_markowitz(build_matrix(build_stencil_matrix(24, 0.1, 0.1, 0.1)))
