"""M = (I + L) D (I + U), the form in which the incomplete LU factorisations are applied.

Threads sweep the subdomains of `Matrix.sweep_bounds` in parallel, and the separator serially.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from sparsa import Failure, kernel, subkernel
from sparsa.threads import in_parts
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import (
    INDEX,
    ONE,
    SINGLE_PRECISION_TYPES,
    Csr,
    FloatArray,
    IndexArray,
    merge_patterns,
    signed,
    unsigned,
)
from sparsa_linear.kernels.sweeps import subtract_row_product
from sparsa_linear.operators.csr_matrix import Matrix

DIAGONAL_SHIFTS = (1e-3, 1e-2, 1e-1, 1.1)
"""The last shift makes any matrix diagonally dominant, which rules out a breakdown."""


class BreakdownFailure(Failure):
    def __init__(self, row: int) -> None:
        super().__init__(f"the incomplete factorisation broke down in row {row}")


@kernel
def bound_elimination_work(indptr: IndexArray) -> float:
    """Return nnz times the maximum row length, which bounds an elimination without fill.

    With a dense row and column, the work is quadratic in n.
    """
    max_length = 0
    for row in range(len(indptr) - 1):
        max_length = max(max_length, signed(indptr[row + 1]) - signed(indptr[row]))
    return float(max_length) * indptr[-1]


def build_ldu_preconditioner(
    rows: Csr, subdomain_bounds: IndexArray, use_single_precision: bool = True
) -> Preconditioner:
    """Return the preconditioner whose factors `rows` holds: L, then D, then DU in each row.

    `use_single_precision` halves the memory traffic for the values.
    """
    n, dtype = len(rows.indptr) - 1, rows.data.dtype
    starts = np.empty(2 * n + len(subdomain_bounds), INDEX)
    columns = np.empty(len(rows.data), INDEX)
    values = np.empty(
        len(columns), SINGLE_PRECISION_TYPES[dtype.kind] if use_single_precision else dtype
    )
    factors = subdomain_bounds, starts, columns, values, np.empty(n, dtype)
    pack_factors(rows, *factors)
    return Preconditioner(
        partial(solve_ldu_factors, *factors),
        len(values),
        adjoint=partial(solve_ldu_factors_adjoint, *factors),
    )


def factorise_with_shift(A: Matrix, factorise: Callable[[Csr], Preconditioner]) -> Preconditioner:
    """Call `factorise` on `A` and, after a breakdown, on A + αI for growing α (Manteuffel, 1980).

    α is relative to each row's norm, as if A were equilibrated, and takes the diagonal's sign.
    """
    try:
        return factorise(A.csr)
    except BreakdownFailure:
        pass
    identity_indptr = np.arange(A.n + 1, dtype=INDEX)
    signs = np.sign(A.to_scipy().diagonal())
    direction = np.where(signs == 0, 1, signs) * A.summary.row_norms
    padded, shift = merge_patterns(A.csr, Csr(identity_indptr, identity_indptr[:-1], direction))
    for alpha in DIAGONAL_SHIFTS[:-1]:
        try:
            return factorise(padded._replace(data=padded.data + alpha * shift))
        except BreakdownFailure:
            A.limits.check_time()
    return factorise(padded._replace(data=padded.data + DIAGONAL_SHIFTS[-1] * shift))


@in_parts
def pack_subdomain(
    subdomain: int,
    _: int,
    rows: Csr,
    subdomain_bounds: IndexArray,
    starts: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    inverse_diagonal: FloatArray,
    first_subdomain: int,
) -> None:
    """Store one subdomain's factors in sweep order: the rows of L, then those of U in reverse."""
    indptr, indices, data = rows
    low = subdomain_bounds[first_subdomain + subdomain]
    high = subdomain_bounds[first_subdomain + subdomain + 1]
    offset, entry_count = 2 * low + first_subdomain + subdomain, unsigned(indptr[low])
    starts[offset] = entry_count
    for i in range(low, high):
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] >= i:
                inverse_diagonal[i] = 1 / data[k]
                break
            columns[entry_count], values[entry_count] = indices[k], data[k]
            entry_count += unsigned(1)
        offset += 1
        starts[offset] = entry_count
    for i in range(high - 1, low - 1, -1):
        k = indptr[i + 1] - unsigned(1)
        while indices[k] != i:
            columns[entry_count], values[entry_count] = indices[k], data[k] * inverse_diagonal[i]
            entry_count, k = entry_count + unsigned(1), k - unsigned(1)
        offset += 1
        starts[offset] = entry_count


