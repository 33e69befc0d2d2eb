"""The best solution of each column of b, over all attempts of one call."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparsa import Failure, Remedy
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.core.protocols import Operator, RightHandSide
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators.columns import MAX_RESIDENT_COLUMNS
from sparsa_linear.operators.validation import scale_by_power_of_two
from sparsa_linear.verification.iterates import Iterate, measure_iterate
from sparsa_linear.verification.status import FAILED, FLOOR, ILL_CONDITIONED, Grade, Outcome


class DenseOutput:
    """x as an array of b's shape. `indices` are those of the nonzero columns of b."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], indices: Sequence[int]
    ) -> None:
        if len(shape) > 1:
            check_output_fits(math.prod(shape) * dtype.itemsize, shape)
        self.x, self.indices = np.zeros(shape, dtype), indices

    def write(self, position: int, x: FloatArray) -> None:
        if self.x.ndim == 1:
            self.x[:] = x
        else:
            self.x[:, self.indices[position]] = x

    def build(self) -> Any:
        return self.x


class SparseOutput:
    """x as a CSC array of b's shape. `indices` are those of the nonzero columns of b."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], indices: Sequence[int]
    ) -> None:
        self.shape, self.indices = shape, indices
        self.rows = [np.empty(0, np.int32)] * (len(indices) + 1)
        self.values = [np.empty(0, dtype)] * (len(indices) + 1)
        self.byte_count = self.checked_byte_count = 0

    def write(self, position: int, x: FloatArray) -> None:
        rows = self.rows[position] = np.flatnonzero(x).astype(np.int32)
        self.values[position] = x[rows]
        self.byte_count += len(rows) * (x.itemsize + rows.itemsize)
        if self.byte_count > 1.1 * self.checked_byte_count:
            self.checked_byte_count = self.byte_count
            try:
                check_output_fits(1.2 * self.byte_count, self.shape)  # `build` makes a copy.
            except MemoryError as error:  # No other route would need less.
                raise Failure(str(error), Remedy.STOP) from None

    def build(self) -> Any:
        counts = np.zeros(self.shape[1] + 1, np.int64)
        counts[1:][list(self.indices)] = [len(rows) for rows in self.rows[:-1]]
        arrays = np.concatenate(self.values), np.concatenate(self.rows), counts.cumsum()
        return sp.csc_array(arrays, self.shape)


Output = DenseOutput | SparseOutput


def check_output_fits(byte_count: float, shape: tuple[int, ...]) -> None:
    if not ResourceLimits().fits_in_memory(byte_count):
        raise MemoryError(
            f"x of shape {shape} needs {byte_count / 2**20:,.0f} MiB more, which is not free. "
            "Solve for fewer columns of b at a time."
        )


class Solution(NamedTuple):
    grade: Grade
    residual: float
    error: float
    sort_key: tuple[float, ...]
    history: list[float]
    """That of the attempt which found it."""
    iterate: Iterate | None
    """In normalised units. It is kept only where b has few columns."""


class BestSolutions:
    """Each better solution goes to `output` at once, so that memory does not grow with b.

    A is the caller's matrix divided by 2**`exponent`. Positions count the nonzero columns of b.
    """

    def __init__(self, column_count: int, output: Output | None = None, exponent: int = 0) -> None:
        self.output, self.exponent = output, exponent
        self.best: list[Solution | None] = [None] * column_count
        self.is_finished = [False] * column_count
        self.causes: dict[int, str] = {}
        """Why a column has no solution, by its position."""

    def copy(self) -> "BestSolutions":
        clone = BestSolutions(0, self.output, self.exponent)
        clone.best, clone.is_finished = self.best.copy(), self.is_finished.copy()
        clone.causes = self.causes.copy()
        return clone

    def refuse(self, position: int, cause: str) -> None:
        self.causes[position], self.is_finished[position] = cause, True

    def refuse_columns(
        self, columns: Sequence[RightHandSide], diagnose: Callable[[RightHandSide], str | None]
    ) -> str | None:
        """Refuse each unfinished column for which `diagnose` gives a cause. Return the last."""
        last_cause = None
        for position, is_finished in enumerate(self.is_finished):
            if not is_finished and (cause := diagnose(columns[position])):
                self.refuse(position, last_cause := cause)
        return last_cause

    def add(
        self,
        position: int,
        A: Operator,
        column: RightHandSide,
        outcome: Outcome,
        history: list[float],
    ) -> None:
        grade, iterate, error, failure = outcome
        is_final, residual = failure is None, iterate.relative_residual
        self.is_finished[position] |= is_final
        # Of two that are not unique, the smaller x is better.
        cost = error if grade >= ILL_CONDITIONED else iterate.x_norm if grade > FLOOR else residual
        sort_key = grade >= ILL_CONDITIONED, is_final, grade, -cost
        best = self.best[position]
        if (best is not None and sort_key <= best.sort_key) or (grade is FAILED and residual > 1):
            return
        x = iterate.x
        if shift := column.exponent - self.exponent:
            x = scale_by_power_of_two(x, shift)
            # Overflow or underflow may have changed x.
            restored = measure_iterate(A, column, scale_by_power_of_two(x, -shift), True)
            if not restored.backward_error <= 2 * max(iterate.backward_error, 1e-15):
                self.refuse(position, "no solution: x is beyond the range of double precision")
                return
        if self.output is not None:
            self.output.write(position, x)
        resident = iterate if len(self.best) <= MAX_RESIDENT_COLUMNS else None
        self.best[position] = Solution(grade, residual, error, sort_key, history, resident)
