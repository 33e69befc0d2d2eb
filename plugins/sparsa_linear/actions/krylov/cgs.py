"""Conjugate gradients squared (Sonneveld, 1989): the polynomial of BiCG twice, without Aᴴ."""

from collections.abc import Iterator

from sparsa_linear.core.protocols import Task


def run_cgs(task: Task) -> Iterator[float]:
    multiply, apply, shadow, space = task.A.multiply, task.M.apply, task.b, task.space
    r, u, p, product = space.copy(shadow), space.copy(shadow), space.copy(shadow), space.empty()
    rho = space.dot(shadow, r)
    while True:
        multiply(apply(p), product)
        alpha = rho / space.dot(shadow, product)
        q = space.copy(product)
        space.scale_and_add(-alpha, q, 1.0, u)
        space.scale_and_add(1.0, u, 1.0, q)
        z = apply(u)
        multiply(z, product)
        yield space.update_solution_and_residual(task.x, r, alpha, z, product)
        previous_rho, rho = rho, space.dot(shadow, r)
        beta = rho / previous_rho
        space.scale_and_add(beta, p, 1.0, q)
        space.scale_and_add(beta, q, 1.0, r)
        u = q
        space.scale_and_add(beta, p, 1.0, u)
