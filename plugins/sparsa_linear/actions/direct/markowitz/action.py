"""The action that builds a Markowitz factorisation, and its refactorisation for new values."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sparsa import Failure, Remedy
from sparsa_linear.actions.direct.markowitz.elimination import (
    FINISHED,
    SINGULAR,
    factorise_markowitz_numeric,
)
from sparsa_linear.actions.direct.markowitz.refactorisation import (
    index_lower_by_row,
    refactorise_markowitz_numeric,
)
from sparsa_linear.actions.direct.markowitz.substitution import solve_markowitz_factors
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import INDEX, FloatArray, IndexArray
from sparsa_linear.operators.csr_matrix import Matrix

MAX_WORK_RATIO, MAX_STORAGE_RATIO = 160.0, 60.0
"""Multiples of `A.pass_work`. Beyond these, other factorisations are faster."""
MIN_WORK_LIMIT = 1e6


def build_markowitz(A: Matrix) -> Preconditioner:
    """Return the exact LU factorisation of `A`, or raise `Failure` if its fill is excessive."""
    entry_bytes, max_entries = A.dtype.itemsize + 8, MAX_STORAGE_RATIO * A.pass_work
    A.limits.reserve(4 * A.nnz * entry_bytes)
    if max_entries > 2**30 or not A.limits.fits_in_memory(max_entries * entry_bytes):
        max_entries = min(6.0 * A.pass_work, 2.0**30)
    steps, phase_bounds = np.empty(3 * A.n, INDEX), np.empty(4, np.int64)
    # Other factorisations need a row matching for a deficient diagonal, which doubles their time.
    max_work = MIN_WORK_LIMIT + MAX_WORK_RATIO * A.pass_work * (2 if "hollow" in A.facts else 1)
    # `max_work` is in nanoseconds, each of which is several operations.
    status, columns, values, lower_pairs, lower_values, dense_schur = A.limits.run_cancellable(
        4 * max_work, factorise_markowitz_numeric, A.csr, max_work, max_entries, steps, phase_bounds
    )
    if status == SINGULAR:
        raise Failure("A is singular: a pivot is exactly zero", Remedy.LAST_RESORT)
    if status != FINISHED:
        raise Failure(
            f"the factors fill in too much for markowitz at n = {A.n}, nnz = {A.nnz}",
            Remedy.REFUSED,
        )
    pivots = PivotSequence(
        phase_bounds, columns, lower_pairs, steps, len(lower_values), len(dense_schur)
    )
    return pivots.build_preconditioner(A, values, lower_values, dense_schur)


@dataclass(slots=True, eq=False)
class PivotSequence:
    """The pivot order and the pattern of a factorisation, which a refactorisation reuses."""

    phase_bounds: IndexArray
    columns: IndexArray
    lower_pairs: IndexArray
    steps: IndexArray
    lower_size: int
    schur_size: int
    lower_by_row: tuple[IndexArray, IndexArray, IndexArray] | None = None

    def build_preconditioner(
        self, A: Matrix, values: FloatArray, lower_values: FloatArray, dense_schur: FloatArray
    ) -> Preconditioner:
        """Return the solver for `A`, given the `values` of U and those of the other factors."""
        order = self.steps, self.phase_bounds, self.columns
        apply = partial(
            solve_markowitz_factors,
            *A.csr,
            *order,
            values,
            self.lower_pairs,
            lower_values,
            dense_schur,
        )
        return Preconditioner(
            apply, A.nnz + self.lower_size + self.schur_size, True, refresh=self.refresh
        )

    def refresh(self, A: Matrix) -> Preconditioner:
        """Refactorise `A` with the same sparse pivots, or with new ones if those are unstable."""
        lower_by_row = self.lower_by_row or index_lower_by_row(
            self.steps, self.lower_pairs[: 2 * self.lower_size]
        )
        sizes = len(self.columns), self.lower_size, self.schur_size
        A.limits.reserve(sum(sizes) * A.dtype.itemsize)
        values, lower_values, dense_schur = (np.empty(size, A.dtype) for size in sizes)
        # The Schur complement is pivoted again, and earlier factors may still use `steps`.
        steps = self.steps.copy()
        if not refactorise_markowitz_numeric(
            A.csr,
            steps,
            self.phase_bounds,
            self.columns,
            lower_by_row,
            values,
            lower_values,
            dense_schur,
        ):
            return build_markowitz(A)
        pivots = PivotSequence(
            self.phase_bounds, self.columns, self.lower_pairs, steps, *sizes[1:], lower_by_row
        )
        return pivots.build_preconditioner(A, values, lower_values, dense_schur)
