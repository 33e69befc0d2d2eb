"""The actions that build a supernodal factorisation and predict its cost."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sparsa import Failure, Remedy
from sparsa_linear.actions.direct.static_pivots import estimate_pivot_scales
from sparsa_linear.actions.direct.supernodal.panels import factorise_supernodal_numeric
from sparsa_linear.actions.direct.supernodal.schedule import (
    MIN_WORK_PER_CHUNK,
    Schedule,
    build_schedule,
)
from sparsa_linear.actions.direct.supernodal.substitution import solve_supernodal_factors
from sparsa_linear.actions.direct.supernodal.supernodes import Supernodes, find_supernodes
from sparsa_linear.core.limits import DENSE_RATE
from sparsa_linear.core.protocols import Preconditioner, Transform
from sparsa_linear.kernels.csr import SINGLE_PRECISION_TYPES, Csr, FloatArray
from sparsa_linear.operators.csr_matrix import Matrix

MAX_PROBE_FILL_RATIO = 200.0
"""A multiple of `A.pass_work`. Beyond it the probe stops, and a factorisation checks the memory."""


class Analysis(NamedTuple):
    symmetrised: tuple[Csr, FloatArray]
    """A and the values of its transpose, on one pattern."""
    supernodes: Supernodes


def analyse_supernodal(A: Matrix, max_entries: float) -> Analysis:
    """Return the symbolic analysis of A + Aᵀ. It stops early if L exceeds `max_entries`."""
    csr, _ = symmetrised = A.merge_with_transpose()
    work = 10 * min(max_entries, A.n**2)  # Each entry is gathered, copied and sorted.
    arrays = A.limits.run_cancellable(work, find_supernodes, csr.indptr, csr.indices, max_entries)
    return Analysis(symmetrised, Supernodes(*arrays))


def probe_fill(A: Matrix) -> Transform:
    """Return the entries and the work of a factor of `A` in its current order, or lower bounds."""
    analysis = analyse_supernodal(A, MAX_PROBE_FILL_RATIO * A.pass_work)
    return Transform(
        fill=(analysis.supernodes.entry_count, analysis.supernodes.work), analysis=analysis
    )


def build_supernodal(A: Matrix, bits: int = 64) -> Preconditioner:
    """Return the factorisation of `A`. With `bits=32` it is half the size, faster and inexact.

    If the first pivots show that 32 bits are too few, it starts again with 64.
    """
    dtype = np.dtype(SINGLE_PRECISION_TYPES[A.dtype.kind]) if bits < 64 else A.dtype
    triangle_count = 1 if "equals_transpose" in A.facts else 2
    probe_analysis = A.analysis
    symmetrised, supernodes = (
        probe_analysis
        if isinstance(probe_analysis, Analysis)
        else analyse_supernodal(A, MAX_PROBE_FILL_RATIO * A.pass_work)
    )
    if not len(supernodes.rows):
        symmetrised, supernodes = analyse_supernodal(
            A, A.limits.get_memory_allowance() / (triangle_count * dtype.itemsize)
        )
    supernode_starts, row_starts, rows, entry_count, work = supernodes
    A.limits.reserve(
        triangle_count * entry_count * dtype.itemsize, triangle_count * work / DENSE_RATE
    )
    if not len(rows):
        cause = f"the factors would not fit in memory: L has at least {entry_count:,.0f} entries"
        raise Failure(cause, Remedy.REFUSED)
    if work > MIN_WORK_PER_CHUNK / 100:
        A.limits.start_threads()
    schedule = Schedule(
        supernode_starts,
        row_starts,
        rows,
        *build_schedule(supernode_starts, row_starts, rows),
        triangle_count * work,
    )
    return factorise_with_schedule(schedule, dtype, A, symmetrised)


def factorise_with_schedule(
    schedule: Schedule,
    dtype: np.dtype,
    A: Matrix,
    symmetrised: tuple[Csr, FloatArray] | None = None,
) -> Preconditioner:
    """Return the factors of `A` in precision `dtype`. `schedule` must match the pattern of `A`."""
    is_symmetric, is_exact = "equals_transpose" in A.facts, dtype == A.dtype
    scale = 1.0 if is_exact else 1 / A.summary.row_norms.max()
    G, inverse_pivots = np.empty(schedule.offsets[-1], dtype), np.empty(A.n, dtype)
    H = G if is_symmetric else np.empty_like(G)
    system = *(symmetrised or A.merge_with_transpose()), estimate_pivot_scales(A), scale
    has_precision = A.limits.run_cancellable(
        schedule.work,
        factorise_supernodal_numeric,
        *system,
        schedule,
        G,
        H,
        inverse_pivots,
        is_symmetric,
    )
    if not has_precision:
        A.limits.reserve(len(G) * (1 if is_symmetric else 2) * A.dtype.itemsize)
        del G, H
        return factorise_with_schedule(schedule, A.dtype, A, system[:2])
    apply = partial(solve_supernodal_factors, schedule, G, H, inverse_pivots, scale)
    entry_count = len(G) * (1 if is_symmetric else 2) * dtype.itemsize / A.dtype.itemsize
    return Preconditioner(
        apply, entry_count, is_exact, refresh=partial(factorise_with_schedule, schedule, dtype)
    )
