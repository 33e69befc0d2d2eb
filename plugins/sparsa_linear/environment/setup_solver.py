"""Solve a system with a finished set-up. Both the agent's attempts and `sequences` end here."""

import math
from collections.abc import Iterator

from sparsa import Failure, Option, Remedy
from sparsa_linear.core.protocols import RightHandSide, TransformedSystem
from sparsa_linear.environment.diagnosis import build_load_diagnosis
from sparsa_linear.environment.system import LinearSystem, Listener, SolveContext
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.verification.correction_loop import solve_column
from sparsa_linear.verification.correctors import Corrector
from sparsa_linear.verification.iterates import is_backward_stable
from sparsa_linear.verification.monitor import Monitor
from sparsa_linear.verification.state import ColumnState
from sparsa_linear.verification.status import FAILED, Outcome


def create_monitor(
    setup: TransformedSystem,
    method: Option,
    listener: Listener | None,
    history: list[float],
    max_steps: int,
) -> Monitor:
    """Return the monitor that runs `method`, and appends each relative residual to `history`."""
    if setup.M.exact and "refinement" in method.action.provides:
        return Monitor(None, None, history, max_steps)
    if listener is None:
        return Monitor(method.function, None, history, max_steps)

    def report_step(stage: str, step_count: int, residual: float) -> None:
        listener(stage, method.text, step_count, residual)

    return Monitor(method.function, report_step, history, max_steps)


def solve_with_setup(
    system: LinearSystem, setup: TransformedSystem, monitor: Monitor, context: SolveContext
) -> Iterator[None]:
    """Solve each unfinished column into `context.solutions`, or raise `Failure`.

    Yields at each checkpoint of `monitor`, where the caller may abandon the iteration.
    """
    A, columns, criterion, get_start = system
    solutions, history, M = context.solutions, monitor.history, setup.M
    corrector = Corrector(A.domain, setup, M, monitor.method and monitor, system.null_space)
    failure: Failure | None = None
    for position, is_finished in enumerate(solutions.is_finished):
        if is_finished:
            continue
        A.limits.check_time()
        monitor.begin_column((len(columns) - position - 1) * criterion.digits)
        column = columns[position]
        state = ColumnState(A, column, criterion, corrector, context.probe_cache, history)
        try:
            outcome = yield from solve_column(state, get_start and get_start(position, state))
        except Failure as error:
            if state.current is not None:
                outcome = Outcome(FAILED, state.current, math.inf, error)
                solutions.add(position, A, column, outcome, history)
            raise
        if outcome.grade and outcome.iterate.scaled_residual > criterion.max_inconsistency:
            outcome = reject_inconsistent_rhs(system, column, outcome)
        solutions.add(position, A, column, outcome, history)
        if outcome.failure is None:
            continue
        if outcome.failure.remedy is Remedy.STOP:
            solutions.refuse(position, str(outcome.failure))
            failure = failure or outcome.failure
            continue
        failure = outcome.failure
        # Otherwise the fault may lie with this column, and the route may solve the others.
        if not (M.singular or is_backward_stable(A, outcome.iterate)):
            break
    if failure is not None:
        raise failure


def can_diagnose_loads(system: LinearSystem) -> bool:
    return system.criterion.projects_null_space and isinstance(system.A, Matrix)


def reject_inconsistent_rhs(
    system: LinearSystem, column: RightHandSide, outcome: Outcome
) -> Outcome:
    """Refinement can converge to a huge x where only rounding errors support a loaded part."""
    if can_diagnose_loads(system):
        diagnose = build_load_diagnosis(system.A, system.criterion.max_inconsistency)
        if cause := diagnose(column):
            return Outcome(FAILED, outcome.iterate, math.inf, Failure(cause, Remedy.STOP))
    return outcome
