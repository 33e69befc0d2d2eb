"""A FiPy solver: `equation.solve(var=phi, solver=SparsaSolver())`."""

from typing import Any

from fipy.solvers.scipy.scipySolver import ScipySolver

from sparsa_linear.driver.options import RTOL
from sparsa_linear.driver.scipy_api import convert_to_scipy_solution
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.sequences.solver import Solver, correct_solution


class SparsaSolver(ScipySolver):
    """A FiPy solver for one process. Pass one instance to every solve, to reuse its set-up.

    Parameters
    ----------
    tolerance : float
        The bound on ‖b − Ax‖ / ‖b‖.
    **options
        The keyword arguments of `Solver`.
    """

    def __init__(self, tolerance: float = RTOL, **options: Any) -> None:
        tolerance = options.setdefault("rtol", tolerance)
        self.solver = Solver(**options)
        super().__init__(tolerance=tolerance, criterion="RHS", precon=None)

    def _solve_(self, L: Any, x: FloatArray, b: FloatArray) -> FloatArray:
        result = correct_solution(self.solver, L, b, x)
        x = convert_to_scipy_solution(result, L, b)
        iteration_count = sum(len(attempt.residuals) for attempt in result.attempts)
        residual = result.residual * self._rhsNorm(L, x, b)
        self._setConvergence(suite="scipy", code=0, iterations=iteration_count, residual=residual)
        return x
