"""The pseudo-inverse, for singular systems: Tikhonov's regularisation, by its augmented system

    ⎡δI   A ⎤ ⎡s⎤   ⎡r⎤
    ⎣Aᴴ  −δI⎦ ⎣x⎦ = ⎣0⎦,   so that x = (AᴴA + δ²I)⁻¹Aᴴr.

It is nonsingular for any A. Refinement then converges to the minimum-norm least-squares solution.
"""

import numpy as np
import scipy.sparse as sp

from sparsa_linear.actions.external.superlu import factorise_superlu, reserve_for_lu
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators.csr_matrix import Matrix

REGULARISATION = 1e-12


def build_pseudo_inverse(A: Matrix) -> Preconditioner:
    """Return the regularised pseudo-inverse of `A`, and record whether `A` is singular."""
    reserve_for_lu(A, scale=4)
    B = A.to_scipy()
    shift = REGULARISATION * (np.abs(B.data).max(initial=0) or 1) * sp.eye_array(A.n)
    factors = factorise_superlu(
        sp.block_array([[shift, B], [B.conj().T, -shift]], format="csc"),
        "colamd",
        0.1,
        limits=A.limits,
    )

    def apply_pseudo_inverse(r: FloatArray) -> FloatArray:
        return factors.solve(np.concatenate([r, np.zeros_like(r)]))[A.n :]

    # A⁺Av differs from v if v has a component in the null space.
    test_vector = np.random.default_rng(0).standard_normal(A.n).astype(A.dtype)
    deviation = np.abs(apply_pseudo_inverse(B @ test_vector) - test_vector).max()
    is_singular = bool(deviation > 1e-3 / np.sqrt(A.n))
    return Preconditioner(apply_pseudo_inverse, factors.nnz, exact=True, singular=is_singular)
