"""Right-hand sides with many columns, dense or sparse."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sparsa import Action, Catalogue, discover
from sparsa_linear import Preconditioner, Solver, factorized, solve, spsolve
from sparsa_linear.core import limits
from sparsa_linear.files.gallery import build_stencil_matrix


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("solve_system", [spsolve, Solver(), lambda A, b: factorized(A)(b)])
def test_sparse_rhs_stays_sparse(solve_system):
    blocks = np.random.default_rng(0).standard_normal((300, 5, 5))
    A, identity = (
        sp.block_diag([*map(sp.csc_array, blocks)], "csc"),
        sp.eye_array(1500, format="csc"),
    )
    solve_system(A, identity[:, :64])
    X, peak_bytes = measure_peak_bytes(lambda: solve_system(A, identity))
    assert peak_bytes < 1500**2 * 8 / 5
    expected = sp.block_diag([*map(sp.csc_array, np.linalg.inv(blocks))])
    assert abs(X - expected).max() < 1e-8 * abs(expected).max()


def test_memory_beside_x_does_not_grow_with_the_columns():
    A, B = build_stencil_matrix(50, 0.0, 0.0), np.random.default_rng(0).random((2500, 400))
    solve(A, B[:, :64])
    result, peak_bytes = measure_peak_bytes(lambda: solve(A, B))
    assert peak_bytes < 1.4 * B.nbytes
    assert_allclose(A @ result.x, B, atol=1e-6)


def test_time_limit_is_checked_between_columns(monkeypatch):
    clock = [0.0]

    def build_slow_inverse(A):
        def apply(r):
            clock[0] += 1
            return r / 2

        return Preconditioner(apply, exact=True)

    catalogue = Catalogue(
        [*discover(), Action("slow", stage="precondition", target=build_slow_inverse)]
    )
    monkeypatch.setattr(limits, "time", type("Clock", (), {"perf_counter": lambda: clock[0]}))
    options = {"route": "slow > refine", "catalogue": catalogue, "time_limit": 10}
    result = solve(2 * np.eye(3), np.ones((3, 100)), **options)
    assert "time limit" in result.status
    assert clock[0] == 11


def test_dense_x_that_cannot_fit_is_refused_at_once():
    identity = sp.eye_array(10**6, format="csc")
    with pytest.raises(MemoryError, match="fewer columns"):
        solve(identity, identity)


@pytest.mark.parametrize("form", [np.asarray, sp.coo_array])
def test_invalid_entry_of_a_late_column_is_named(form):
    B = np.ones((3, 9))
    B[1, 7] = np.nan
    with pytest.raises(ValueError, match=r"b\[1, 7\] is nan"):
        solve(np.eye(3), form(B))


def test_zero_columns_and_repeated_entries_of_a_sparse_rhs():
    B = sp.coo_array(([1, 2, 4, -4, 6], ([0, 0, 1, 1, 2], [1, 1, 2, 2, 4])), shape=(3, 6))
    assert_allclose(spsolve(sp.csc_array(3 * np.eye(3)), B).toarray(), B.toarray() / 3)
