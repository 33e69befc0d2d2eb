"""Predict the size of a factorisation, for libraries that cannot do so cheaply themselves."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sparsa import Failure
from sparsa_linear.actions.direct.supernodal.actions import analyse_supernodal
from sparsa_linear.actions.ordering.mc64 import compute_mc64_ordering
from sparsa_linear.actions.ordering.minimum_degree import compute_amd_ordering
from sparsa_linear.kernels.csr import Csr
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.operators.transforms import apply_transform


class Fill(NamedTuple):
    """The entries of one triangular factor, and the operations to compute it."""

    entry_count: float
    work: float


def bound_fill(n: int) -> Fill:
    """Return the fill of a dense matrix of order `n`, which no sparse one exceeds."""
    return Fill(n * n / 2, n**3 / 3)


def reserve_for_fill(
    A: Matrix, predict: Callable[[Matrix], Fill], entry_bytes: float, operation_seconds: float
) -> float:
    """Reserve `entry_bytes` for each entry of `predict(A)`, and `operation_seconds` for its work.

    The prediction is skipped where even a dense factor would be within the limits.
    Return the entries of the predicted factor, or else of the dense one.
    """
    entry_count, work = bound_fill(A.n)
    has_time = A.limits.has_time(work * operation_seconds)
    if not (has_time and A.limits.fits_in_memory(entry_count * entry_bytes)):
        entry_count, work = predict(A)
        A.limits.reserve(entry_count * entry_bytes, work * operation_seconds)
    return entry_count


def predict_amd_fill(A: Matrix) -> Fill:
    """Return the fill of A + Aᵀ in minimum-degree order, without pivoting."""
    return Fill(*compute_amd_ordering(A).fill or (0, 0))


def predict_fill(A: Matrix) -> Fill:
    """Return the fill of A + Aᵀ in minimum-degree order, after the row swaps of pivoting."""
    return predict_amd_fill(match_rows(A))


def predict_block_fill(A: Matrix) -> Fill:
    """Return the fill of the diagonal blocks of the block triangular form of `A`."""
    from scipy.sparse.csgraph import connected_components

    entries = match_rows(A).to_scipy().tocoo(copy=True)
    _, labels = connected_components(abs(entries), connection="strong")
    entries.data[labels[entries.row] != labels[entries.col]] = 0
    blocks = entries.tocsr()
    blocks.eliminate_zeros()
    indptr, indices = (
        array.astype(A.csr.indices.dtype) for array in (blocks.indptr, blocks.indices)
    )
    return predict_amd_fill(Matrix(Csr(indptr, indices, blocks.data), A.limits))


def predict_natural_fill(A: Matrix) -> Fill:
    """Return the fill of A + Aᵀ in its current order, or a lower bound that exceeds the memory."""
    max_entries = A.limits.get_memory_allowance() / A.dtype.itemsize
    supernodes = analyse_supernodal(match_rows(A), max_entries).supernodes
    return Fill(supernodes.entry_count, supernodes.work)


def match_rows(A: Matrix) -> Matrix:
    """Return `A` with a usable diagonal. Without that, the fill is greatly overestimated."""
    if "hollow" in A.facts:
        with suppress(Failure):  # `least_squares` continues without a perfect matching.
            return apply_transform(A, compute_mc64_ordering(A))
        A.limits.check_time()  # That failure may have been the time limit.
    return A
