import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import structural_rank
from scipy.sparse.linalg import splu

from sparsa import Failure
from sparsa_linear.actions.ordering.mc64 import compute_mc64_ordering
from sparsa_linear.actions.ordering.minimum_degree import (
    compute_amd_ordering,
    compute_colamd_ordering,
)
from sparsa_linear.actions.ordering.rcm import compute_rcm_ordering
from sparsa_linear.actions.ordering.structural_rank import count_unmatched_rows
from sparsa_linear.actions.scaling.equilibrate import equilibrate
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix
from sparsa_linear.operators.transforms import apply_transform


@st.composite
def draw_matrix(draw):
    n, rng = draw(st.integers(1, 60)), np.random.default_rng(draw(st.integers(0, 10**6)))
    A = sp.random_array((n, n), density=min(draw(st.sampled_from([1, 3, 6])) / n, 1), rng=rng)
    A.data = rng.choice([-1, 1], A.nnz) * 10 ** rng.uniform(-6, 6, A.nnz)
    weight = draw(st.sampled_from([0, 1]))
    return sp.csr_array(A + weight * sp.eye_array(n, format="csr")[rng.permutation(n)])


def transform_matrix(action, A):
    matrix = build_matrix(A)
    return apply_transform(matrix, action(matrix)).to_scipy()


def permute_randomly(A):
    order = np.random.default_rng(0).permutation(A.shape[0])
    return sp.csr_array(A)[order][:, order]


def count_factor_entries(A, order="NATURAL"):
    return splu(sp.csc_array(A), order, 0, options={"SymmetricMode": True}).L.nnz


@pytest.mark.parametrize(
    "action", [compute_rcm_ordering, compute_amd_ordering, compute_colamd_ordering]
)
@given(A=draw_matrix())
def test_ordering_permutes_rows_and_columns_symmetrically(action, A):
    order = action(build_matrix(A)).rows
    assert sorted(order) == list(range(A.shape[0]))
    assert (transform_matrix(action, A) != A[order][:, order]).nnz == 0


def test_rcm_recovers_band_of_permuted_grid():
    rows, columns = transform_matrix(
        compute_rcm_ordering, permute_randomly(build_stencil_matrix(20, 0.0, 0.0))
    ).nonzero()
    assert abs(rows - columns).max() <= 21


@pytest.mark.parametrize(
    ("action", "superlu_order"),
    [(compute_amd_ordering, "MMD_AT_PLUS_A"), (compute_colamd_ordering, "COLAMD")],
)
@pytest.mark.parametrize(
    "A",
    [build_stencil_matrix(60, 0.0, 0.0), build_stencil_matrix(13, 0.0, 0.0, 0.0)],
    ids=["2d", "3d"],
)
def test_minimum_degree_fill_is_close_to_superlu(action, superlu_order, A):
    A = permute_randomly(A)
    assert count_factor_entries(transform_matrix(action, A)) <= 1.15 * count_factor_entries(
        A, superlu_order
    )


def test_amd_predicts_factor_entry_count():
    A = build_stencil_matrix(30, 0.0, 0.0)
    assert compute_amd_ordering(build_matrix(A)).fill[0] == pytest.approx(
        count_factor_entries(transform_matrix(compute_amd_ordering, A)), rel=0.02
    )


def test_amd_orders_dense_row_last():
    A = sp.lil_array(sp.eye_array(2000))
    A[7, :] = A[:, 7] = 1
    assert compute_amd_ordering(build_matrix(A)).rows[-1] == 7


@given(draw_matrix())
def test_structural_rank_matches_scipy(A):
    assert A.shape[0] - count_unmatched_rows(build_matrix(A)) == structural_rank(A != 0)


@given(draw_matrix())
def test_mc64_maximises_diagonal_product_and_scales_diagonal_to_one(A):
    if structural_rank(A != 0) < A.shape[0]:
        with pytest.raises(Failure, match="structurally singular"):
            compute_mc64_ordering(build_matrix(A))
        return
    with np.errstate(divide="ignore"):
        cost = -np.log(abs(A.toarray()))
    matching_cost = cost[compute_mc64_ordering(build_matrix(A)).rows, np.arange(A.shape[0])].sum()
    assert matching_cost == pytest.approx(cost[linear_sum_assignment(cost)].sum(), abs=1e-8)
    B = abs(transform_matrix(compute_mc64_ordering, A))
    assert_allclose(B.diagonal(), 1)
    assert B.max() <= 1 + 1e-9


@pytest.mark.heavy
def test_mc64_reduces_condition_number_of_west0479(shared):
    A = sp.load_npz(shared / "matrices/train/west0479.npz")
    assert np.linalg.cond(A.toarray(), 1) > 1e12
    assert np.linalg.cond(transform_matrix(compute_mc64_ordering, A).toarray()) < 1e6


@given(draw_matrix())
def test_equilibrate_bounds_entries_and_preserves_symmetry(A):
    assert abs(transform_matrix(equilibrate, A)).max() <= 1 + 1e-12
    B = transform_matrix(equilibrate, A + A.T)
    assert_allclose(B.toarray(), B.T.toarray())
