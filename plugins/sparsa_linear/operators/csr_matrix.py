"""A matrix as actions see it."""

import time
import zlib
from functools import cache, cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsa_linear.analysis.m_matrix import fill_signed_row_norms
from sparsa_linear.analysis.summary import MatrixSummary, summarise_matrix
from sparsa_linear.analysis.values import ASSEMBLY_TOLERANCE
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.core.properties import MatrixProperty
from sparsa_linear.core.protocols import UNIT_ROUNDOFF
from sparsa_linear.kernels import residuals
from sparsa_linear.kernels.csr import (
    Csr,
    FloatArray,
    IndexArray,
    merge_patterns,
    multiply,
    multiply_adjoint,
    transpose,
)
from sparsa_linear.operators import validation
from sparsa_linear.operators.cpu_operator import CpuOperator
from sparsa_linear.operators.null_space import MAX_ZERO_SUM, ConstantNullSpace, find_null_space


@cache
def decode_facts(bits: int) -> frozenset[str]:
    return frozenset(fact.value for fact in MatrixProperty if bits & fact.bit)


class Matrix(CpuOperator):
    """A square matrix in sorted CSR with no stored zeros, as actions receive it.

    Its arrays must not be changed.

    Attributes
    ----------
    n, nnz : int
        The numbers of rows and of stored entries.
    dtype : numpy.dtype
        float64 or complex128.
    facts : frozenset of str
        The matrix properties that hold.
    limits : ResourceLimits
        The limits of the present solve. An action calls `limits.reserve(bytes)` before a large
        allocation, and `limits.check_time()` during long work.
    """

    roundoff = UNIT_ROUNDOFF
    has_extended_precision = True
    # The by-products of the transform that made this matrix.
    cached_transpose: Csr | None = None
    subdomain_bounds: IndexArray | None = None
    analysis: object = None
    feature_seconds = 0.0

    def __init__(
        self, csr: Csr, limits: ResourceLimits, summary: MatrixSummary | None = None
    ) -> None:
        super().__init__(len(csr.indptr) - 1, len(csr.data), csr.data.dtype, limits)
        self.csr = csr
        if summary is None:
            self.start_threads()
            start = time.perf_counter()
            summary = summarise_matrix(csr)
            self.feature_seconds = time.perf_counter() - start
        self.summary, self.features, self.row_norms = summary, summary.features, summary.row_norms
        self.facts = decode_facts(summary.facts)
        if summary.min_row_sum > ASSEMBLY_TOLERANCE or summary.row_margin > MAX_ZERO_SUM:
            vars(self)["null_space"] = None

    @property
    def dominance_margins(self) -> tuple[float, float]:
        return self.summary.row_margin, self.summary.column_margin

    @cached_property
    def null_space(self) -> ConstantNullSpace | None:
        return find_null_space(self.csr, self.row_norms, "symmetric" in self.facts)

    @property
    def sweep_bounds(self) -> IndexArray:
        """The bounds of the row ranges that threads can sweep in parallel, and of the separator."""
        bounds = self.subdomain_bounds
        return np.array([0, self.n, self.n]) if bounds is None else bounds

    @property
    def is_own_transpose(self) -> bool:
        """Whether values and pattern are symmetric. A negligible entry may lack its transpose."""
        return "equals_transpose" in self.facts and "symmetric_pattern" in self.facts

    def multiply(self, x: FloatArray, out: FloatArray) -> None:
        """Compute a product with the matrix.

        Parameters
        ----------
        x : ndarray
            A contiguous vector of the matrix's size and dtype.
        out : ndarray
            Another such vector, which is overwritten with Ax.
        """
        multiply(*self.csr, x, out, False)

    def multiply_and_dot(self, x: FloatArray, out: FloatArray) -> Any:
        return multiply(*self.csr, x, out, True)

    def multiply_adjoint(self, y: FloatArray, out: FloatArray) -> None:
        multiply_adjoint(self.csr, y, out)

    def compute_residual(
        self, b: FloatArray, x: FloatArray, is_extended: bool
    ) -> tuple[FloatArray, FloatArray]:
        r, magnitudes = np.empty(self.n, self.dtype), np.empty(self.n)
        if is_extended:
            residuals.compute_extended_residual(*self.csr, b, x, r.view(np.float64), magnitudes)
        else:
            residuals.compute_residual(*self.csr, b, x, r, magnitudes)
        return r, magnitudes

    def build_positive_rhs(self) -> FloatArray | None:
        if self.dtype.kind == "c":
            return None
        dominant_count = fill_signed_row_norms(*self.csr, self.row_norms, rhs := np.empty(self.n))
        is_column_dominant = self.summary.column_margin > -ASSEMBLY_TOLERANCE * self.row_norms[0]
        return rhs if dominant_count >= (0 if is_column_dominant else self.n / 2) else None

    def get_vector_layout(self) -> tuple[int, int]:
        """Return the unknowns of each node, and the stride between them. A hint takes priority."""
        block_size = self.hints.block or self.summary.block
        return block_size, self.summary.component_stride if block_size == self.summary.block else 1

    def list_components(self) -> IndexArray:
        """Return the component of each unknown of a vector field. A scalar field has none."""
        block_size, stride = self.get_vector_layout()
        return (np.arange(self.n if block_size > 1 else 0) // stride % block_size).astype(np.uint8)

    def list_nodes(self) -> IndexArray:
        """Return the node of each unknown."""
        block_size, stride = self.get_vector_layout()
        return np.arange(self.n) % stride if stride > 1 else np.arange(self.n) // block_size

    def compute_digest(self) -> str:
        """Return a checksum of the column indices and the values."""
        return f"{zlib.crc32(self.csr.data.data, zlib.crc32(self.csr.indices.data)):08x}"

    def merge_with_transpose(self) -> tuple[Csr, FloatArray]:
        """Return A on the pattern of A + Aᵀ, and the values of Aᵀ on that pattern."""
        if self.is_own_transpose:
            return self.csr, self.csr.data
        transposed = self.cached_transpose or transpose(self.csr)
        if "symmetric_pattern" in self.facts:
            return self.csr, transposed.data
        return merge_patterns(self.csr, transposed)

    def get_symmetric_pattern(self) -> Csr:
        """Return a matrix with the pattern of A + Aᵀ."""
        return self.csr if "symmetric_pattern" in self.facts else self.merge_with_transpose()[0]

    def to_scipy(self) -> sp.csr_array:
        """Return the matrix in SciPy's form.

        Returns
        -------
        scipy.sparse.csr_array
            A view that shares the arrays. Copy it before any change.
        """
        return as_scipy(sp.csr_array, self.csr)


def build_matrix(A: Any) -> Matrix:
    """Validate, normalise and analyse the caller's matrix. It may be scaled by a power of two."""
    A = validation.as_numeric_array(A, "A")
    if not validation.check_square(A):
        raise ValueError("A is empty: it has no rows.")
    csr, _ = validation.normalise_matrix(A, validation.get_working_dtype(A))
    return Matrix(csr, ResourceLimits())


def as_scipy(matrix_type: Any, arrays: Csr) -> Any:
    """Return sorted square `arrays` as a SciPy matrix. As a CSC type, that is their transpose."""
    indptr, indices, data = arrays
    shape = (len(indptr) - 1,) * 2
    matrix = matrix_type((data, indices.view(np.int32), indptr.view(np.int32)), shape)
    matrix.has_canonical_format = True
    return matrix
