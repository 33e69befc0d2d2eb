"""CG on the normal equations of B = AM⁻¹.

CGNR solves BᴴBy = Bᴴb and minimises the residual. CGNE solves BBᴴy = b and minimises the error.
They differ only in the two norms that make up a step's length.
"""

from collections.abc import Iterator

from sparsa_linear.core.protocols import Task


def run_cgnr(task: Task) -> Iterator[float]:
    return iterate_normal_cg(task, minimises_residual=True)


def run_cgne(task: Task) -> Iterator[float]:
    return iterate_normal_cg(task, minimises_residual=False)


def iterate_normal_cg(task: Task, minimises_residual: bool) -> Iterator[float]:
    A, M, space = task.A, task.M, task.space
    assert M.adjoint is not None
    r, p, product = space.copy(task.b), space.zeros(), space.empty()
    rho, r_norm = 1.0, space.norm(r)
    while True:
        A.multiply_adjoint(r, product)
        gradient = M.adjoint(product)
        previous_rho, rho = rho, space.norm(gradient) if minimises_residual else r_norm
        p_norm = space.scale_and_add((rho / previous_rho) ** 2, p, 1.0, gradient)
        z = M.apply(p)
        A.multiply(z, product)
        alpha = (rho / (space.norm(product) if minimises_residual else p_norm)) ** 2
        r_norm = space.update_solution_and_residual(task.x, r, alpha, z, product)
        yield r_norm
