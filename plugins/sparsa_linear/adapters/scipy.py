"""SciPy's stiff integrators on a `Solver`: `solve_ivp(..., method=BDF)`."""

from typing import Any

import scipy.sparse as sp
from scipy import integrate

from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.sequences.solver import Solver


class _SolverMixin:
    """Replaces `lu` and `solve_lu`, through which both integrators solve every system."""

    J: Any
    nlu: int

    def __init__(self, *arguments: Any, solver: Solver | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.solver = solver or Solver()
        if sp.issparse(self.J):
            self.lu, self.solve_lu = self._defer_factorisation, self._solve

    def _defer_factorisation(self, A: Any) -> Any:
        """Return `A` in place of its factors, since the `Solver` decides when to factorise."""
        self.nlu += 1
        return A

    def _solve(self, A: Any, b: FloatArray) -> FloatArray:
        return self.solver(A, b)


class BDF(_SolverMixin, integrate.BDF):
    """`scipy.integrate.BDF`, with its sparse systems solved by sparsa.

    Parameters
    ----------
    *arguments, **options
        The arguments of SciPy's class.
    solver : Solver, optional
        The solver for sparse Jacobians. A dense Jacobian is left to SciPy.
    """


class Radau(_SolverMixin, integrate.Radau):
    """`scipy.integrate.Radau`, with one cached set-up each for its real and complex systems.

    Parameters
    ----------
    *arguments, **options
        The arguments of SciPy's class.
    solver : Solver, optional
        The solver for sparse Jacobians. A dense Jacobian is left to SciPy.
    """
