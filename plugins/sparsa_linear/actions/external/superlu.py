"""SciPy's SuperLU, with small panels, which suit sparse factors far better than its defaults."""

from dataclasses import dataclass
from functools import partial

import scipy.sparse as sp
from scipy.sparse.linalg import splu

from sparsa import Failure, Remedy
from sparsa_linear.actions.external.superlu_memory import SuperLUFactors
from sparsa_linear.actions.ordering.structural_rank import require_full_rank
from sparsa_linear.actions.probes.fill import (
    bound_fill,
    predict_fill,
    predict_natural_fill,
    reserve_for_fill,
)
from sparsa_linear.core.limits import SPARSE_RATE, ResourceLimits
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import Csr, FloatArray, IndexArray
from sparsa_linear.kernels.permutation import (
    apply_value_map,
    build_value_map,
    gather,
    invert_permutation,
    scatter,
)
from sparsa_linear.operators.csr_matrix import Matrix, as_scipy

COLUMN_ORDERINGS = {"colamd": "COLAMD", "mmd": "MMD_AT_PLUS_A", "given": "NATURAL"}
MIN_NNZ_FOR_WIDE_PANELS = 300_000
"""From this many entries, the factors are usually dense enough for wider panels."""


def build_superlu(A: Matrix, order: str, pivot: float) -> Preconditioner:
    """Return the LU factorisation of `A` with the column ordering `order`.

    `pivot` is the fraction of its column's largest entry that a diagonal pivot must reach.
    """
    # SuperLU reads out of bounds on a structurally singular matrix.
    require_full_rank(A)
    predict = predict_natural_fill if order == "given" else predict_fill
    reserve_for_fill(A, predict, 2 * (A.dtype.itemsize + 4), 2 / SPARSE_RATE)
    # SuperLU takes CSC, so factorise Aᵀ and solve with trans="T".
    factors = factorise_superlu(as_scipy(sp.csc_array, A.csr), order, pivot, limits=A.limits)
    refresh = None
    if order != "given":
        refresh = FixedColumnOrder(factors.copy_column_ranks(), pivot, factors.nnz)
    return Preconditioner(
        lambda r: factors.solve(r, "T"),
        factors.nnz,
        exact=True,
        adjoint=lambda r: factors.solve(r.conj()).conj(),
        refresh=refresh,
    )


@dataclass(eq=False)
class FixedColumnOrder:
    """Factorises in the column order of earlier factors. The pivots are chosen again."""

    column_ranks: IndexArray
    pivot: float
    factor_nnz: int
    value_map: Csr | None = None

    def __call__(self, A: Matrix) -> Preconditioner:
        order = invert_permutation(self.column_ranks, A.n)
        self.value_map = self.value_map or build_value_map(A.csr, order, order)
        # Among factors of this size, those with equal column counts take the least work.
        min_work = self.factor_nnz**2 / (2 * A.n)
        A.limits.reserve(self.factor_nnz * (A.dtype.itemsize + 4), min_work / SPARSE_RATE)
        permuted = as_scipy(sp.csc_array, apply_value_map(self.value_map, A.csr.data))
        factors = factorise_superlu(permuted, "given", self.pivot, limits=A.limits)

        def solve_permuted(r: FloatArray, trans: str = "T") -> FloatArray:
            return scatter(factors.solve(gather(r, order), trans), order)

        return Preconditioner(
            solve_permuted,
            factors.nnz,
            exact=True,
            adjoint=lambda r: solve_permuted(r.conj(), "N").conj(),
            refresh=self,
        )


def factorise_superlu(
    A: sp.csc_array, order: str, pivot: float, *, limits: ResourceLimits | None = None
) -> SuperLUFactors:
    """Return the LU factors of `A`. Ctrl-C and the deadline of `limits` end the wait for them."""
    options = {"SymmetricMode": order != "colamd"}
    panel_size = 2 if A.nnz < MIN_NNZ_FOR_WIDE_PANELS else 8
    call = partial(
        splu, A, COLUMN_ORDERINGS[order], pivot, relax=1, panel_size=panel_size, options=options
    )
    work = bound_fill(A.shape[0]).work
    try:
        return (limits or ResourceLimits()).run_interruptibly(work, partial(SuperLUFactors, call))
    except RuntimeError as error:
        if "singular" in str(error):
            raise Failure("A is singular: a pivot is exactly zero", Remedy.LAST_RESORT) from error
        raise


def reserve_for_lu(A: Matrix, scale: float = 1.0) -> None:
    """Reserve `scale` times the memory and time of LU factors in a fill-reducing order."""
    reserve_for_fill(A, predict_fill, 2 * scale * (A.dtype.itemsize + 4), 2 * scale / SPARSE_RATE)
