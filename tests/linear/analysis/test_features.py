import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from sparsa_linear.core.feature_names import LOGARITHMIC_FEATURES, MATRIX_FEATURES
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import build_matrix


def compute_features(A):
    values = dict(zip(MATRIX_FEATURES, build_matrix(A).summary.features, strict=True))
    return values | {name: 10 ** values[name] for name in LOGARITHMIC_FEATURES}


@given(
    st.integers(2, 25),
    st.sampled_from(["as is", "T", "H", "pattern", "lower"]),
    st.integers(0, 999),
)
def test_summary_matches_dense_definitions(n, shape, seed):
    rng = np.random.default_rng(seed)
    B = sp.random_array((n, n), density=0.3, rng=rng, dtype=complex).toarray()
    A = {"T": B + B.T, "H": B + B.conj().T, "pattern": B + 2 * B.T, "lower": np.tril(B)}.get(
        shape, B
    )
    A = A + np.diag(rng.choice([-3, 0, 1, 9], n) if seed % 2 else np.ones(n))
    is_nonzero, magnitudes, (rows, columns) = A != 0, abs(A), A.nonzero()
    expected_facts = {
        "equals_transpose": (A == A.T).all(),
        "hermitian": (A.conj().T == A).all(),
        "symmetric_pattern": (is_nonzero == is_nonzero.T).all(),
        "nonzero_diagonal": is_nonzero.diagonal().all(),
        "diagonal": (rows == columns).all(),
        "triangular": (rows <= columns).all() or (rows >= columns).all(),
    }
    assert {fact: fact in build_matrix(A).facts for fact in expected_facts} == expected_facts
    if not is_nonzero.any():
        return
    expected = {
        "unknowns": n,
        "row_entries": is_nonzero.sum() / n,
        "longest_row": is_nonzero.sum(axis=1).max() * n / is_nonzero.sum(),
        "longest_column": is_nonzero.sum(axis=0).max() * n / is_nonzero.sum(),
        "lower_bandwidth": max((rows - columns).max(), 0) + 1,
        "upper_bandwidth": max((columns - rows).max(), 0) + 1,
        "norm_ratio": np.linalg.norm(A, 1) / np.linalg.norm(A, np.inf),
        "zero_diagonal": 1 - is_nonzero.diagonal().mean(),
        "dominant_rows": (
            is_nonzero.any(axis=1) & (2 * magnitudes.diagonal() >= magnitudes.sum(axis=1))
        ).mean(),
    }
    actual = compute_features(A)
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


def test_symmetry_analysis_tolerates_assembly_rounding():
    A = sp.lil_array(build_stencil_matrix(5, 0.0, 0.0))
    A[0, 1] += 2e-16
    A[3, 20] = 1e-17
    assert "hermitian" in build_matrix(A).facts
    A[3, 20] = 1e-9
    assert "hermitian" not in build_matrix(A).facts


def test_sweep_front_distinguishes_grid_dimensions():
    level_widths = [
        compute_features(build_stencil_matrix(m, *[0.0] * d))["sweep_front"]
        for d, m in [(1, 27000), (2, 164), (3, 30)]
    ]
    assert 3 * level_widths[0] < level_widths[1] < level_widths[2] / 3


@pytest.mark.parametrize("A", [np.zeros((3, 3)), np.diag([1e-300, 1e300]), [[0, 1], [0, 0]]])
def test_features_are_finite_for_degenerate_matrices(A):
    assert np.isfinite(build_matrix(A).summary.features).all()
