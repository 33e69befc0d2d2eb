"""The defining property of each preconditioner, on its dense matrix."""

from functools import partial
from itertools import islice

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sparsa import Failure
from sparsa_linear import solve
from sparsa_linear.actions.defaults import build_identity
from sparsa_linear.actions.external.superlu import build_superlu
from sparsa_linear.actions.krylov import cg, chebyshev
from sparsa_linear.actions.multigrid.hierarchy import build_multigrid
from sparsa_linear.actions.preconditioners.cholesky import build_ic0
from sparsa_linear.actions.preconditioners.ilu0 import build_ilu0
from sparsa_linear.actions.preconditioners.iluk import build_iluk
from sparsa_linear.actions.preconditioners.ilutp import build_ilut, build_ilutp
from sparsa_linear.actions.preconditioners.ssor import build_ssor
from sparsa_linear.core.protocols import Task
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix

SINGLE_PRECISION_TOLERANCE = {"atol": 1e-5}


def build_dense_operator(apply, A):
    return np.array([apply(unit_vector) for unit_vector in np.eye(A.shape[0], dtype=A.dtype)]).T


def build_preconditioner_matrix(action, A, *parameters):
    return np.linalg.inv(build_dense_operator(action(build_matrix(A), *parameters).apply, A))


@pytest.mark.parametrize(
    ("action", "kind"),
    [
        (build_ilu0, "real unsymmetric_pattern"),
        (build_ilu0, "complex general"),
        (build_ic0, "complex hermitian"),
    ],
)
def test_zero_fill_factorisation_matches_matrix_only_on_its_pattern(action, kind, system):
    A = system(kind).A
    difference = build_preconditioner_matrix(action, A) - A
    assert_allclose(difference[A.nonzero()], 0, **SINGLE_PRECISION_TOLERANCE)
    assert abs(difference).max() > 0.01


def test_modified_ilu_preserves_row_sums(system):
    A = system("real general").A
    assert_allclose(
        build_preconditioner_matrix(build_ilu0, A, 1.0).sum(axis=1),
        A.sum(axis=1),
        **SINGLE_PRECISION_TOLERANCE,
    )


def test_iluk_keeps_fill_up_to_level(system):
    A = system("real unsymmetric_pattern").A
    level_one_pattern = abs(A) + abs(sp.tril(A, -1)) @ abs(sp.triu(A, 1))
    assert build_iluk(build_matrix(A), 1).entries == level_one_pattern.nnz
    assert_allclose(
        build_preconditioner_matrix(build_iluk, A, 81), A.toarray(), **SINGLE_PRECISION_TOLERANCE
    )


def test_ssor_matches_dense_formula(system):
    A, omega = system("complex general").A, 1.3
    D = np.diag(A.diagonal()) / omega
    M = (D + sp.tril(A, -1)) @ np.linalg.inv(D) @ (D + sp.triu(A, 1)) / (2 - omega)
    assert_allclose(
        build_preconditioner_matrix(build_ssor, A, omega), M, **SINGLE_PRECISION_TOLERANCE
    )


@pytest.mark.parametrize(
    "action",
    [
        build_ilu0,
        partial(build_ilutp, lfil=2, droptol=0.01, pivtol=1),
        partial(build_superlu, order="colamd", pivot=0.1),
    ],
)
def test_preconditioner_adjoint_equals_conjugate_transpose(action, system):
    A = system("complex general").A[np.roll(np.arange(81), 1)]
    M = action(build_matrix(A))
    forward = build_dense_operator(M.apply, A)
    assert_allclose(
        build_dense_operator(M.adjoint, A), forward.conj().T, atol=1e-10 * abs(forward).max()
    )


@pytest.mark.parametrize("lfil", [1, 2, 3])
def test_ilutp_entry_count_is_just_within_budget(lfil):
    A = build_matrix(build_stencil_matrix(30, 0.5, 0.0))
    assert 0.85 * lfil * A.nnz <= build_ilutp(A, lfil, 0, 0).entries - A.n <= lfil * A.nnz


