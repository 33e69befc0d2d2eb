import numpy as np
import pytest
import scipy.sparse as sp

from sparsa_linear.training.generators.mixture import GENERATORS, SPEC_SEQUENCES, get_standard_spec
from sparsa_linear.training.generators.variants import list_variants


@pytest.mark.parametrize("kind", GENERATORS)
def test_generator_returns_nonsingular_matrix_near_target_size(kind):
    for seed in range(4):
        A = GENERATORS[kind](4000, np.random.default_rng(seed))
        assert 500 < A.nnz < 100_000
        if A.shape[0] < 1500:
            dense = A.toarray()
            assert np.linalg.cond(dense / abs(dense).max(axis=1)[:, None]) < 1e15


def test_variants_of_structurally_singular_matrix_have_listed_size():
    A = sp.csr_array(sp.eye_array(3000, k=1) + sp.eye_array(3000, k=2))
    for _, entry_count, build_variant in list_variants(A.nnz):
        assert build_variant(lambda: A).nnz == pytest.approx(entry_count, rel=0.6)


def test_spec_builds_reproducible_matrix():
    assert (get_standard_spec(0).build_matrix() != get_standard_spec(0).build_matrix()).nnz == 0


@pytest.mark.parametrize(
    ("sequence_name", "index", "expected"),
    [
        ("generated", 16, "generated:waves-16"),
        ("small", 19, "generated:flowsheet-2000019"),
        ("huge", 3, "generated:diffusion-1000003"),
    ],
)
def test_spec_name_matches_stored_logs(sequence_name, index, expected):
    assert SPEC_SEQUENCES[sequence_name](index).name == expected
