"""Recognise the sign pattern of an M-matrix."""

import numpy as np

from sparsa import kernel
from sparsa_linear.kernels.csr import FloatArray, IndexArray


@kernel
def fill_signed_row_norms(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    row_norms: FloatArray,
    out: FloatArray,
) -> int:
    """Overwrite `out` with `row_norms`, signed as the diagonal, and count the dominant rows.

    Return −1 unless every off-diagonal entry has the opposite sign to its row's diagonal entry.
    """
    dominant_count = 0
    for row in range(len(out)):
        diagonal, positive_count = 0.0, 0
        for k in range(indptr[row], indptr[row + 1]):
            positive_count += data[k] > 0
            diagonal = data[k] if indices[k] == row else diagonal
        negative_count = np.int64(indptr[row + 1] - indptr[row]) - positive_count
        if diagonal == 0 or (positive_count if diagonal > 0 else negative_count) > 1:
            return -1
        out[row] = row_norms[row] if diagonal > 0 else -row_norms[row]
        dominant_count += abs(diagonal) > (0.5 - 1e-13) * row_norms[row]
    return dominant_count
