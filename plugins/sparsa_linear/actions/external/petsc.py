"""MUMPS and hypre's BoomerAMG through petsc4py, on this process alone."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

from sparsa import Failure
from sparsa_linear.actions.external.forking import limit_threads_after_fork
from sparsa_linear.actions.external.superlu import reserve_for_lu
from sparsa_linear.actions.ordering.structural_rank import require_full_rank
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators.csr_matrix import Matrix

LOCK = threading.RLock()
"""PETSc is not thread-safe. A finaliser may run in the thread that holds the lock."""
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
IS_REAL_BUILD = np.dtype(PETSc.ScalarType).kind == "f"
HIERARCHY_ENTRY_RATIO = 4
"""An estimate of the entries of hypre's hierarchy per entry of A. PETSc does not report them."""
# Indices into MUMPS's arrays ICNTL and INFOG.
ICNTL_EXTRA_WORKSPACE_PERCENT, INFOG_STATUS, INFOG_ENTRY_COUNT = 14, 1, 29
MUMPS_ERROR_MESSAGES = {
    -9: "pivoting exceeded its workspace",
    -10: "A is singular",
    -13: "it ran out of memory",
}


def build_preconditioner(A: Matrix, package: str) -> Preconditioner:
    """Set up `package`, which is "mumps" or "hypre", for `A`."""
    if not PETSc.Sys.hasExternalPackage(package):
        raise Failure(f"this PETSc was built without {package}")
    if package == "mumps":
        require_full_rank(A)
        # petsc4py cannot stop between MUMPS's analysis and its factorisation.
        reserve_for_lu(A, 2.0 if needs_real_blocks(A.dtype) else 0.5 if is_symmetric(A) else 1.0)
    elif "nonzero_diagonal" in A.facts:
        A.limits.reserve(HIERARCHY_ENTRY_RATIO * A.nnz * (48 if needs_real_blocks(A.dtype) else 12))
    else:
        raise Failure("hypre needs a diagonal without zeros")
    return Setup(A, package).create_preconditioner(A)


def needs_real_blocks(dtype: np.dtype[Any]) -> bool:
    """Return whether entries of `dtype` become real 2 × 2 blocks, as in a real build of PETSc."""
    return IS_REAL_BUILD and dtype.kind == "c"


def is_symmetric(A: Matrix) -> bool:
    return ("hermitian" if needs_real_blocks(A.dtype) else "equals_transpose") in A.facts


def convert_to_csr_arrays(A: Matrix) -> tuple[Any, Any, Any]:
    """Return `indptr`, `indices` and `data` of `A`, in the types of this build of PETSc."""
    B = A.to_scipy()
    if needs_real_blocks(A.dtype):
        blocks = np.stack((B.data.real, -B.data.imag, B.data.imag, B.data.real), axis=1)
        B = sp.bsr_array((blocks.reshape(-1, 2, 2), B.indices, B.indptr), (2 * A.n,) * 2).tocsr()
    indptr, indices = (array.astype(PETSc.IntType, copy=False) for array in (B.indptr, B.indices))
    return indptr, indices, B.data.astype(PETSc.ScalarType, copy=False)


