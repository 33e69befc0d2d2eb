"""An SfePy linear solver. Once this is imported, a problem file can name `ls.sparsa`."""

from typing import Any, ClassVar

from sfepy.solvers import LinearSolver, register_solver
from sfepy.solvers.ls import standard_call

from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.sequences.solver import Solver


class SparsaSolver(LinearSolver):
    """The SfePy solver `ls.sparsa`, which reuses its set-up across Newton and time steps.

    Parameters
    ----------
    conf : dict or Struct, optional
        The solver's configuration. Its options are passed to `Solver`.
    **arguments
        The keyword arguments of SfePy's `LinearSolver`.
    """

    name = "ls.sparsa"
    _parameters: ClassVar = [("*", "*", None, False, "The options of sparsa_linear.Solver.")]

    def __init__(self, conf: Any = None, **arguments: Any) -> None:
        super().__init__(conf, **arguments)
        self.solver = Solver(**self.build_solver_kwargs(self.conf))

    @standard_call
    def __call__(self, rhs: FloatArray, *positional: Any, **options: Any) -> FloatArray:
        # Newton's method passes its state as x0 and solves for a step, so x0 is not a guess.
        _x0, _conf, _eps_a, _eps_r, _i_max, matrix, _status = positional
        return self.solver(matrix, rhs)


register_solver(SparsaSolver)
