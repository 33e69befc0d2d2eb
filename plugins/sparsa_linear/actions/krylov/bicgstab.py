"""BiCGStab (van der Vorst, 1992), preconditioned from the right.

A step of BiCG alternates with one of least residual. Each takes one product, and yields.
"""

from collections.abc import Iterator

from sparsa_linear.core.protocols import Task

MIN_SHADOW_COSINE = 1e-14


def run_bicgstab(task: Task) -> Iterator[float]:
    multiply, apply, x, space = task.A.multiply, task.M.apply, task.x, task.space
    dot, update = space.dot, space.update_solution_and_residual
    r, v, t = space.copy(task.b), space.empty(), space.empty()
    while True:
        # Restart when the residual is orthogonal to its shadow, as it is after a point load.
        shadow, p, rho = space.copy(r), space.copy(r), dot(r, r)
        shadow_norm = abs(rho) ** 0.5
        while True:
            z = apply(p)
            multiply(z, v)
            alpha = rho / dot(shadow, v)
            yield update(x, r, alpha, z, v)
            z = apply(r)
            multiply(z, t)
            omega = dot(t, r) / dot(t, t)
            r_norm = update(x, r, omega, z, t)
            yield r_norm
            previous_rho, rho = rho, dot(shadow, r)
            if abs(rho) <= MIN_SHADOW_COSINE * shadow_norm * r_norm:
                break
            space.update_direction(p, r, v, rho / previous_rho * alpha / omega, omega)
