"""Division by the diagonal: exact for a diagonal matrix, and Jacobi's preconditioner otherwise."""

from functools import partial

import numpy as np

from sparsa import kernel
from sparsa.threads import in_parts, parts_for, span
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import FloatArray, get_diagonal
from sparsa_linear.kernels.vectors import MIN_ELEMENTS_PER_THREAD
from sparsa_linear.operators.csr_matrix import Matrix


def build_jacobi(A: Matrix) -> Preconditioner:
    """Return the preconditioner M = diag(A)."""
    inverse_diagonal = 1 / get_diagonal(A.csr)
    apply = partial(apply_jacobi, inverse_diagonal)
    adjoint = partial(apply_jacobi, inverse_diagonal.conj()) if A.dtype.kind == "c" else apply
    return Preconditioner(apply, A.n, "diagonal" in A.facts, adjoint)


@in_parts
def apply_jacobi_chunk(
    chunk_index: int, chunk_count: int, inverse_diagonal: FloatArray, r: FloatArray, z: FloatArray
) -> None:
    """Overwrite this chunk of `z` with `inverse_diagonal` times `r`."""
    for i in range(*span(chunk_index, chunk_count, len(r))):
        z[i] = inverse_diagonal[i] * r[i]


@kernel
def apply_jacobi(inverse_diagonal: FloatArray, r: FloatArray) -> FloatArray:
    """Return `inverse_diagonal` times `r`. Each thread reads the chunk of `r` in its own cache."""
    z = np.empty(len(r), r.dtype)
    apply_jacobi_chunk(parts_for(len(r), MIN_ELEMENTS_PER_THREAD), inverse_diagonal, r, z)
    return z
