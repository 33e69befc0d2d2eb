"""MKL PARDISO. pypardiso finds the library, but its own wrapper takes only real numbers."""

import ctypes
import threading
import weakref
from enum import Enum, IntEnum
from functools import partial

import numpy as np
import pypardiso

from sparsa import Failure
from sparsa_linear.actions.external.forking import limit_threads_after_fork
from sparsa_linear.actions.ordering.structural_rank import require_full_rank
from sparsa_linear.core.limits import DENSE_RATE
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import FloatArray, IndexArray
from sparsa_linear.operators.csr_matrix import Matrix

MKL = pypardiso.ps.libmkl
# A subscript makes a new function object, whose argument types pypardiso does not share.
PARDISO = MKL["pardiso"]
PARDISO.argtypes, PARDISO.restype = [ctypes.c_void_p] * 16, None

# Zero-based indices into iparm.
CUSTOM_SETTINGS, ORDERING, PERTURBATION, SCALING, ADJOINT, MATCHING = 0, 1, 9, 10, 11, 12
ANALYSIS_KB, PERMANENT_KB, FACTORS_KB, ENTRY_COUNT, MEGAFLOP_COUNT = 14, 15, 16, 17, 18
TWO_BY_TWO_PIVOTS, REPRODUCIBLE_THREAD_COUNT, ZERO_BASED_INDEXING = 20, 33, 34
ORDERING_CODES = {"mmd": 0, "metis": 2}
ZERO_PIVOT_ERROR = -4
ERROR_MESSAGES = {
    -2: "it ran out of memory",
    ZERO_PIVOT_ERROR: "a pivot is zero",
    -8: "32-bit indices overflow",
}


class Phase(IntEnum):
    ANALYSE = 11
    FACTORISE = 22
    SOLVE = 33
    RELEASE = -1


class MatrixType(Enum):
    """PARDISO's `mtype`, for real and for complex entries."""

    DEFINITE = (2, 4)
    HERMITIAN = (-2, -4)
    SYMMETRIC = (-2, 6)
    GENERAL = (11, 13)


class NotDefiniteError(Failure):
    """The Cholesky factorisation met a pivot that is not positive."""


def build_preconditioner(A: Matrix, order: str) -> Preconditioner:
    """Analyse `A` with the fill-reducing ordering `order`, and factorise it."""
    require_full_rank(A)  # PARDISO crashes on an empty row.
    return Factorisation(A, classify_matrix(A), order).update_factors(A)


def classify_matrix(A: Matrix) -> MatrixType:
    """Return the most specific type that `A` may have. Only factorising proves it definite."""
    if "hermitian" in A.facts:
        return MatrixType.DEFINITE if "one_signed_diagonal" in A.facts else MatrixType.HERMITIAN
    return MatrixType.SYMMETRIC if "equals_transpose" in A.facts else MatrixType.GENERAL