class Setup:
    """PETSc's objects for one pattern. They store the values of one matrix at a time."""

    def __init__(self, A: Matrix, package: str) -> None:
        self.package, self.dtype, self.is_symmetric = package, A.dtype, is_symmetric(A)
        self.current_matrix: Matrix | None = None
        arrays, block_size = convert_to_csr_arrays(A), 2 if needs_real_blocks(A.dtype) else 1
        with guard_native_call():
            self.matrix, self.pc = PETSc.Mat(), PETSc.PC()
            self.matrix.createAIJ(block_size * A.n, block_size, csr=arrays, comm=PETSc.COMM_SELF)
            self.x, self.b = self.matrix.createVecs()
            petsc_objects = self.pc, self.x, self.b, self.matrix
            weakref.finalize(self, destroy_objects, *petsc_objects).atexit = False
            self.create_pc()
            self.run_setup(A)

    def create_pc(self) -> None:
        """Give `self.pc` a new native object for `self.package`."""
        self.pc.create(PETSc.COMM_SELF).setOperators(self.matrix)
        if self.package == "hypre":
            self.pc.setType("hypre")
            self.pc.setHYPREType("boomeramg")
        else:
            self.matrix.setOption(PETSc.Mat.Option.SYMMETRIC, self.is_symmetric)
            self.pc.setType("cholesky" if self.is_symmetric else "lu")
            self.pc.setFactorSolverType("mumps")
            self.pc.setFactorSetUpSolverType()
            self.pc.getFactorMatrix().setMumpsIcntl(ICNTL_EXTRA_WORKSPACE_PERCENT, 100)

    def run_setup(self, A: Matrix) -> None:
        self.pc.setUp()
        if self.package == "mumps":
            status = self.pc.getFactorMatrix().getMumpsInfog(INFOG_STATUS)
            if status < 0:
                raise Failure(f"MUMPS: {MUMPS_ERROR_MESSAGES.get(status, f'error {status}')}")
        self.current_matrix = A

    def ensure_setup(self, A: Matrix) -> None:
        """Run the set-up for `A` unless it is current, as it is not after a refresh."""
        if self.current_matrix is not A:
            if self.current_matrix is None:  # After an error, PETSc never calls MUMPS again.
                self.pc.destroy()
                self.create_pc()
            self.current_matrix = None
            self.matrix.setValuesCSR(*convert_to_csr_arrays(A))
            self.matrix.assemble()
            self.run_setup(A)

    def create_preconditioner(self, A: Matrix) -> Preconditioner:
        apply = partial(self.apply_operation, A, self.pc.apply)
        if self.package == "hypre":
            return Preconditioner(apply, HIERARCHY_ENTRY_RATIO * A.nnz)
        apply_transpose = (
            apply if self.is_symmetric else partial(self.apply_operation, A, self.pc.applyTranspose)
        )
        with guard_native_call():
            self.ensure_setup(A)
            entry_count = self.pc.getFactorMatrix().getMumpsInfog(INFOG_ENTRY_COUNT)
        return Preconditioner(
            apply,
            # MUMPS reports a large count as a negative number of millions.
            entry_count if entry_count >= 0 else -1e6 * entry_count,
            exact=True,
            # In blocks, the transpose is the adjoint.
            adjoint=apply_transpose
            if IS_REAL_BUILD
            else lambda r: apply_transpose(r.conj()).conj(),
            refresh=self.update_factors,
        )

    def update_factors(self, A: Matrix) -> Preconditioner:
        if A.dtype != self.dtype or (self.is_symmetric and not is_symmetric(A)):
            return build_preconditioner(A, self.package)
        return self.create_preconditioner(A)

    def apply_operation(self, A: Matrix, operation: Any, r: FloatArray) -> FloatArray:
        """Apply `operation`, a method of `self.pc`, to `r` with the set-up for `A`."""
        is_blocked = needs_real_blocks(self.dtype)
        with guard_native_call():
            self.ensure_setup(A)
            self.b.array_w[:] = np.ascontiguousarray(r, complex).view(float) if is_blocked else r
            operation(self.b, self.x)
            x = self.x.array_r
            if is_blocked:
                return np.array(x, float).view(complex)
            return np.array(x if self.dtype.kind == "c" else x.real, self.dtype)


def destroy_objects(*objects: Any) -> None:
    with LOCK:
        for petsc_object in objects:
            petsc_object.destroy()


@contextmanager
def guard_native_call() -> Iterator[None]:
    """Lock PETSc, limit the threads of a forked child, and convert errors to `Failure`."""
    with LOCK, limit_threads_after_fork():
        try:
            yield
        except PETSc.Error as error:
            raise Failure(f"PETSc: {' '.join(str(error).splitlines()[-1:])}") from error