@kernel
def pack_factors(
    rows: Csr,
    subdomain_bounds: IndexArray,
    starts: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    inverse_diagonal: FloatArray,
) -> None:
    """Copy `rows` into `starts`, `columns`, `values` and `inverse_diagonal` in sweep order."""
    subdomain_count = len(subdomain_bounds) - 2
    for chunk_count, first_subdomain in (subdomain_count, 0), (1, subdomain_count):
        pack_subdomain(
            chunk_count,
            rows,
            subdomain_bounds,
            starts,
            columns,
            values,
            inverse_diagonal,
            first_subdomain,
        )


@subkernel
def sweep_forward(
    starts: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    r: FloatArray,
    z: FloatArray,
    low: int,
    high: int,
) -> None:
    """Solve (I + L)z = r in rows `low` to `high` − 1, whose entries begin at starts[0]."""
    last_value = z.dtype.type(0)
    for step in range(unsigned(high - low)):
        i = unsigned(low) + step
        row = (columns, values, unsigned(starts[step]), unsigned(starts[step + ONE]))
        z[i] = last_value = subtract_row_product(r[i], row, z, i - ONE if step else i, last_value)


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
    first_subdomain: int,
    is_forward: bool,
) -> None:
    """Solve (I + L)z = r in one subdomain if `is_forward`, and otherwise apply (I + U)⁻¹D⁻¹."""
    low = subdomain_bounds[first_subdomain + subdomain]
    high = subdomain_bounds[first_subdomain + subdomain + 1]
    if is_forward:
        sweep_forward(
            starts[2 * low + first_subdomain + subdomain :], columns, values, r, z, low, high
        )
        return
    offset, last_value = unsigned(low + high + first_subdomain + subdomain), z.dtype.type(0)
    for step in range(unsigned(high - low)):
        i = unsigned(high - 1) - step
        row = (
            columns,
            values,
            unsigned(starts[offset + step]),
            unsigned(starts[offset + step + ONE]),
        )
        z[i] = last_value = subtract_row_product(
            z[i] * inverse_diagonal[i], row, z, i + ONE if step else i, last_value
        )


@kernel
def solve_ldu_factors(
    subdomain_bounds: IndexArray,
    starts: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    inverse_diagonal: FloatArray,
    r: FloatArray,
) -> FloatArray:
    """Return M⁻¹r."""
    z, subdomain_count = np.empty(len(r), r.dtype), len(subdomain_bounds) - 2
    for phase, (chunk_count, first_subdomain) in enumerate(
        ((subdomain_count, 0), (1, subdomain_count), (1, subdomain_count), (subdomain_count, 0))
    ):
        sweep_subdomain(
            chunk_count,
            subdomain_bounds,
            starts,
            columns,
            values,
            inverse_diagonal,
            r,
            z,
            first_subdomain,
            phase < 2,
        )
    return z


@kernel
def solve_ldu_factors_adjoint(
    subdomain_bounds: IndexArray,
    starts: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    inverse_diagonal: FloatArray,
    r: FloatArray,
) -> FloatArray:
    """Return M⁻ᴴr."""
    z = np.empty(len(r), r.dtype)
    for i in range(len(r)):
        z[i] = r[i]
    for subdomain in range(len(subdomain_bounds) - 1):
        low, high = subdomain_bounds[subdomain], subdomain_bounds[subdomain + 1]
        for i in range(low, high):
            offset, last_value = low + 2 * high + subdomain - 1 - i, z[i]
            for k in range(starts[offset], starts[offset + 1]):
                z[columns[k]] -= values[k].conjugate() * last_value
            z[i] = last_value * inverse_diagonal[i].conjugate()
    for subdomain in range(len(subdomain_bounds) - 2, -1, -1):
        for i in range(subdomain_bounds[subdomain + 1] - 1, subdomain_bounds[subdomain] - 1, -1):
            offset, last_value = subdomain_bounds[subdomain] + subdomain + i, z[i]
            for k in range(starts[offset], starts[offset + 1]):
                z[columns[k]] -= values[k].conjugate() * last_value
    return z
