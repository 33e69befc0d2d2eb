"""The calling conventions that scikit-sparse's CHOLMOD and UMFPACK bindings share."""

import warnings

import numpy as np
import scipy.sparse as sp

from sparsa_linear.operators.csr_matrix import Matrix


def copy_transpose(A: Matrix) -> sp.csc_array:
    """Return Aᵀ in CSC format, in new arrays, since the bindings reject read-only buffers.

    Its indices have 64 bits, because their type also bounds the size of the factors.
    """
    indptr, indices, data = A.csr
    arrays = data.copy(), indices.astype(np.int64), indptr.astype(np.int64)
    return sp.csc_array(arrays, shape=(A.n, A.n))


def ignore_warnings(category: type[Warning]) -> None:
    """Ignore warnings of `category` in calls from sparsa, which estimates the error itself.

    The filter is permanent because `warnings.catch_warnings` is not thread-safe.
    """
    warnings.filterwarnings("ignore", category=category, module=r"sparsa_linear\.")
