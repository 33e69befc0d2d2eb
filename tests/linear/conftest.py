from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp

from sparsa_linear.files.gallery import build_stencil_matrix


class System(NamedTuple):
    A: sp.csr_array
    b: np.ndarray
    x: np.ndarray
    """The solution from a dense solve."""


def sample(kind, m=9):
    """Return a diagonally dominant matrix on an `m` × `m` grid, on which every method converges.

    The last word of `kind` is the structure. "complex" and "negative" may precede it.
    """
    rng = np.random.default_rng(0)
    pattern = sp.triu(build_stencil_matrix(m, 0.0, 0.0), 1, format="csr")

    def draw_upper_triangle():
        values = rng.uniform(0.5, 1, pattern.nnz)
        if "complex" in kind:
            values = values * np.exp(0.3j * rng.standard_normal(pattern.nnz))
        return sp.csr_array((-values, pattern.indices, pattern.indptr), pattern.shape)

    upper = draw_upper_triangle()
    lower = draw_upper_triangle().T
    off_diagonal = {
        "general": upper + lower,
        "symmetric": upper + upper.T,
        "hermitian": upper + upper.conj().T,
        "unsymmetric_pattern": upper + sp.eye_array(m * m, k=-3) / -2,
        "triangular": upper,
        "diagonal": 0 * (upper + lower),
    }[kind.split()[-1]]
    A = sp.csr_array(off_diagonal + sp.diags_array(abs(off_diagonal).sum(axis=1) + 1.0))
    return -A if "negative" in kind else A


@pytest.fixture
def system():
    def build_system(kind, m=9):
        A = sample(kind, m)
        b = np.random.default_rng(1).standard_normal(A.shape[0])
        return System(A, b, np.linalg.solve(A.toarray(), b))

    return build_system
