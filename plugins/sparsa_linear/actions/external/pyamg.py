"""One V-cycle of PyAMG's multigrid methods."""

from functools import partial
from typing import Any

import numpy as np
import pyamg

from sparsa import Failure
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.operators.csr_matrix import Matrix

TARGET_COARSE_SIZE = 100
MAX_COARSE_SIZE = 1000
SETUP_ENTRIES_PER_SECOND = 1e7
"""An estimate. A set-up cannot be cancelled, so it is refused if it would exceed `time_limit`."""
MAX_OPERATIONS_PER_ENTRY = 20_000
"""The coarse matrices of a graph that is no mesh become dense."""
# One forward and one backward sweep make a symmetric cycle at half the default's cost.
CYCLE_OPTIONS = {
    "presmoother": ("gauss_seidel", {"sweep": "forward"}),
    "postsmoother": ("gauss_seidel", {"sweep": "backward"}),
    "max_coarse": TARGET_COARSE_SIZE,
}


def build_smoothed_aggregation(A: Matrix) -> Preconditioner:
    # Local weights need no spectral radius, whose estimate would draw on NumPy's global generator.
    return build_v_cycle(
        A,
        pyamg.smoothed_aggregation_solver,
        symmetry="hermitian" if "hermitian" in A.facts else "symmetric",
        smooth=("jacobi", {"weighting": "local"}),
        improve_candidates=None,
        B=A.hints.near_null,
    )


def build_ruge_stuben(A: Matrix) -> Preconditioner:
    if A.dtype.kind != "c":
        # The classical interpolation prints from C++ on some matrices, and this one never does.
        return build_v_cycle(A, pyamg.ruge_stuben_solver, interpolation="direct")
    # This method is real only. Rotate the diagonal towards the real axis, and take the real part.
    phase = np.sign(A.to_scipy().diagonal().sum().conjugate()) or 1
    M = build_ruge_stuben(Matrix(A.csr._replace(data=(phase * A.csr.data).real.copy()), A.limits))
    return M._replace(
        apply=lambda r: phase * (M.apply(r.real.copy()) + 1j * M.apply(r.imag.copy()))
    )


def build_v_cycle(A: Matrix, method: Any, **options: Any) -> Preconditioner:
    """Return one V-cycle of the hierarchy that PyAMG's `method` builds for `A` with `options`."""
    A.limits.reserve(6 * A.nnz * (A.dtype.itemsize + 4), A.nnz / SETUP_ENTRIES_PER_SECOND)
    set_up = partial(method, A.to_scipy().copy(), **CYCLE_OPTIONS, **options)
    hierarchy = A.limits.run_interruptibly(MAX_OPERATIONS_PER_ENTRY * A.nnz, set_up)
    if (row_count := hierarchy.levels[-1].A.shape[0]) > MAX_COARSE_SIZE:
        raise Failure(f"multigrid cannot coarsen this matrix below {row_count:,} rows")
    apply = hierarchy.aspreconditioner().matvec
    return Preconditioner(apply, sum(3 * level.A.nnz for level in hierarchy.levels))
