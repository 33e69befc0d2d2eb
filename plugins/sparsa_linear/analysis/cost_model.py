"""Predict the time of each action, and of the cheapest way to finish after it.

The predictions are the prior of the learned policy, which corrects them by what they ignore: the
iteration count, the chance of failure and the speed of the machine. They follow from counted work
and the thread count, so they hold at sizes and thread counts that training has not seen. Times are
in nanoseconds, on one core that does about 30 operations in each on dense matrices.
"""

from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np

from sparsa import kernel, subkernel
from sparsa.threads import parts_for
from sparsa_linear.analysis.summary import FEATURE
from sparsa_linear.core.feature_names import CONTEXT_FEATURES, MODELLED_ACTIONS
from sparsa_linear.kernels.csr import MIN_NONZEROS_PER_THREAD, FloatArray
from sparsa_linear.kernels.vectors import fast_max, fast_min

ContextIndices = namedtuple("ContextIndices", CONTEXT_FEATURES)  # type: ignore[misc]
CostIndices = namedtuple("CostIndices", MODELLED_ACTIONS)  # type: ignore[misc]
CONTEXT: Any = ContextIndices._make(range(len(CONTEXT_FEATURES)))
COST: Any = CostIndices._make(range(len(MODELLED_ACTIONS)))

BANDWIDTH_EXPONENT = 0.7
"""A kernel that is bound by memory speeds up by this power of the thread count."""
ENTRIES_PER_ROOT_WORK = 0.52
"""A factor of order n that takes W operations has about this times √(nW) entries."""
PROBE_STEP_RATIO = 0.6
"""The steps of the error probe, relative to those of one column."""
REFINEMENT_DIGITS = 10
"""A request for more digits than this is met by refinement."""


class Workload(NamedTuple):
    """The quantities from which every cost follows."""

    n: float
    nnz: float
    triangle_count: float
    byte_factor: float
    operation_factor: float
    """The bytes of an entry and the operations of a product, relative to real ones."""
    thread_count: float
    bandwidth_speedup: float
    solve_count: float
    """The substitutions with complete factors, for all columns, refinement and the probe."""
    digit_count: float
    """The digits that an iteration must gain, for all columns and the probe."""


@subkernel
def describe_workload(features: FloatArray, context: FloatArray, pass_work: int) -> Workload:
    n, is_complex = 10 ** features[FEATURE.unknowns], features[FEATURE.complex]
    digits, column_count = context[CONTEXT.digits], 10 ** context[CONTEXT.columns]
    thread_count = float(parts_for(pass_work, MIN_NONZEROS_PER_THREAD))
    probe_count = 1 - features[FEATURE.self_evident]
    return Workload(
        n,
        n * 10 ** features[FEATURE.row_entries],
        2 - features[FEATURE.symmetric],
        1 + is_complex,
        1 + 3 * is_complex,
        thread_count,
        thread_count**BANDWIDTH_EXPONENT,
        2.5 * column_count if digits > REFINEMENT_DIGITS else column_count + probe_count,
        (1.5 * digits if digits > REFINEMENT_DIGITS else digits)
        * (column_count + PROBE_STEP_RATIO * probe_count),
    )


@subkernel
def predict_step(w: Workload, entry_count: float, speedup: float) -> float:
    """Return the time of a Krylov step, whose preconditioner has `entry_count` and `speedup`."""
    product = (0.8 * w.nnz + 5 * w.n) / w.bandwidth_speedup
    return 8e3 + w.byte_factor * (product + 1.3 * entry_count / speedup)


@subkernel
def predict_substitutions(w: Workload, entry_count: float, speedup: float) -> float:
    """Return the time of all verified solves with two triangles of `entry_count` entries each."""
    return w.solve_count * (2 * predict_step(w, 0.0, 1.0) + w.byte_factor * entry_count / speedup)


@subkernel
def predict_envelope(w: Workload, entry_count: float, work: float) -> float:
    arithmetic = 1.5 * w.byte_factor * entry_count + w.operation_factor * work / 14
    return (
        2e4
        + w.triangle_count * (3 * w.nnz + arithmetic)
        + predict_substitutions(w, entry_count, 1.2)
    )


@subkernel
def predict_uplooking(w: Workload, entry_count: float, work: float) -> float:
    arithmetic = 6 * entry_count + 0.35 * w.operation_factor * work
    setup = 2e4 + 30 * w.n + w.triangle_count * (4 * w.nnz + arithmetic)
    return setup + predict_substitutions(w, entry_count, 0.5)


