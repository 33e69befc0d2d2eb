"""ILU(0): Gaussian elimination on the pattern of A (Meijerink and van der Vorst, 1977).

The modified form adds the dropped fill to the diagonal, so that M and A agree on constant vectors
(Gustafsson, 1978). A relaxation factor slightly below 1 keeps the pivots away from zero.
"""

from functools import partial

import numpy as np

from sparsa import kernel
from sparsa.threads import in_parts, is_flag_set
from sparsa_linear.actions.preconditioners.factors import (
    BreakdownFailure,
    bound_elimination_work,
    build_ldu_preconditioner,
    factorise_with_shift,
)
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import INDEX, Csr, FloatArray, IndexArray, unsigned
from sparsa_linear.kernels.vectors import fast_abs
from sparsa_linear.operators.csr_matrix import Matrix

MIN_RELATIVE_PIVOT = 1e-14


def build_ilu0(A: Matrix, omega: float = 0.0) -> Preconditioner:
    """Return ILU(0) of `A`, with the fraction `omega` of the dropped fill added to the diagonal."""
    A.limits.reserve(A.nnz * (1.5 * A.dtype.itemsize + 4))
    return factorise_with_shift(A, partial(factorise_on_pattern, A, float(omega)))


def factorise_on_pattern(A: Matrix, omega: float, csr: Csr) -> Preconditioner:
    """Factorise `csr` without fill. If `A` may be definite, a pivot's sign must not change."""
    may_be_definite = A.facts >= {"hermitian", "one_signed_diagonal"}
    subdomain_bounds = A.sweep_bounds
    values = np.empty_like(csr.data)
    work = bound_elimination_work(csr.indptr)
    row = A.limits.run_cancellable(
        work, factorise_ilu0_numeric, csr, subdomain_bounds, values, omega, may_be_definite
    )
    if row >= 0 and omega:  # Plain ILU(0) is a better preconditioner than a shifted one.
        row = A.limits.run_cancellable(
            work, factorise_ilu0_numeric, csr, subdomain_bounds, values, 0.0, may_be_definite
        )
    if row >= 0:
        raise BreakdownFailure(row)
    return build_ldu_preconditioner(Csr(csr.indptr, csr.indices, values), subdomain_bounds)


@kernel
def factorise_ilu0_numeric(
    A: Csr,
    subdomain_bounds: IndexArray,
    values: FloatArray,
    omega: float,
    may_be_definite: bool,
    cancelled: IndexArray,
) -> int:
    """Fill `values` with L and DU on A's pattern. Return the row of a breakdown, or −1."""
    n, subdomain_count = len(A.indptr) - 1, len(subdomain_bounds) - 2
    pivot_positions, inverse_diagonal = np.empty(n, INDEX), np.empty(n, values.dtype)
    breakdown_row = np.zeros(1, np.int64)
    for chunk_count, first_subdomain in (subdomain_count, 0), (1, subdomain_count):
        if not breakdown_row[0] and subdomain_bounds[first_subdomain] < n:
            factorise_subdomain(
                chunk_count,
                A,
                subdomain_bounds[first_subdomain:],
                values,
                pivot_positions,
                inverse_diagonal,
                omega,
                may_be_definite,
                breakdown_row,
                cancelled,
            )
    return breakdown_row[0] - 1


@in_parts
def factorise_subdomain(
    subdomain: int,
    _: int,
    A: Csr,
    subdomain_bounds: IndexArray,
    values: FloatArray,
    pivot_positions: IndexArray,
    inverse_diagonal: FloatArray,
    omega: float,
    may_be_definite: bool,
    breakdown_row: IndexArray,
    cancelled: IndexArray,
) -> None:
    """Factorise the rows of `subdomain`. A breakdown in row i sets breakdown_row[0] to i + 1."""
    indptr, indices, data = A
    n = len(indptr) - 1
    # row[j] is the current row's entry in column j. Updates outside its pattern are never read.
    row, pattern_marks = np.zeros(n, data.dtype), np.zeros(n, INDEX)
    for i in range(subdomain_bounds[subdomain], subdomain_bounds[subdomain + 1]):
        if is_flag_set(cancelled, 0):
            return
        for k in range(indptr[i], indptr[i + 1]):
            row[indices[k]], pattern_marks[indices[k]] = data[k], i + 1
        if pattern_marks[i] != i + 1:
            breakdown_row[0] = i + 1
            return
        dropped, k = data.dtype.type(0), unsigned(indptr[i])
        while indices[k] < i:
            j = indices[k]
            values[k] = multiplier = row[j] * inverse_diagonal[j]
            for q in range(pivot_positions[j] + unsigned(1), unsigned(indptr[j + 1])):
                update = multiplier * values[q]
                row[indices[q]] -= update
                if omega:
                    dropped += update * (pattern_marks[indices[q]] != i + 1)
            k += unsigned(1)
        pivot_positions[i] = k
        for q in range(k, unsigned(indptr[i + 1])):
            values[q] = row[indices[q]]
        values[k] -= omega * dropped
        has_wrong_sign = may_be_definite and (values[k].real < 0) != (data[k].real < 0)
        if has_wrong_sign or not np.inf > fast_abs(values[k]) > MIN_RELATIVE_PIVOT * fast_abs(
            data[k]
        ):
            breakdown_row[0] = i + 1
            return
        inverse_diagonal[i] = 1 / values[k]
