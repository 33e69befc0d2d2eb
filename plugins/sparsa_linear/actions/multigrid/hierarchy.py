"""Build the levels of the multigrid hierarchy, and compose them into a cycle."""

from functools import partial

import numpy as np
from scipy.linalg import pinv

from sparsa import Failure
from sparsa_linear.actions.multigrid.candidates import Candidates, build_candidate_prolongator
from sparsa_linear.actions.multigrid.coarsening import (
    build_aggregates,
    build_tentative_prolongator,
    compute_strength,
    smooth_prolongator,
)
from sparsa_linear.actions.multigrid.cycle import (
    Smoother,
    build_smoother,
    compute_residual,
    presmooth_and_restrict,
    prolong_and_postsmooth,
)
from sparsa_linear.actions.multigrid.gapped_csr import (
    MAX_CAPACITY,
    GappedCsr,
    allocate_gapped_csr,
    build_adjoint,
    convert_from_scipy,
    count_entries,
    multiply_matrices,
)
from sparsa_linear.core.protocols import Apply, Preconditioner
from sparsa_linear.kernels.csr import SINGLE_PRECISION_TYPES, FloatArray, IndexArray
from sparsa_linear.operators.csr_matrix import Matrix

MIN_COARSENED_SIZE = 30
MAX_GROWTH_RATIO = 4
"""A Galerkin product this many times the size of A indicates a graph that does not coarsen."""
MIN_W_CYCLE_RATIO = 3.5
"""A W-cycle is affordable if the fine level has this many times the coarse level's entries."""

Aggregation = tuple[IndexArray, int]


def build_multigrid(
    A: Matrix, strength: float, smooth: str = "both", aggregations: tuple[Aggregation, ...] = ()
) -> Preconditioner:
    """Return one multigrid cycle for `A`, with the strength-of-connection threshold `strength`.

    `smooth` selects the transfer operators to smooth: "both", "none", or, for any other value, only
    the prolongator. Smoothing both suits diffusion. Convection needs an unsmoothed restriction.
    `aggregations` reuses the aggregates of an earlier hierarchy. With both smoothed, the coarse
    levels represent the caller's `near_null` vectors exactly.
    """
    entry_bytes = A.dtype.itemsize + 4
    A.limits.reserve(3 * A.nnz * entry_bytes)

    def reserve_entries(entry_count: int) -> None:
        if entry_count > min(2 * MAX_GROWTH_RATIO * A.pass_work, MAX_CAPACITY):
            raise Failure(
                "multigrid cannot coarsen this matrix: a Galerkin product needs up to "
                f"{entry_count} entries, and A has {A.nnz}"
            )
        A.limits.reserve((A.nnz + entry_count) * entry_bytes)

    single_dtype = SINGLE_PRECISION_TYPES[A.dtype.kind]
    level_matrix, entry_count = GappedCsr(A.csr.indptr[:-1], A.csr.indptr[1:], *A.csr[1:]), A.nnz
    component_indices = A.list_components()
    levels: list[tuple[Smoother, GappedCsr, GappedCsr, int, bool]] = []
    level_aggregations: list[Aggregation] = []
    candidates, work = None, 0.0
    if A.hints.near_null is not None and A.hints.near_null.any() and smooth == "both":
        candidates = Candidates(A.hints.near_null, A.list_nodes())
    while (n := len(level_matrix.starts)) >= MIN_COARSENED_SIZE:
        if aggregations and len(levels) == len(aggregations):
            break
        A.limits.check_time()
        if candidates:
            prolongator, candidates = build_candidate_prolongator(level_matrix, candidates)
            R = P = convert_from_scipy(prolongator, single_dtype)
            if (coarse_size := prolongator.shape[1]) >= n:
                raise Failure(f"near_null has too many vectors to coarsen {n} unknowns")
        else:
            aggregation = aggregations[len(levels)] if aggregations else None
            R, P, aggregation = build_transfers(
                level_matrix, component_indices, float(strength), smooth, aggregation
            )
            level_aggregations.append(aggregation)
            aggregates, coarse_size = aggregation
            if len(component_indices):
                component_indices, fine_components = np.zeros(n + 1, np.uint8), component_indices
                component_indices[aggregates] = fine_components
                component_indices = component_indices[:coarse_size]
        coarse = multiply_matrices(
            level_matrix,
            P,
            coarse_size,
            A.dtype,
            entry_count + 2 * count_entries(P),
            reserve_entries,
        )
        coarse = multiply_matrices(
            build_adjoint(R, coarse_size),
            coarse,
            coarse_size,
            A.dtype,
            entry_count,
            reserve_entries,
        )
        coarse_entry_count = count_entries(coarse)
        use_w_cycle = smooth != "both" and entry_count > MIN_W_CYCLE_RATIO * coarse_entry_count
        smoother = build_smoother(level_matrix, entry_count, single_dtype)
        levels.append((smoother, R, P, coarse_size, use_w_cycle))
        work += 1.5 * entry_count + 2 * count_entries(P)
        level_matrix, entry_count = coarse, coarse_entry_count

    apply, coarse_smoother = build_coarsest_solver(level_matrix), None
    for smoother, R, P, coarse_size, use_w_cycle in reversed(levels):
        solve_coarse = (
            partial(apply_w_cycle, coarse_smoother, apply)
            if use_w_cycle and coarse_smoother
            else apply
        )
        apply = partial(apply_cycle, smoother, R, P, coarse_size, solve_coarse)
        coarse_smoother = smoother
    rebuild = partial(
        build_multigrid, strength=strength, smooth=smooth, aggregations=tuple(level_aggregations)
    )
    return Preconditioner(apply, work, refresh=rebuild)


