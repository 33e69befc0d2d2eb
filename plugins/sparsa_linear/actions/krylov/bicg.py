"""BiCG (Fletcher, 1976), and QMR without look-ahead (Freund and Nachtigal, 1991).

BiCG is CG with a shadow sequence on Aᴴ. QMR's iterates are the means of BiCG's, weighted by
1/‖r‖² (Zhou and Walker, 1994), and are computed that way.
"""

from collections.abc import Iterator

from sparsa_linear.core.protocols import Task, Vector


def run_bicg(task: Task) -> Iterator[float]:
    return iterate_bicg(task, task.x, task.space.copy(task.b))


def run_qmr(task: Task) -> Iterator[float]:
    space = task.space
    x, r, mean_r = space.zeros(), space.copy(task.b), space.copy(task.b)
    tau = space.norm(r) ** 2
    for r_norm in iterate_bicg(task, x, r):
        weight = tau / (tau + r_norm**2)
        tau = weight * r_norm**2
        space.scale_and_add(1 - weight, task.x, weight, x)
        yield space.scale_and_add(1 - weight, mean_r, weight, r)


def iterate_bicg(task: Task, x: Vector, r: Vector) -> Iterator[float]:
    """Update `x` and its residual `r` in place, and yield ‖r‖ after each step."""
    A, M, space = task.A, task.M, task.space
    assert M.adjoint is not None
    shadow, product = space.copy(r), space.empty()
    p, q = M.apply(r), M.adjoint(shadow)
    rho = space.dot(shadow, p)
    while True:
        A.multiply(p, product)
        alpha = rho / space.dot(q, product)
        yield space.update_solution_and_residual(x, r, alpha, p, product)
        A.multiply_adjoint(q, product)
        space.scale_and_add(1.0, shadow, -alpha.conjugate(), product)
        z = M.apply(r)
        previous_rho, rho = rho, space.dot(shadow, z)
        space.scale_and_add(rho / previous_rho, p, 1.0, z)
        space.scale_and_add((rho / previous_rho).conjugate(), q, 1.0, M.adjoint(shadow))
