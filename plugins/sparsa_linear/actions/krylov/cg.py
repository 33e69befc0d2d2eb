"""Conjugate gradients (Hestenes and Stiefel, 1952), for a Hermitian definite A and M.

    z = M⁻¹r,   p = z + (ρ/ρ₋₁)p with ρ = rᴴz,   α = ρ / pᴴAp,   x += αp,   r −= αAp.

For a complex symmetric A the products are not conjugated, which is COCG.
"""

from collections.abc import Iterator

from sparsa_linear.core.protocols import Scalar, Task, Vector


def run_cg(task: Task) -> Iterator[float]:
    return iterate_cg(task, task.space.copy(task.b), [])


def iterate_cg(task: Task, r: Vector, coefficients: list[Scalar]) -> Iterator[float]:
    """Update the residual `r` in place, and append each step's α and β to `coefficients`."""
    multiply_and_dot, apply, x, space = task.A.multiply_and_dot, task.M.apply, task.x, task.space
    update, scale_and_add = space.update_solution_and_residual, space.scale_and_add
    is_hermitian = "hermitian" in task.A.facts
    dot = space.dot if is_hermitian else space.dot_unconjugated
    p, Ap = apply(r), space.empty()
    rho, beta = dot(r, p), 0.0
    while True:
        curvature = multiply_and_dot(p, Ap)
        alpha = rho / (curvature if is_hermitian else dot(p, Ap))
        coefficients += alpha, beta
        yield update(x, r, alpha, p, Ap)
        z = apply(r)
        previous_rho, rho = rho, dot(r, z)
        beta = rho / previous_rho
        scale_and_add(beta, p, 1.0, z)