class Factorisation:
    """The analysis of one pattern, and the factors of one set of values at a time."""

    def __init__(self, A: Matrix, matrix_type: MatrixType, order: str) -> None:
        self.matrix_type, self.order, self.dtype = matrix_type, order, A.dtype
        self.classified_type = classify_matrix(A)
        self.is_general = matrix_type is MatrixType.GENERAL
        self.lock = threading.Lock()
        self.factorised_values: FloatArray | None = None
        indptr, indices = A.csr.indptr.view(np.int32), A.csr.indices.view(np.int32)
        if not self.is_general:
            indptr, indices, self.source_indices = extract_upper_triangle(indptr, indices)
        iparm = self.iparm = np.zeros(64, np.int32)
        iparm[[CUSTOM_SETTINGS, TWO_BY_TWO_PIVOTS, ZERO_BASED_INDEXING]] = 1
        iparm[ORDERING], iparm[PERTURBATION] = ORDERING_CODES[order], 13 if self.is_general else 8
        if self.is_general or "nonzero_diagonal" not in A.facts:
            iparm[[SCALING, MATCHING]] = 1
        iparm[REPRODUCIBLE_THREAD_COUNT] = MKL.MKL_Get_Max_Threads()
        # -1 requests a count. Counting operations takes time, and only a deadline needs it.
        iparm[ENTRY_COUNT], iparm[MEGAFLOP_COUNT] = -1, -1 if A.limits.has_deadline else 0
        real_mtype, complex_mtype = matrix_type.value
        mtype = complex_mtype if A.dtype.kind == "c" else real_mtype
        self.run_phase = partial(call_pardiso, np.zeros(64, np.intp), mtype, indptr, indices, iparm)
        weakref.finalize(self, self.run_phase, Phase.RELEASE).atexit = False
        self.run_phase(Phase.ANALYSE, self.extract_values(A)[0])
        kilobytes = max(int(iparm[ANALYSIS_KB]), int(iparm[PERMANENT_KB]) + int(iparm[FACTORS_KB]))
        A.limits.reserve(1024 * kilobytes, 1e6 * iparm[MEGAFLOP_COUNT] / DENSE_RATE)

    def extract_values(self, A: Matrix) -> tuple[FloatArray, float]:
        """Return the stored values of ±`A`, and that sign. Cholesky needs a positive diagonal."""
        if self.is_general:
            return A.csr.data, 1.0
        values = np.append(A.csr.data, 0)[self.source_indices]
        if self.matrix_type is MatrixType.DEFINITE and values[0].real < 0:
            return -values, -1.0
        return values, 1.0

    def update_factors(self, A: Matrix) -> Preconditioner:
        """Factorise `A`, with a new analysis if its type is not the analysed one."""
        has_other_type = not self.is_general and classify_matrix(A) is not self.classified_type
        if has_other_type or A.dtype != self.dtype:
            return build_preconditioner(A, self.order)
        try:
            return self.factorise_matrix(A)
        except NotDefiniteError:
            return Factorisation(A, MatrixType.HERMITIAN, self.order).factorise_matrix(A)

    def factorise_matrix(self, A: Matrix) -> Preconditioner:
        values, sign = self.extract_values(A)
        with self.lock:
            self.ensure_factors(values)
        solve_system = partial(self.solve_system, values, sign)

        def solve_adjoint(r: FloatArray) -> FloatArray:
            if self.matrix_type is MatrixType.SYMMETRIC:
                return solve_system(r.conj()).conj()
            return solve_system(r, adjoint=self.is_general)

        entry_count = int(self.iparm[ENTRY_COUNT]) % 2**32
        return Preconditioner(
            solve_system,
            entry_count,
            exact=True,
            adjoint=solve_adjoint,
            refresh=self.update_factors,
        )

    def ensure_factors(self, values: FloatArray) -> None:
        """Factorise `values` unless their factors are current, as they are not after a refresh."""
        if self.factorised_values is not values:
            self.factorised_values = None
            self.run_phase(Phase.FACTORISE, values)
            self.factorised_values = values

    def solve_system(
        self, values: FloatArray, sign: float, r: FloatArray, adjoint: bool = False
    ) -> FloatArray:
        """Return A⁻¹r, or A⁻ᴴr if `adjoint`, where A has the entries `sign` × `values`."""
        x = np.empty(len(r), self.dtype)
        with self.lock:
            self.ensure_factors(values)
            self.iparm[ADJOINT] = int(adjoint)
            self.run_phase(Phase.SOLVE, values, np.ascontiguousarray(r, self.dtype), x)
            self.iparm[ADJOINT] = 0
        return x if sign > 0 else -x


def extract_upper_triangle(
    indptr: IndexArray, indices: IndexArray
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return `indptr` and `indices` of the upper triangle, with every diagonal entry stored.

    The third array gives each entry's index in the input, or -1 for an added diagonal entry.
    """
    row_count = len(indptr) - 1
    rows = np.repeat(np.arange(row_count, dtype=np.int32), np.diff(indptr))
    upper_entries, diagonal_entries = (
        np.flatnonzero(indices > rows),
        np.flatnonzero(indices == rows),
    )
    diagonal_sources = np.full(row_count, -1)
    diagonal_sources[rows[diagonal_entries]] = diagonal_entries
    row_starts = np.searchsorted(upper_entries, indptr)
    return (
        (row_starts + np.arange(row_count + 1)).astype(np.int32),
        np.insert(indices[upper_entries], row_starts[:-1], np.arange(row_count)),
        np.insert(upper_entries, row_starts[:-1], diagonal_sources),
    )


def call_pardiso(
    handle: IndexArray,
    mtype: int,
    indptr: IndexArray,
    indices: IndexArray,
    iparm: IndexArray,
    phase: Phase,
    values: FloatArray | None = None,
    b: FloatArray | None = None,
    x: FloatArray | None = None,
) -> None:
    """Run `phase` on `handle`, for one matrix and one right-hand side, with no messages."""
    error = ctypes.c_int32()
    with limit_threads_after_fork():
        PARDISO(
            get_address(handle),
            *map(create_int_pointer, (1, 1, mtype, phase, len(indptr) - 1)),  # maxfct, mnum, ..., n
            *map(get_address, (values, indptr, indices, None)),  # a, ia, ja, perm
            create_int_pointer(1),  # nrhs
            get_address(iparm),
            create_int_pointer(0),  # msglvl
            get_address(b),
            get_address(x),
            ctypes.byref(error),
        )
    if error.value and phase is not Phase.RELEASE:
        is_not_definite = error.value == ZERO_PIVOT_ERROR and mtype in MatrixType.DEFINITE.value
        error_type = NotDefiniteError if is_not_definite else Failure
        raise error_type(f"PARDISO: {ERROR_MESSAGES.get(error.value, f'error {error.value}')}")


def get_address(array: FloatArray | None) -> int | None:
    return None if array is None else array.ctypes.data


def create_int_pointer(value: int) -> object:
    return ctypes.byref(ctypes.c_int32(value))
