"""Iterative refinement, or Richardson's iteration: x += M⁻¹(b − Ax)."""

from collections.abc import Iterator

from sparsa_linear.core.protocols import Apply, Task


def run_refinement(task: Task) -> Iterator[float]:
    """Serve an inexact M. With complete factors, each round of verification is one such step."""
    return iterate_richardson(task, task.M.apply)


def iterate_richardson(task: Task, apply: Apply) -> Iterator[float]:
    r, Az = task.space.copy(task.b), task.space.empty()
    while True:
        z = apply(r)
        task.A.multiply(z, Az)
        yield task.space.update_solution_and_residual(task.x, r, 1.0, z, Az)
