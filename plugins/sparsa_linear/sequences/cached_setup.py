"""A set-up that later matrices of a sequence can reuse."""

from typing import NamedTuple

from sparsa import Option
from sparsa_linear.kernels.csr import Csr, merge_patterns
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.operators.setup import Setup

MAX_PADDING_RATIO = 1.5


class CachedSetup(NamedTuple):
    route: str
    setup: Setup
    """It has at most one transform, which composes those of the route."""
    method: Option
    source: Matrix
    """The matrix that the set-up was built for, perhaps with stored zeros."""
    value_map: Csr | None = None
    """That of the transform's permutation, once a refresh has needed it."""


def pad_pattern(A: Matrix, *patterns: Csr) -> Matrix:
    """Return A with stored zeros where only `patterns` have entries, if those are few.

    In assembled matrices, entries that cancel come and go, and one analysis can then serve them
    all. Only set-ups see the zeros: verification always uses A itself.
    """
    csr = A.csr
    for pattern in patterns:
        csr, _ = merge_patterns(csr, pattern)
    return Matrix(csr, A.limits) if A.nnz < len(csr.data) and can_pad(A, len(csr.data)) else A


def can_pad(A: Matrix, entry_count: int) -> bool:
    # Stored zeros would hide an empty row.
    return entry_count <= MAX_PADDING_RATIO * A.nnz and "singular" not in A.facts
