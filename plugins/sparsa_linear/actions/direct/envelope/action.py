"""The action that builds an envelope factorisation."""

from functools import partial

import numpy as np

from sparsa_linear.actions.direct.envelope.elimination import factorise_envelope_numeric
from sparsa_linear.actions.direct.envelope.layout import compute_layout
from sparsa_linear.actions.direct.envelope.substitution import solve_envelope_factors
from sparsa_linear.actions.direct.static_pivots import estimate_pivot_scales
from sparsa_linear.core.limits import DENSE_RATE
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.simd.lanes import LANES
from sparsa_linear.operators.csr_matrix import Matrix

ENVELOPE_RATE = DENSE_RATE / 10
"""Operations per second. The kernel is single-threaded, and its tiles are small."""


def build_envelope(A: Matrix) -> Preconditioner:
    """Return the exact factorisation of `A` within its envelope, in the current ordering."""
    block_count = -(-A.n // LANES)
    panels = np.empty((1 if "equals_transpose" in A.facts else 2, block_count, 2), np.int64)
    entry_count, work = compute_layout(A.csr.indptr, A.csr.indices, panels)
    A.limits.reserve(entry_count * A.dtype.itemsize, work / ENVELOPE_RATE)
    factors = panels, np.empty(entry_count, A.dtype), np.empty(LANES * block_count, A.dtype)
    A.limits.run_in_slices(
        factorise_envelope_numeric, block_count, *A.csr, estimate_pivot_scales(A), *factors
    )
    return Preconditioner(partial(solve_envelope_factors, *factors), entry_count, True)
