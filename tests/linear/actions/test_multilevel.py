"""Multilevel dissection, graph compression, and the postponement of constraints."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay

from sparsa_linear import solve
from sparsa_linear.actions.direct.supernodal.actions import build_supernodal
from sparsa_linear.actions.ordering import multilevel
from sparsa_linear.actions.ordering.compression import build_node_graph
from sparsa_linear.actions.ordering.constraints import postpone_constraints
from sparsa_linear.actions.ordering.minimum_degree import compute_amd_ordering
from sparsa_linear.actions.ordering.multilevel import compute_multilevel_ordering
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix


def build_graded_laplacian(n):
    """Return the shifted graph Laplacian of a 3-D Delaunay mesh that is finer at its centre."""
    rng = np.random.default_rng(0)
    cells = Delaunay(rng.standard_normal((n, 3)) * rng.random((n, 1))).simplices
    incidence = sp.csr_array((np.ones(cells.size), (np.arange(cells.size) // 4, cells.ravel())))
    W = incidence.T @ incidence
    return sp.diags_array(W.sum(axis=1) + 1.0) - W


def count_column_entries(A, order):
    """Return the entries of each column of SuperLU's L, for `A` permuted by `order`."""
    B = sp.csc_array(sp.csr_array(A)[order][:, order])
    return np.diff(splu(B, "NATURAL", 0, options={"SymmetricMode": True}).L.indptr).astype(float)


def test_multilevel_needs_less_work_than_amd_and_predicts_it():
    A = build_graded_laplacian(6000)
    transform = compute_multilevel_ordering(build_matrix(A))
    counts = count_column_entries(A, transform.rows)
    amd_counts = count_column_entries(A, compute_amd_ordering(build_matrix(A)).rows)
    assert counts @ counts < 0.8 * amd_counts @ amd_counts
    assert transform.fill == pytest.approx((counts.sum(), counts @ counts), rel=0.1)


@given(
    st.integers(1, 900),
    st.sampled_from([0.3, 1, 2, 5]),
    st.sampled_from([3, 30, 900]),
    st.integers(1, 3),
    st.sampled_from(["", "hub", "zero diagonal"]),
)
def test_multilevel_returns_permutation_for_any_graph(n, degree, reach, block_size, variation):
    rng = np.random.default_rng(n)
    rows = rng.integers(n, size=int(degree * n) + 1)
    columns = (rows + rng.integers(reach, size=len(rows))) % n
    A = sp.lil_array(sp.coo_array((np.ones(len(rows)), (rows, columns)), (n, n)))
    if variation == "hub":
        A[0, :] = 1
    A = A + A.T if variation == "zero diagonal" else A + sp.eye_array(n)
    matrix = build_matrix(sp.kron(np.ones((block_size, block_size)), A))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(multilevel, "MIN_WORK_PER_EDGE", 0.0)
        order = compute_multilevel_ordering(matrix).rows
    assert sorted(order) == list(range(n * block_size))


def test_node_graph_merges_components_in_any_numbering():
    mesh = sp.csr_array(build_stencil_matrix(7, 0.0, 0.0))
    order = np.random.default_rng(0).permutation(3 * 49)
    graph = build_node_graph(build_matrix(sp.kron(np.ones((3, 3)), mesh, "csr")[order][:, order]))
    assert graph.weights.tolist() == [3] * 49
    assert len({*zip(graph.node_indices, order % 49, strict=True)}) == 49
    assert len(graph.neighbours) == mesh.nnz


def test_postponed_constraints_have_nonzero_pivots():
    """Two constraints share unknown 0, and the second has an entry at rounding level there too."""
    J = np.array([[1.0, 1, 0, 0], [1, 0, 1, 0], [0, 1e-18, 0, 1]])
    A = np.block([[np.eye(4), J.T], [J, np.zeros((3, 3))]])
    matrix, order = build_matrix(A), np.array([0, 4, 5, 1, 6, 2, 3], np.uint32)

    def compute_least_minor(order):
        return min(abs(np.linalg.det(A[np.ix_(order[:k], order[:k])])) for k in range(1, 8))

    new_order = postpone_constraints(matrix.csr, matrix.row_norms, order)
    assert sorted(new_order) == list(range(7))
    assert compute_least_minor(order) < 1e-12 < 0.5 < compute_least_minor(new_order)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("shift", "is_exact"), [(1.0, False), (1e-9, True)])
def test_single_precision_gives_way_where_pivots_cancel(shift, is_exact, dtype):
    """Each of 30 blocks has rank 30 of 40, plus the shift. Panels that wide are vectorised."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((30, 40, 30)) / 5
    blocks = factors @ factors.mT + shift * np.eye(40) * (1 + 1j if dtype is complex else 1)
    A = sp.bsr_array((blocks, np.arange(30), np.arange(31)))
    x = (
        rng.standard_normal(1200) + (1j * np.arange(1200) / 600 if dtype is complex else 0)
    ).astype(dtype)
    M = build_supernodal(build_matrix(A), bits=32)
    assert M.exact == is_exact
    assert_allclose(M.apply(A @ x), x, atol=1e-3)


def test_matrix_symmetric_to_twelve_digits_is_solved_as_symmetric():
    A = sp.csr_array(build_stencil_matrix(30, 0.0, 0.0))
    A.data *= 1 + 2e-12 * np.random.default_rng(0).uniform(-1, 1, A.nnz)
    assert "hermitian" in build_matrix(A).facts
    b = np.ones(900)
    result = solve(A, b, route="multilevel > supernodal > refine", rtol=1e-13)
    assert_allclose(result.x, np.linalg.solve(A.toarray(), b), rtol=1e-12)
