"""Tell by content whether a matrix has changed, and by how much."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsa import kernel
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.kernels.csr import Csr, FloatArray, signed
from sparsa_linear.kernels.vectors import fast_abs, fast_max, fast_min
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.operators.validation import normalise_matrix

ARRAY_NAMES = "data", "indices", "indptr"


def as_compressed(A: Any, dtype: np.dtype[Any]) -> Any:
    """Return A as CSR or CSC. Repeated entries add up in the working type."""
    if getattr(A, "format", None) in ("csr", "csc"):
        return A
    return sp.csr_array(A.astype(dtype, copy=False))


def get_storage_key(A: Any, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    return dtype, A.format, A.shape, A.data.dtype, A.indices.dtype, A.indptr.dtype


class Snapshot:
    """A copy of the caller's compressed matrix, byte for byte, and the `Matrix` made of it."""

    __slots__ = ("contents", "copied_matrix", "exponent", "matrix", "storage_key")

    def __init__(self, A: Any, dtype: np.dtype[Any], limits: ResourceLimits) -> None:
        self.storage_key = get_storage_key(A, dtype)
        self.contents = [bytearray(getattr(A, name)) for name in ARRAY_NAMES]
        copied_matrix = self.copied_matrix = copy.copy(A)
        for name, content in zip(ARRAY_NAMES, self.contents, strict=True):
            setattr(copied_matrix, name, np.frombuffer(content, getattr(A, name).dtype))
        csr, self.exponent = normalise_matrix(copied_matrix, dtype)
        self.matrix = Matrix(csr, limits)
        _ = self.matrix.null_space  # Computed here, it is shared by the views of every call.

    def get_stored_pattern(self) -> Csr:
        """Return the pattern as the caller stores it, with its explicit zeros."""
        ones = copy.copy(self.copied_matrix)
        ones.data = np.ones(len(ones.data))
        return normalise_matrix(ones, self.matrix.dtype)[0]

    def matches(self, A: Any, dtype: np.dtype[Any]) -> bool:
        # A bytearray compares by memcmp, which stops at the first difference.
        data, indices, indptr = self.contents
        return (
            self.storage_key == get_storage_key(A, dtype)
            and data == np.ascontiguousarray(A.data)
            and indices == np.ascontiguousarray(A.indices)
            and indptr == np.ascontiguousarray(A.indptr)
        )


@kernel
def measure_drift(A: Csr, B: Csr, row_norms: FloatArray) -> tuple[float, int]:
    """Return the drift, and the count of the entries of A that B lacks.

    The drift is the root mean square of ‖row i of A − B‖₁ / row_norms[i]. It is 0 only if A = B.
    """
    n, squares, unmatched_count, has_changed = len(row_norms), 0.0, 0, False
    for i in range(n):
        q, end, change = signed(B.indptr[i]), signed(B.indptr[i + 1]), 0.0
        for p in range(A.indptr[i], A.indptr[i + 1]):
            while q < end and B.indices[q] < A.indices[p]:
                change, q = change + fast_abs(B.data[q]), q + 1
            if q < end and B.indices[q] == A.indices[p]:
                change, q = change + fast_abs(A.data[p] - B.data[q]), q + 1
            else:
                change, unmatched_count = change + fast_abs(A.data[p]), unmatched_count + 1
        for rest in range(q, end):
            change += fast_abs(B.data[rest])
        has_changed |= change != 0
        squares += fast_min(change / fast_max(row_norms[i], 1e-300), 2.0) ** 2
    drift = fast_max(np.sqrt(squares / n), 1e-30) if has_changed else 0.0
    return drift, unmatched_count
