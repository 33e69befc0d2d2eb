"""IC(0): the incomplete Cholesky factorisation LDLᴴ on the pattern of A's lower triangle.

    lᵢⱼ dⱼ = aᵢⱼ − Σₖ lᵢₖ dₖ conj(lⱼₖ),   dᵢ = aᵢᵢ − Σₖ |lᵢₖ|² dₖ.

In exact arithmetic it is ILU(0), in half the memory.
"""

from functools import partial

import numpy as np

from sparsa import kernel
from sparsa.threads import in_parts, is_flag_set
from sparsa_linear.actions.preconditioners.factors import (
    SINGLE_PRECISION_TYPES,
    BreakdownFailure,
    bound_elimination_work,
    factorise_with_shift,
    sweep_forward,
)
from sparsa_linear.actions.preconditioners.ilu0 import MIN_RELATIVE_PIVOT
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import INDEX, ONE, Csr, FloatArray, IndexArray, unsigned
from sparsa_linear.operators.csr_matrix import Matrix


def build_ic0(A: Matrix) -> Preconditioner:
    """Return the IC(0) preconditioner of `A`, with a diagonal shift after a breakdown."""
    A.limits.reserve(A.nnz * (0.75 * A.dtype.itemsize + 2))
    return factorise_with_shift(A, partial(factorise_ic0, A))


def factorise_ic0(A: Matrix, csr: Csr) -> Preconditioner:
    """Factorise `csr`, which is `A` or a shifted copy. Raise `BreakdownFailure` at a bad pivot."""
    subdomain_bounds, starts = A.sweep_bounds, compute_lower_indptr(csr)
    L = Csr(starts, np.empty(starts[-1], INDEX), np.empty(starts[-1], csr.data.dtype))
    inverse_diagonal = np.empty(len(starts) - 1)
    work = bound_elimination_work(starts)
    if (
        row := A.limits.run_cancellable(
            work, factorise_ic0_numeric, csr, subdomain_bounds, L, inverse_diagonal
        )
    ) >= 0:
        raise BreakdownFailure(row)
    apply = partial(
        solve_ic0_factors,
        subdomain_bounds,
        *L[:2],
        L.data.astype(SINGLE_PRECISION_TYPES[L.data.dtype.kind]),
        inverse_diagonal,
    )
    return Preconditioner(apply, len(L.data) + len(inverse_diagonal), adjoint=apply)


@kernel
def compute_lower_indptr(A: Csr) -> IndexArray:
    """Return the row pointers of the strict lower triangle of `A`."""
    indptr, indices, _ = A
    starts, count = np.zeros(len(indptr), INDEX), 0
    for i in range(len(indptr) - 1):
        for k in range(indptr[i], indptr[i + 1]):
            count += indices[k] < i
        starts[i + 1] = count
    return starts


@kernel
def factorise_ic0_numeric(
    A: Csr,
    subdomain_bounds: IndexArray,
    L: Csr,
    inverse_diagonal: FloatArray,
    cancelled: IndexArray,
) -> int:
    """Fill `L` below its diagonal, and `inverse_diagonal`. Return the breakdown row, or −1."""
    subdomain_count, breakdown_row = len(subdomain_bounds) - 2, np.zeros(1, np.int64)
    for chunk_count, first_subdomain in (subdomain_count, 0), (1, subdomain_count):
        if not breakdown_row[0] and subdomain_bounds[first_subdomain] < len(inverse_diagonal):
            factorise_subdomain(
                chunk_count,
                A,
                subdomain_bounds[first_subdomain:],
                L,
                inverse_diagonal,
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
    L: Csr,
    inverse_diagonal: FloatArray,
    breakdown_row: IndexArray,
    cancelled: IndexArray,
) -> None:
    """Factorise the rows of `subdomain`. A breakdown in row i sets breakdown_row[0] to i + 1."""
    indptr, indices, data = A
    starts, columns, values = L
    row = np.zeros(len(inverse_diagonal), data.dtype)
    entry_count = unsigned(starts[subdomain_bounds[subdomain]])
    for i in range(subdomain_bounds[subdomain], subdomain_bounds[subdomain + 1]):
        if is_flag_set(cancelled, 0):
            return
        diagonal, diagonal_update = 0.0, 0.0
        for k in range(indptr[i], indptr[i + 1]):
            j = indices[k]
            if j >= i:
                diagonal = data[k].real if j == i else 0.0
                break
            total = data[k]
            for q in range(starts[j], starts[j + 1]):
                total -= row[columns[q]] * values[q].conjugate()
            row[j] = total
            columns[entry_count] = j
            values[entry_count] = total * inverse_diagonal[j]
            diagonal_update += (total * values[entry_count].conjugate()).real
            entry_count += unsigned(1)
        for q in range(starts[i], starts[i + 1]):
            row[columns[q]] = 0
        if not 1 - diagonal_update / diagonal > MIN_RELATIVE_PIVOT or diagonal == 0:
            breakdown_row[0] = i + 1
            return
        inverse_diagonal[i] = 1 / (diagonal - diagonal_update)


@in_parts
def sweep_subdomain(
    subdomain: int,
    _: int,
    subdomain_bounds: IndexArray,
    starts: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    inverse_diagonal: FloatArray,
    r: FloatArray,
    z: FloatArray,
    is_forward: bool,
) -> None:
    """Solve Lz = r in `subdomain` if `is_forward`, and otherwise apply L⁻ᴴ to `z`."""
    low, high = subdomain_bounds[subdomain], subdomain_bounds[subdomain + 1]
    if is_forward:
        sweep_forward(starts[low:], columns, values, r, z, low, high)
        return
    # The next row's update stays in a register, so that the row does not wait for a store.
    pending_update = z.dtype.type(0)
    for step in range(unsigned(high - low)):
        i = unsigned(high - 1) - step
        start, end = unsigned(starts[i]), unsigned(starts[i + ONE])
        z[i] = last_value = z[i] - pending_update
        pending_update = z.dtype.type(0)
        if start < end and columns[end - ONE] == i - ONE and i > unsigned(low):
            end -= ONE
            pending_update = values[end].conjugate() * last_value
        for k in range(start, end):
            z[columns[k]] -= values[k].conjugate() * last_value


@in_parts
def scale_subdomain(
    subdomain: int,
    _: int,
    subdomain_bounds: IndexArray,
    inverse_diagonal: FloatArray,
    z: FloatArray,
) -> None:
    """Multiply `z` by `inverse_diagonal` in the rows of `subdomain`."""
    for i in range(
        unsigned(subdomain_bounds[subdomain]), unsigned(subdomain_bounds[subdomain + 1])
    ):
        z[i] *= inverse_diagonal[i]


@kernel
def solve_ic0_factors(
    subdomain_bounds: IndexArray,
    starts: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    inverse_diagonal: FloatArray,
    r: FloatArray,
) -> FloatArray:
    """Return (LDLᴴ)⁻¹r."""
    z, subdomain_count = np.empty(len(r), r.dtype), len(subdomain_bounds) - 2
    for phase, (chunk_count, first_subdomain) in enumerate(
        ((subdomain_count, 0), (1, subdomain_count), (1, subdomain_count), (subdomain_count, 0))
    ):
        sweep_subdomain(
            chunk_count,
            subdomain_bounds[first_subdomain:],
            starts,
            columns,
            values,
            inverse_diagonal,
            r,
            z,
            phase < 2,
        )
        if phase == 1:
            scale_subdomain(subdomain_count, subdomain_bounds, inverse_diagonal, z)
            scale_subdomain(1, subdomain_bounds[subdomain_count:], inverse_diagonal, z)
    return z
