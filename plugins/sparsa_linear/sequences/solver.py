"""`Solver`: `solve` for one system after another, with reuse."""

import copy
import math
import os
import threading
from functools import lru_cache
from typing import Any, Self

from sparsa import Agent, Catalogue, Scorer, discover, load_policy
from sparsa_linear.driver.agents import get_agent
from sparsa_linear.driver.call import SolveCall
from sparsa_linear.driver.entry import solve_once
from sparsa_linear.driver.options import Options
from sparsa_linear.driver.result import Result
from sparsa_linear.driver.scipy_api import convert_to_scipy_solution
from sparsa_linear.environment.system import AttemptRecord, LinearSystem, SolveContext
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators import validation
from sparsa_linear.operators.columns import MAX_RESIDENT_COLUMNS
from sparsa_linear.sequences.components import SEQUENCE
from sparsa_linear.sequences.environment import SequenceEnvironment
from sparsa_linear.sequences.route_statistics import RouteStatistics
from sparsa_linear.sequences.sequence_cache import SequenceCache, SequenceState
from sparsa_linear.sequences.starts import InitialGuessProvider, PreviousSolutions
from sparsa_linear.sequences.state import (
    decode_statistics,
    encode_statistics,
    load_statistics,
    save_statistics,
)
from sparsa_linear.sequences.statistics import SolverStatistics
from sparsa_linear.verification.criteria import Criterion, build_error_bound_criterion


