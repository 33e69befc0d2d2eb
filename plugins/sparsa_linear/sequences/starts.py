"""The earlier solutions from which a `Solver` starts an iteration, and against which it measures.

Complete factors use none: they must correct a guess, which takes longer than a solve from zero.
"""

from typing import Any

import numpy as np

from sparsa_linear.driver.call import SolveCall
from sparsa_linear.driver.guesses import build_start
from sparsa_linear.driver.result import Result
from sparsa_linear.environment.system import StartProvider
from sparsa_linear.operators.columns import get_column
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.sequences.initial_guess import RecentSolutions
from sparsa_linear.verification.state import ColumnState, Start

MAX_SHAPE_COUNT = 4


class InitialGuessProvider:
    """Provides combinations of recent solutions to the first attempt that iterates."""

    def __init__(self, recent: RecentSolutions, A: Matrix) -> None:
        self.recent, self.A = recent, A
        self.history: list[float] | None = None
        self.positions: set[int] = set()
        """The columns that were given a guess."""

    def get_start(self, position: int, state: ColumnState) -> Start | None:
        # A guess may be why an attempt failed, and must not affect the status.
        is_retry = self.history is not None and self.history is not state.history
        if is_retry or state.corrector.M.exact:
            return None
        self.history, start = state.history, self.recent.recall(self.A, state)
        if start and start.iterate:
            self.positions.add(position)
        return start


class PreviousSolutions:
    """The last x of each shape and type, for the systems that have no `RecentSolutions`."""

    def __init__(self) -> None:
        self.solutions: dict[tuple[Any, ...], Any] = {}

    def add(self, result: Result) -> None:
        """Keep a dense x that is determined. Another could pass its arbitrary part on."""
        x = result.x
        self.solutions.pop((x.shape, x.dtype), None)
        if isinstance(x, np.ndarray) and x.size and result.usable and result.error_estimate < 1:
            self.solutions[x.shape, x.dtype] = x.reshape(len(x), -1).copy()
        if len(self.solutions) > MAX_SHAPE_COUNT:
            del self.solutions[next(iter(self.solutions))]

    def build_provider(self, call: SolveCall) -> StartProvider:
        previous = self.solutions.get((call.shape, call.dtype))

        def get_start(position: int, state: ColumnState) -> Start | None:
            if state.corrector.M.exact:
                return None
            if previous is None:
                return Start(None, 0.0)  # The change of a first step is not known, and may be tiny.
            x = get_column(previous, call.column_indices[position], call.dtype)
            return build_start(state, x, keeps_null_part=False)

        return get_start
