"""What one route has built for a matrix."""

from functools import cache
from typing import Any, NamedTuple

from sparsa import Option
from sparsa_linear.core.protocols import Preconditioner, Transform, Vector
from sparsa_linear.operators.transforms import recover_solution, transform_rhs


class Setup(NamedTuple):
    """An immutable `TransformedSystem`."""

    transforms: tuple[Transform, ...]
    A: Any
    """The caller's matrix or operator after `transforms`."""
    M: Preconditioner
    preconditioner_option: Option
    """The action that built M."""
    build_seconds: float
    """The time that this action took."""

    def transform_rhs(self, b: Vector) -> Vector:
        return transform_rhs(self.transforms, b)

    def recover_solution(self, x: Vector) -> Vector:
        return recover_solution(self.transforms, x)

    def apply_preconditioner(self, r: Vector) -> Vector:
        if transforms := self.transforms:
            return recover_solution(transforms, self.M.apply(transform_rhs(transforms, r)))
        return self.M.apply(r)

    def compose_preconditioner(self) -> Preconditioner:
        """Return an inexact preconditioner for the caller's matrix, with the transforms inside."""
        M, adjoint = self.M, None
        if not self.transforms:
            return M._replace(exact=False)
        if M.adjoint is not None:
            swapped = (
                Transform(t.column_scale, t.row_scale, t.columns, t.rows) for t in self.transforms
            )
            adjoint_setup = self._replace(transforms=tuple(swapped), M=Preconditioner(M.adjoint))
            adjoint = adjoint_setup.apply_preconditioner
        return Preconditioner(self.apply_preconditioner, M.entries, adjoint=adjoint)

    def get_facts(self, matrix_facts: frozenset[str]) -> frozenset[str]:
        """Return `matrix_facts` with those of M, which the methods' `needs` may name."""
        M, provides = self.M, self.preconditioner_option.action.provides
        return add_preconditioner_facts(matrix_facts, bool(M.adjoint), bool(M.exact), provides)


@cache
def add_preconditioner_facts(
    facts: frozenset[str], has_adjoint: bool, is_exact: bool, provides: tuple[str, ...]
) -> frozenset[str]:
    """M itself says whether it is exact, since that may depend on the action's parameters."""
    holds = {"adjoint": has_adjoint, "exact": is_exact}
    return facts.union(set(provides) - holds.keys(), (fact for fact in holds if holds[fact]))
