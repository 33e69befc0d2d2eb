"""One correction of an iterate: by complete factors, or by a round of a Krylov method."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

from sparsa_linear.core.protocols import (
    NullSpace,
    Operator,
    Preconditioner,
    Task,
    TransformedSystem,
    Vector,
    VectorSpace,
)
from sparsa_linear.verification.iterates import multiply_extended
from sparsa_linear.verification.monitor import Monitor, Run

MAX_RESIDUAL_GAP = 10
"""A run restarts once the true residual exceeds its recursive one by this factor."""
MIN_DEFLATED_EIGENVALUE = 1e-3
"""Below this, A is far nearer to singular than its factors are."""


class Corrector(NamedTuple):
    """How a route corrects an iterate. Its vectors are those of the caller's system."""

    space: VectorSpace
    system: TransformedSystem
    M: Preconditioner
    monitor: Monitor | None
    """It runs the Krylov method. Without one, M is exact and each correction is M⁻¹r."""
    null_space: NullSpace | None
    deflation: tuple[Vector, complex] | None = None
    """A unit eigenvector of M⁻¹A and its eigenvalue, which `apply_preconditioner` moves to 1."""

    def apply_preconditioner(self, r: Vector) -> Vector:
        """Return M⁻¹r."""
        z = self.system.apply_preconditioner(r)
        if self.null_space is not None:
            z = self.remove_constant_part(z)
        if self.deflation is not None:
            vector, eigenvalue = self.deflation
            self.space.scale_and_add(
                1.0, z, (1 / eigenvalue - 1) * self.space.dot(vector, z), vector
            )
        return z

    def remove_constant_part(self, x: Vector) -> Vector:
        if self.null_space is None:
            return x
        return self.space.subtract(x, self.null_space.get_constant_part(x))

    def remove_incompatible_part(self, b: Vector) -> Vector:
        if self.null_space is None:
            return b
        return self.space.subtract(b, self.null_space.get_incompatible_part(b))


def deflate_factors(
    A: Operator, corrector: Corrector, near_null_vector: Vector
) -> Corrector | None:
    """Repair complete factors along `near_null_vector`, on which refinement does not converge.

    Near singularity, rounding errors change the smallest pivot by its own size, but no other.
    """
    space = corrector.space
    vector = space.scale(1 / space.norm(near_null_vector), near_null_vector)
    eigenvalue = space.dot(vector, corrector.apply_preconditioner(multiply_extended(A, vector)))
    is_resolved = abs(eigenvalue) > MIN_DEFLATED_EIGENVALUE
    return corrector._replace(deflation=(vector, eigenvalue)) if is_resolved else None


@dataclass(slots=True)
class KrylovSolve:
    """Solves for a correction in rounds. A round continues the last one, unless it restarts."""

    corrector: Corrector
    monitor: Monitor
    is_probe: bool = False
    run: Run | None = None
    base: Vector | None = None
    """The iterate that the run corrects, or None for zero."""

    def restart(self, base: Vector | None, r: Vector, relative_residual: float) -> None:
        """Begin a run on the residual `r` of `base`."""
        system = self.corrector.system
        b, space = system.transform_rhs(r), system.A.domain
        task = Task(system.A, system.M, b, space.zeros(), 0.0)
        self.run = self.monitor.start(task, space.norm(b) or 1.0, relative_residual, self.is_probe)
        self.base = base

    def can_continue(self, relative_residual: float) -> bool:
        """Return whether the run's recursive residual still agrees with the true one."""
        if (run := self.run) is None or run.has_ended:
            return False
        return relative_residual < MAX_RESIDUAL_GAP * run.norms[-1] * run.scale

    def advance(self, reduction: float) -> Generator[None, None, Vector]:
        """Reduce the run's residual by the factor `reduction`, and return the corrected iterate."""
        assert self.run is not None
        yield from self.monitor.advance(self.run, reduction)
        return self.get_iterate()

    def get_step(self) -> Vector:
        """Return what the run adds to `base`. It may share storage with the run."""
        assert self.run is not None
        step = self.corrector.system.recover_solution(self.run.task.x)
        return self.corrector.remove_constant_part(step)

    def get_iterate(self) -> Vector:
        space, step = self.corrector.space, self.get_step()
        return space.copy(step) if self.base is None else space.add(self.base, step)