@subkernel
def predict_supernodal(w: Workload, entry_count: float, work: float, is_single: bool) -> float:
    """In single precision, a few Krylov steps take the place of each substitution."""
    arithmetic = 4 * w.byte_factor * entry_count + w.operation_factor * work / 30
    numeric = w.triangle_count * (0.55 if is_single else 1.0) * arithmetic + 200 * w.n
    substitutions = predict_substitutions(w, entry_count, 0.7 * w.bandwidth_speedup)
    setup = 8e4 + 80 * w.n + 6 * w.triangle_count * w.nnz + numeric / w.thread_count
    return setup + (2.5 if is_single else 1.0) * substitutions


@kernel
def estimate_factor_entries(n: float, nnz: float, work: float) -> float:
    """Return the entries of a factor that takes `work` operations, for A of `n` and `nnz`."""
    return fast_max(ENTRIES_PER_ROOT_WORK * np.sqrt(n * work), nnz / 2)


@subkernel
def predict_after_ordering(w: Workload, work: float) -> float:
    """Return the time to permute A, and to solve by the best factorisation of `work`."""
    entry_count = estimate_factor_entries(w.n, w.nnz, work)
    best = predict_uplooking(w, entry_count, work)
    for precision in range(2):
        best = fast_min(best, predict_supernodal(w, entry_count, work, precision == 1))
    return predict_permutation(w) + best


@subkernel
def predict_permutation(w: Workload) -> float:
    return 5e4 + 20 * w.n + 6 * w.triangle_count * w.byte_factor * w.nnz / w.bandwidth_speedup


@subkernel
def estimate_dissection_work(w: Workload, features: FloatArray) -> float:
    """Return the operations of a factorisation after nested dissection, if A is a mesh.

    A mesh with separators of size s takes s³ if it is compact, and n·s·(entries of a row) if it is
    long.
    """
    separator, row_entries = 10 ** features[FEATURE.separator], w.nnz / w.n
    work = 0.7 * separator**3 + w.nnz * (separator + row_entries)
    return fast_min(work, w.n**3 / 3)


@subkernel
def fill_direct_costs(
    w: Workload, features: FloatArray, context: FloatArray, pass_work: int, costs: FloatArray
) -> None:
    """Fill the `costs` of the factorisations, and of the orderings that serve them."""
    entry_count = w.nnz * 10 ** features[FEATURE.envelope]
    work = w.nnz * 10 ** features[FEATURE.envelope_work]
    costs[COST.envelope] = predict_envelope(w, entry_count, work)
    if context[CONTEXT.fill_known]:
        entry_count = pass_work * (10 ** context[CONTEXT.fill] - 1)
        work = pass_work * (10 ** context[CONTEXT.fill_work] - 1)
    costs[COST.ldl] = predict_uplooking(w, entry_count, work)
    costs[COST.supernodal] = predict_supernodal(w, entry_count, work, False)
    costs[COST.supernodal32] = predict_supernodal(w, entry_count, work, True)
    costs[COST.diagonal] = costs[COST.triangular] = 1e4 + predict_substitutions(w, w.nnz, 1.0)

    best_work = fast_min(estimate_dissection_work(w, features), work)
    # Minimum degree falls behind dissection as the separators grow.
    amd_work = best_work * fast_max(best_work / (300 * w.nnz), 1.0) ** 0.25
    amd_time = 2e4 + 10 * w.nnz + 350 * w.n
    costs[COST.amd] = amd_time + predict_after_ordering(w, amd_work)
    costs[COST.dissection] = 3e4 + 15 * w.nnz + 150 * w.n + predict_after_ordering(w, 2 * best_work)
    costs[COST.multilevel] = (
        4e5 + 20 * w.nnz + 2 * amd_time / w.thread_count + predict_after_ordering(w, best_work)
    )
    width = fast_min(10 ** features[FEATURE.separator], w.n / 2)
    costs[COST.rcm] = predict_permutation(w) + 8 * w.nnz + 40 * w.n
    costs[COST.rcm] += predict_envelope(w, 0.6 * w.n * width, 0.4 * w.n * width * width)
    best_entry_count = estimate_factor_entries(w.n, w.nnz, amd_work)
    pivoting = 30 * best_entry_count + 0.8 * w.operation_factor * amd_work + 25 * w.nnz + 150 * w.n
    costs[COST.markowitz] = 2e4 + pivoting + predict_substitutions(w, best_entry_count, 0.4)

    ordered = fast_min(fast_min(costs[COST.amd], costs[COST.dissection]), costs[COST.multilevel])
    in_place = fast_min(costs[COST.envelope], costs[COST.supernodal])
    costs[COST.abandon] = fast_min(ordered, in_place)
    costs[COST.mc64] = 2 * predict_permutation(w) + 30 * w.nnz + (3 - w.triangle_count) * ordered
    # A library orders for itself, and its dense kernels are as fast as the built-in ones.
    library = 60 * w.nnz + 2e3 * w.n
    library += predict_supernodal(
        w, estimate_factor_entries(w.n, w.nnz, best_work), best_work, False
    )
    costs[COST.pardiso] = costs[COST.cholmod] = library + 2e5
    costs[COST.rslab] = costs[COST.umfpack] = 1.5 * library
    costs[COST.superlu] = 1.5 * costs[COST.markowitz]


