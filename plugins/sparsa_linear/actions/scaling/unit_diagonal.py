"""Scale rows and columns symmetrically, so that each nonzero diagonal entry has magnitude 1."""

import numpy as np

from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import get_diagonal
from sparsa_linear.operators.csr_matrix import Matrix


def scale_to_unit_diagonal(A: Matrix) -> Transform:
    magnitudes = np.abs(get_diagonal(A.csr))
    magnitudes[magnitudes == 0] = 1
    scale = 1 / np.sqrt(magnitudes)
    return Transform(scale, scale)
