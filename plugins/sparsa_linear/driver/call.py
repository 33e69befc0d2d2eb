"""One call: from the caller's arguments to a `LinearSystem`, and from its solutions to a result."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsa import Failure, Remedy
from sparsa_linear.driver.guesses import build_start, merge_starts, prepare_guess
from sparsa_linear.driver.options import Options
from sparsa_linear.driver.recording import record_matrix
from sparsa_linear.driver.result import Attempt, Progress, Result
from sparsa_linear.environment.solutions import BestSolutions, DenseOutput, SparseOutput
from sparsa_linear.environment.system import (
    AttemptRecord,
    LinearSystem,
    SolveContext,
    StartProvider,
    prepare_solve,
)
from sparsa_linear.operators import validation
from sparsa_linear.operators.columns import get_column, split_columns
from sparsa_linear.operators.hints import build_hints
from sparsa_linear.verification.criteria import Criterion
from sparsa_linear.verification.probes import ProbeCache
from sparsa_linear.verification.state import ColumnState, Start
from sparsa_linear.verification.status import FAILED, FLOOR, SOLVED, Grade

STATUS = {
    Grade.SOLVED: "solved",
    Grade.ILL_CONDITIONED: "solved, but A is ill-conditioned: x has few correct digits",
    Grade.NOT_UNIQUE: "solved, but the solution is not unique: A is singular to working precision",
    Grade.FLOOR: "rounding floor reached: rtol is below the residual that double precision can "
    "attain for this A",
}
SINGULAR_FLOOR_STATUS = (
    "rounding floor reached: A is singular, and b is consistent only to single precision"
)


class SolveCall:
    """The validated arguments of one call. `columns` are those of b that are not zero.

    With `keeps_sparsity`, a sparse b of several columns gives a sparse x. With `keeps_null_part`,
    x has the part of x0 along the constant null vectors of A, however poor a guess x0 is.
    """

    def __init__(
        self,
        A: Any,
        b: Any,
        x0: Any,
        options: Options,
        criterion: Criterion,
        keeps_sparsity: bool = False,
        keeps_null_part: bool = False,
    ) -> None:
        self.start_time, self.limits = time.perf_counter(), options.create_limits()
        self.options, self.criterion, self.keeps_null_part = options, criterion, keeps_null_part
        self.A, b = validation.as_numeric_array(A, "A"), validation.as_numeric_array(b, "b")
        self.dtype = dtype = validation.get_working_dtype(self.A, b)
        n, self.shape = validation.check_square(self.A), b.shape
        self.column_indices, self.columns = split_columns(b, n, dtype)
        self.x0 = None if x0 is None else prepare_guess(x0, b.shape, dtype)
        self.hints = build_hints(
            n, dtype, options.assume, options.block_size, options.near_null, options.M
        )
        self.callback = None if options.callback is None else CallbackAdapter(options.callback)
        is_sparse = keeps_sparsity and b.ndim == 2 and b.shape[1] > 1 and sp.issparse(b)
        output_type = SparseOutput if is_sparse else DenseOutput
        self.output = output_type(b.shape, dtype, self.column_indices)

    def build_zero_result(self, A: Any = None) -> Result:
        """Return the result where b is zero. `A` is needed only with `keeps_null_part`."""
        x = self.output.build()
        if A is not None and A.null_space is not None:
            x = A.null_space.get_constant_part(get_column(self.x0, 0, self.dtype))
        return Result(x, True, "solved", 0.0, 0.0, "", 0.0)

    def build_start_provider(
        self, exponent: int, get_other_start: StartProvider | None
    ) -> StartProvider | None:
        """Return the source of the better of x0 and what `get_other_start` provides.

        The matrix that is solved is the caller's divided by 2**`exponent`.
        """
        if self.x0 is None:
            return get_other_start

        def get_start(position: int, state: ColumnState) -> Start | None:
            x0 = get_column(self.x0, self.column_indices[position], self.dtype)
            x0 = validation.scale_by_power_of_two(x0, exponent - state.column.exponent)
            given = build_start(state, x0, self.keeps_null_part)
            return merge_starts(given, get_other_start and get_other_start(position, state))

        return get_start

    # An overflow on a failing route does not concern the caller, since verification catches it.
    @np.errstate(all="ignore")
    def run(
        self,
        system: LinearSystem,
        exponent: int,
        probe_cache: ProbeCache,
        make_attempts: Callable[[SolveContext], list[AttemptRecord]],
    ) -> tuple[Result, BestSolutions]:
        """Solve `system`, whose matrix is the caller's divided by 2**`exponent`."""
        record_matrix(system.A)
        solutions = BestSolutions(len(self.columns), self.output, exponent)
        prepare_solve(system, solutions)
        records = []
        if not all(solutions.is_finished):
            records = make_attempts(SolveContext(solutions, probe_cache, self.callback))
        if self.callback and self.callback.error:
            raise self.callback.error
        return self._build_result(solutions, records), solutions

    def _build_result(self, solutions: BestSolutions, records: list[AttemptRecord]) -> Result:
        """Report the worst column."""
        grade, residual, error, history = SOLVED, 0.0, 0.0, None
        for solution in solutions.best:
            if solution is None:
                grade, residual, error = FAILED, max(residual, 1.0), math.inf
                continue
            grade, residual = min(grade, solution.grade), max(residual, solution.residual)
            error, history = max(error, solution.error), solution.history
        attempts, route = [], records[-1].route if records else ""
        for record in records:
            attempts.append(
                Attempt(
                    record.route, str(record.failure) if record.failure else None, record.history
                )
            )
            route = record.route if grade and record.history is history else route
        if not grade:
            status = self._explain_failure(solutions, records)
        else:
            status = (
                SINGULAR_FLOOR_STATUS if grade is FLOOR and error == math.inf else STATUS[grade]
            )
        x, seconds = self.output.build(), time.perf_counter() - self.start_time
        return Result(
            x, grade > FLOOR, status, residual, error, route, seconds, attempts, grade > FAILED
        )

    def _explain_failure(self, solutions: BestSolutions, records: list[AttemptRecord]) -> str:
        """Return the status of the first column that has no usable solution."""
        position = next(k for k, best in enumerate(solutions.best) if not (best and best.grade))
        cause = solutions.causes.get(position) or str(records[-1].failure)
        if not cause.startswith("no solution"):
            return f"not solved: {cause}"
        has_columns = len(self.columns) > 1
        return f"{cause} (column {self.column_indices[position]} of b)" if has_columns else cause


class CallbackAdapter:
    """Carries a callback's exception past the agent, which would treat it as a failed route."""

    def __init__(self, callback: Callable[[Progress], object]) -> None:
        self.callback = callback
        self.error: Exception | None = None

    def __call__(self, stage: str, step: str, iterations: int, residual: float) -> None:
        try:
            self.callback(Progress(stage, step, iterations, residual))
        except Exception as error:
            self.error = error
            raise Failure("stopped by the callback", Remedy.STOP) from error