class Solver:
    """Solves one system after another, and reuses set-ups and solutions. Each answer is verified.

    Parameters
    ----------
    learn : bool
        Whether to calibrate its costs by the clock, and to try other routes in at most a tenth of
        its time. Without that, a run repeats bit for bit.
    expect : int
        The number of solves that each matrix is known to serve. The first set-up suits that many.
    reuse_policy : str or scorer
        The policy that chooses what to reuse.
    **options
        Those of `solve`, except `x0`. The limits apply to each solve.
    """

    def __init__(
        self,
        *,
        learn: bool = True,
        expect: int = 1,
        reuse_policy: Scorer | str = "least-cost",
        **options: Any,
    ) -> None:
        if not expect >= 1:
            raise ValueError(f"expect is {expect}, but must be at least 1.")
        self._arguments: dict[str, Any] = dict(
            options, learn=learn, expect=expect, reuse_policy=reuse_policy
        )
        self._options = Options(**options)
        self._criterion = build_error_bound_criterion(self._options.rtol)
        self._linear_agent = get_agent(self._options.policy, self._options.catalogue)
        # An invalid limit or route is refused here, and not in the middle of the caller's loop.
        self._options.create_limits()
        if self._options.route is not None:
            self._linear_agent.parse_route(self._options.route)
        is_named = isinstance(reuse_policy, str)
        build_agent: Any = get_reuse_agent if is_named else get_reuse_agent.__wrapped__
        self._reuse_agent = build_agent(reuse_policy, self._options.catalogue)
        self._totals, self._previous_solutions = SolverStatistics(), PreviousSolutions()
        self._route_statistics: dict[str, RouteStatistics] = {}
        self._idle_caches: list[SequenceCache] = []
        """A solve takes one and puts it back. So a nested solve has its own, and one that is
        interrupted leaves none half updated."""
        self._locks: dict[int, Any] = {}

    @property
    def _lock(self) -> Any:
        """One for each process, since a forked child could never acquire a lock that was held."""
        return self._locks.get(pid := os.getpid()) or self._locks.setdefault(pid, threading.RLock())

    def solve(self, A: Any, b: Any, *, x0: Any = None) -> Result:
        """Solve the next system.

        Parameters
        ----------
        A, b, x0
            As for `solve`. A may differ in any way from the last matrix.

        Returns
        -------
        Result
            Its field `reuse` says what was done with the last set-up.
        """
        return self._solve(SolveCall(A, b, x0, self._options, self._criterion))

    def __call__(self, A: Any, b: Any) -> Any:
        """Solve the next system, and return only x.

        Parameters
        ----------
        A, b
            As for `spsolve`.

        Returns
        -------
        ndarray or sparse matrix
            x, with the shape and dtype of `spsolve`, and the accuracy of `solve`.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the result is not usable.
        """
        A, b = validation.as_numeric_array(A, "A"), validation.as_numeric_array(b, "b")
        call = SolveCall(A, b, None, self._options, self._criterion, keeps_sparsity=True)
        return convert_to_scipy_solution(self._solve(call), A, b)

    def summary(self) -> SolverStatistics:
        """Report on all solves so far.

        Returns
        -------
        SolverStatistics
            A printable record of `solves`, `unconverged`, `seconds`, `exploring`, and the counts
            by `reuse` and by `routes`.
        """
        with self._lock:
            return copy.deepcopy(self._totals)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the measured costs of its routes. The file holds no matrix and no option.

        Parameters
        ----------
        path : str or path
            The JSON file, which is replaced atomically.
        """
        with self._lock:
            save_statistics(self._route_statistics, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Create a Solver that begins with the costs that another has saved.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote.
        **options
            The arguments of `Solver`.

        Returns
        -------
        Solver
            It starts each class of matrix on the cheapest known route.
        """
        solver = cls(**options)
        solver._route_statistics.update(load_statistics(path))
        return solver

    def __getstate__(self) -> tuple[Any, ...]:
        """A pickle holds the arguments and the costs, but no factors."""
        with self._lock:
            return self._arguments, encode_statistics(self._route_statistics)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Solver.__init__(self, **state[0])
        self._route_statistics.update(decode_statistics(state[1]))

    def _solve(self, call: SolveCall) -> Result:
        is_operator = validation.is_operator(call.A)
        # Neither an operator nor many columns have recent solutions in a sequence.
        uses_previous = is_operator or len(call.columns) > MAX_RESIDENT_COLUMNS
        get_start = self._previous_solutions.build_provider(call) if uses_previous else None
        exploration_seconds = 0.0
        if is_operator or not call.columns:
            # An operator has no entries from which to tell that it is unchanged.
            result = solve_once(call, get_start)
        else:
            with self._lock:
                idle, uses_clock = self._idle_caches, self._arguments["learn"]
                cache = idle.pop() if idle else SequenceCache(self._route_statistics, uses_clock)
                try:
                    sequence = cache.find_sequence(call.A, call.dtype, call.limits)
                except ValueError:  # A is invalid, which is found before anything changes.
                    idle.append(cache)
                    raise
                exploration_seconds -= sequence.cost_model.exploration_seconds
                result = self._continue_sequence(sequence, call, get_start)
                exploration_seconds += sequence.cost_model.exploration_seconds
                idle.append(cache)
        with self._lock:
            self._totals.add(result, exploration_seconds)
            if uses_previous:
                self._previous_solutions.add(result)
        return result

    def _continue_sequence(
        self, sequence: SequenceState, call: SolveCall, get_start: Any
    ) -> Result:
        snapshot, recent = sequence.snapshot, sequence.recent_solutions
        A = snapshot.matrix.create_view(call.limits, call.hints)
        recalled = InitialGuessProvider(recent, A)
        get_start = call.build_start_provider(snapshot.exponent, get_start or recalled.get_start)
        system = LinearSystem(A, call.columns, call.criterion, get_start)
        action_name = ""

        def make_attempts(context: SolveContext) -> list[AttemptRecord]:
            nonlocal action_name
            settings = self._linear_agent, self._options.route, self._arguments["expect"]
            environment = SequenceEnvironment(sequence, system, context, *settings)
            walk = self._reuse_agent.run(environment)[-1]
            action_name = environment.action_name
            return environment.records or [AttemptRecord(walk.route, walk.failure, [])]

        result, solutions = call.run(system, snapshot.exponent, sequence.probe_cache, make_attempts)
        result.reuse = action_name
        for position, solution in enumerate(solutions.best):
            # An x that is not determined would pass its arbitrary part on to later ones.
            if solution and solution.iterate and solution.error <= math.sqrt(self._options.rtol):
                recent.add(call.columns[position], solution.iterate, position in recalled.positions)
        return result


def correct_solution(solver: Solver, A: Any, b: FloatArray, x: FloatArray) -> Result:
    """Correct a host's current `x`. It keeps its mean wherever A leaves that undetermined."""
    call = SolveCall(A, b, x, solver._options, solver._criterion, keeps_null_part=True)
    return solver._solve(call)


def build_solver(criterion: Criterion, **options: Any) -> Solver:
    """Return a Solver with `options` whose answers meet `criterion`."""
    solver = Solver(**options)
    solver._criterion = criterion
    return solver


def get_last_sequence(solver: Solver) -> SequenceState | None:
    """Return the sequence that `solver` last continued."""
    caches = solver._idle_caches
    return caches[-1].sequences[-1] if caches and caches[-1].sequences else None


@lru_cache(16)
def get_reuse_agent(policy: Scorer | str, catalogue: Catalogue | None) -> Agent:
    catalogue = discover() if catalogue is None else catalogue
    catalogue.listeners.add(get_reuse_agent.cache_clear)
    scorer = load_policy(policy, catalogue)
    if scorer.flowchart != SEQUENCE.name:
        raise ValueError(f"reuse_policy is for {scorer.flowchart}, not for {SEQUENCE.name}.")
    return Agent(scorer, catalogue)
