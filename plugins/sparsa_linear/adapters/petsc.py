"""PETSc objects of type `python`, on one process: `-ksp_type python -ksp_python_type` with
`sparsa_linear.adapters.petsc.KSP`, and likewise `PC`.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

from sparsa_linear.sequences.operators import preconditioner
from sparsa_linear.sequences.solver import Solver, correct_solution


def _convert_to_scipy(matrix: Any) -> sp.csr_array:
    """Return a CSR copy of the sequential PETSc `matrix`."""
    if matrix.getComm().getSize() > 1:
        raise ValueError("sparsa solves on one process. With MPI, use petsc_options(route).")
    if matrix.getType() != PETSc.Mat.Type.SEQAIJ:
        matrix = matrix.convert(PETSc.Mat.Type.SEQAIJ, PETSc.Mat())
    return sp.csr_array(matrix.getValuesCSR()[::-1], shape=matrix.getSize())


class KSP:
    """The context of a PETSc KSP of type `python`, which solves and verifies the system.

    Parameters
    ----------
    **options
        The keyword arguments of `Solver`. By default, `rtol` is that of the KSP.
    """

    def __init__(self, **options: Any) -> None:
        self.options = options
        self.solver: Solver | None = None
        self.rtol = 0.0
        self.probe: Any = None
        self.fingerprint: object = None

    def create(self, ksp: Any) -> None:
        # PETSc would set up its default, an ILU that nothing uses and that may break down.
        ksp.getPC().setType(PETSc.PC.Type.NONE)

    def solve(self, ksp: Any, b: Any, x: Any) -> None:
        if self.solver is None or ksp.rtol != self.rtol:
            self.rtol = ksp.rtol
            self.solver = Solver(**{"rtol": max(ksp.rtol, 1e-16)} | self.options)
        self._update_matrix(ksp.getOperators()[0])
        if ksp.getInitialGuessNonzero():
            result = correct_solution(self.solver, self.A, b.array_r, x.array_r)
        else:
            result = self.solver.solve(self.A, b.array_r)
        x.array[:] = result.x
        ksp.setIterationNumber(sum(len(attempt.residuals) for attempt in result.attempts))
        ksp.setResidualNorm(result.residual * b.norm())
        reasons = PETSc.KSP.ConvergedReason
        ksp.setConvergedReason(
            reasons.CONVERGED_RTOL if result.usable else reasons.DIVERGED_BREAKDOWN
        )

    def _update_matrix(self, matrix: Any) -> None:
        """Copy `matrix` if it has changed, since the copy is slow.

        PETSc's state counter misses writes through shared arrays, so a product is compared too.
        """
        if self.probe is None or self.probe.getSizes() != matrix.getSizes()[1]:
            self.probe, self.product = matrix.createVecs()
            self.probe.array[:] = np.random.default_rng(0).uniform(1, 2, len(self.probe.array_r))
            self.fingerprint = None
        matrix.mult(self.probe, self.product)
        if (
            fingerprint := (matrix.id, matrix.stateGet(), self.product.array_r.tobytes())
        ) != self.fingerprint:
            self.A, self.fingerprint = _convert_to_scipy(matrix), fingerprint


class PC:
    """The context of a PETSc PC of type `python`, for any of PETSc's Krylov methods.

    Parameters
    ----------
    **options
        The keyword arguments of `preconditioner`.
    """

    def __init__(self, **options: Any) -> None:
        self.options = options

    def setUp(self, pc: Any) -> None:
        self.M = preconditioner(_convert_to_scipy(pc.getOperators()[1]), **self.options)

    def apply(self, pc: Any, r: Any, z: Any) -> None:
        z.array[:] = self.M.matvec(r.array_r)