def test_ilutp_keeps_only_diagonal_with_zero_lfil(system):
    A = system("real general").A
    assert_allclose(
        build_preconditioner_matrix(build_ilutp, A, 0, 0, 0), np.diag(A.diagonal()), atol=1e-12
    )


def test_ilutp_pivoting_avoids_breakdown(system):
    A = system("complex general").A[np.random.default_rng(0).permutation(81)]
    assert_allclose(build_preconditioner_matrix(build_ilutp, A, 100, 0, 1), A.toarray(), atol=1e-10)
    with pytest.raises(Failure, match="broke down"):
        build_ilutp(build_matrix(A), 100, 0, 0)


@pytest.mark.parametrize(
    ("pivtol", "expected"), [(0.1, [[0.2, 0], [0, 0.2]]), (0.3, [[0, 1], [1, 0]])]
)
def test_ilutp_pivots_only_below_pivtol(pivtol, expected):
    assert_allclose(
        build_preconditioner_matrix(build_ilutp, sp.csr_array([[0.2, 1], [1, 0.2]]), 0, 0, pivtol),
        expected,
    )


@pytest.mark.parametrize(
    "action", [build_ilu0, partial(build_ilut, lfil=2, droptol=0), partial(build_iluk, level=1)]
)
def test_diagonal_shift_recovers_from_zero_pivot(action):
    A = sp.csr_array([[0.0, 1], [1, 0]])
    assert_allclose(build_preconditioner_matrix(action, A), A + 1e-3 * np.eye(2), atol=1e-4)


def test_diagonal_shift_recovers_on_kershaw_matrix():
    """The matrix is positive definite, but its incomplete Cholesky factor has a negative pivot."""
    A = sp.csr_array([[3.0, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]])
    assert np.linalg.eigvalsh(build_preconditioner_matrix(build_ic0, A)).min() > 0


def test_multigrid_cycle_is_hermitian(system):
    A = system("complex hermitian", 16).A
    M = build_dense_operator(build_multigrid(build_matrix(A), 0.1).apply, A)
    assert_allclose(M, M.conj().T, **SINGLE_PRECISION_TOLERANCE)


@pytest.mark.parametrize("name", ["multigrid", "smoothed_aggregation", "ruge_stuben"])
def test_multigrid_iteration_count_is_independent_of_grid_size(name):
    if name != "multigrid":
        pytest.importorskip("pyamg")
    random_state = np.random.get_state()[1].copy()
    for m in 40, 160:
        result = solve(build_stencil_matrix(m, 0.0, 0.0), np.ones(m * m), route=f"{name} > cg")
        assert result.converged
        assert len(result.attempts[0].residuals) < 25
    assert (np.random.get_state()[1] == random_state).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_cg_ritz_values_converge_to_extreme_eigenvalues(sign):
    A = build_matrix(sign * build_stencil_matrix(30, 0.0))
    b, coefficients = np.random.default_rng(0).standard_normal(30), []
    list(
        islice(
            cg.iterate_cg(Task(A, build_identity(A), b, np.zeros(30), 0), b.copy(), coefficients),
            30,
        )
    )
    extreme_eigenvalues = (
        sign * np.linalg.eigvalsh(build_stencil_matrix(30, 0.0).toarray())[[0, -1]]
    )
    assert_allclose(
        chebyshev.compute_extreme_ritz_values(coefficients), extreme_eigenvalues, rtol=0.011
    )


def test_modified_ilu_falls_back_to_ilu0_after_breakdown():
    """Subtracting the dropped fill, 0.36, would make the second pivot, 0.19, negative."""
    A = build_matrix(sp.csr_array([[1, 0.9, 0.4], [0.9, 1, 0], [0.4, 0, 1]]))
    M = np.array([[1, 0.9, 0.4], [0.9, 1, 0.36], [0.4, 0.36, 1]])
    assert_allclose(
        build_ilu0(A, 0.95).apply(M @ [1.0, 2, 3]), [1, 2, 3], **SINGLE_PRECISION_TOLERANCE
    )
