"""Small sample matrices, on which actions are checked and kernels are compiled."""

from functools import cache

import numpy as np

from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.kernels.csr import FloatArray

GRID_SIDE = 8
SAMPLE_ORDER = GRID_SIDE**2


@cache
def build_dominant_samples(is_complex: bool) -> dict[str, FloatArray]:
    """Return diagonally dominant matrices by structure. Any correct method converges on them."""
    rng, shape = np.random.default_rng(0), (SAMPLE_ORDER, SAMPLE_ORDER)
    phase = 0.3j if is_complex else 0
    pattern = np.triu(build_stencil_matrix(GRID_SIDE, 0.0, 0.0).toarray(), 1)
    upper, lower = (pattern * np.exp(phase * rng.random(shape) - rng.random(shape)) for _ in "ul")
    off_diagonals = {
        "general": upper + lower.T,
        "Hermitian": upper + upper.conj().T,
        "triangular": upper,
        "lower triangular": lower.T,
        "diagonal": 0 * upper,
    }
    if is_complex:
        off_diagonals["symmetric"] = upper + upper.T
    samples = {}
    for structure, off_diagonal in off_diagonals.items():
        diagonal = abs(off_diagonal).sum(axis=1) + 1 + rng.random(SAMPLE_ORDER)
        if structure != "Hermitian":
            diagonal = diagonal * (1 + phase)
        samples[structure] = off_diagonal + np.diag(diagonal)
    return samples


def build_degenerate_samples(is_complex: bool) -> dict[str, FloatArray]:
    """Return matrices by description, on which an action may fail by raising `Failure`."""
    A = build_dominant_samples(is_complex)["symmetric" if is_complex else "Hermitian"]
    zero_pivot = A.copy()
    zero_pivot[-1, -1] = 0
    return {
        "a zero diagonal": np.roll(A, SAMPLE_ORDER // 2, axis=0),
        "one zero on the diagonal": zero_pivot,
        "a singular matrix": A - np.diag(A.sum(axis=1)),
        "one unknown": np.array([[2]], A.dtype),
    }