@subkernel
def fill_iterative_costs(
    w: Workload, features: FloatArray, entry_count: float, is_partitioned: bool, costs: FloatArray
) -> None:
    """Fill the `costs` of the preconditioners, and of methods for one with `entry_count`.

    Without a coarse level, the steps grow with the diameter of the graph.
    """
    jacobi_steps = w.digit_count * (2 + 0.5 * 10 ** features[FEATURE.diameter])
    sweep_steps, speedup = jacobi_steps / 3, w.bandwidth_speedup if is_partitioned else 1.0
    costs[COST.jacobi] = 5e4 + (jacobi_steps + 8) * predict_step(w, w.n, w.bandwidth_speedup)
    elimination = w.byte_factor * w.nnz * (8 + 0.3 * w.nnz / w.n)
    sweeps = 6e4 + elimination / speedup + (sweep_steps + 5) * predict_step(w, w.nnz, speedup)
    costs[COST.ilu0] = costs[COST.milu0] = costs[COST.ic0] = sweeps
    costs[COST.ilut] = sweeps + 8 * elimination
    costs[COST.twisted] = predict_permutation(w) + elimination / w.bandwidth_speedup
    costs[COST.twisted] += (sweep_steps + 5) * predict_step(w, w.nnz, w.bandwidth_speedup)
    cycle = 3e4 + predict_step(w, 3 * w.nnz, w.bandwidth_speedup)
    hierarchy = 6e5 + w.byte_factor * (40 * w.nnz + 100 * w.n) / w.bandwidth_speedup
    costs[COST.multigrid] = costs[COST.flow_multigrid] = hierarchy + 3 * w.digit_count * cycle
    step_count = fast_max(sweep_steps * fast_min(w.nnz / (entry_count + 1), 3.0), w.digit_count / 2)
    iteration = step_count * predict_step(w, entry_count, speedup)
    costs[COST.cg] = costs[COST.bicgstab] = costs[COST.cgs] = costs[COST.gmres] = iteration
    best = fast_min(costs[COST.abandon], fast_min(sweeps, costs[COST.multigrid]))
    costs[COST.unit_diagonal] = costs[COST.equilibrate] = 2 * predict_permutation(w) + best


@kernel
def build_observation(
    features: FloatArray,
    context: FloatArray,
    pass_work: int,
    entry_count: float,
    is_partitioned: bool,
    observation: FloatArray,
) -> float:
    """Fill `observation` with `features`, `context` and the costs of `MODELLED_ACTIONS`.

    A cost is the base-10 logarithm of the seconds for each unit of `pass_work`. Return that of one
    Krylov step with a preconditioner of `entry_count` entries.
    """
    w, costs = describe_workload(features, context, pass_work), observation[-len(COST) :]
    for k in range(len(features)):
        observation[k] = features[k]
    for k in range(len(context)):
        observation[len(features) + k] = context[k]
    fill_direct_costs(w, features, context, pass_work, costs)
    fill_iterative_costs(w, features, entry_count, is_partitioned, costs)
    for k in range(len(costs)):
        costs[k] = np.log10(1e-9 * costs[k] / pass_work)
    # Only the sweeps of an incomplete factorisation, which has A's size, can be serial.
    is_serial = not is_partitioned and w.nnz / 3 < entry_count < 1.5 * w.nnz
    step = predict_step(w, entry_count, 1.0 if is_serial else w.bandwidth_speedup)
    return np.log10(1e-9 * step / pass_work)