def build_transfers(
    A: GappedCsr,
    component_indices: IndexArray,
    strength: float,
    smooth: str,
    aggregation: Aggregation | None,
) -> tuple[GappedCsr, GappedCsr, Aggregation]:
    """Return the adjoint of the restriction, the prolongator, and `aggregation` or a new one."""
    n, single_dtype = len(A.starts), SINGLE_PRECISION_TYPES[A.values.dtype.kind]
    connections = np.empty(len(A.columns), np.uint8)
    compute_strength(A, component_indices, strength, connections)
    aggregates, coarse_size = aggregation = aggregation or build_aggregates(A, connections)
    if smooth != "both":
        build_tentative_prolongator(aggregates, P := allocate_gapped_csr(n, n, single_dtype))
        R = P
    if smooth != "none":
        P = allocate_gapped_csr(n, len(connections), single_dtype)
        smooth_prolongator(A, connections, aggregates, coarse_size, P)
        R = P if smooth == "both" else R
    return R, P, aggregation


def build_coarsest_solver(A: GappedCsr) -> Apply:
    """Return a solver by the pseudo-inverse of `A`, which is singular if the finest matrix is."""
    n = len(A.starts)
    dense = np.zeros((n, n), A.values.dtype)
    for row, start, end in zip(dense, A.starts.tolist(), A.ends.tolist(), strict=True):
        row[A.columns[start:end]] = A.values[start:end]
    if not (np.isfinite(dense).all() and dense.diagonal().all()):
        raise Failure(
            f"multigrid broke down on a coarse level: its {n} × {n} matrix has a non-finite entry "
            "or a zero on the diagonal"
        )
    scale = np.abs(dense.diagonal()) ** -0.5
    scales = np.outer(scale, scale)
    return (scales * pinv(scales * dense, rtol=1e-11, check_finite=False)).dot if n else np.copy


def apply_cycle(
    S: Smoother, R: GappedCsr, P: GappedCsr, coarse_size: int, solve_coarse: Apply, b: FloatArray
) -> FloatArray:
    """Return the result of presmoothing, coarse-grid correction and postsmoothing for `b`."""
    x = np.empty(2 * len(b) if S.chunk_count > 1 else len(b), b.dtype)
    prolong_and_postsmooth(
        S, P, solve_coarse(presmooth_and_restrict(S, R, coarse_size, b, x)), b, x
    )
    return x[: len(b)]


def apply_w_cycle(S: Smoother, solve_level: Apply, b: FloatArray) -> FloatArray:
    """Apply `solve_level` to `b` and then to the residual, and return the sum."""
    x = solve_level(b)
    x += solve_level(compute_residual(S, b, x))
    return x
