"""Restarted GMRES (Saad and Schultz, 1986), preconditioned from the right.

Arnoldi's process gives AM⁻¹Vₖ = Vₖ₊₁H. Givens rotations keep H triangular and turn ‖r‖e₁ into g,
whose last entry is the norm of the residual. H and g are small arrays on the host.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsa import Failure, kernel
from sparsa_linear.core.protocols import Task

MAX_CYCLE_REDUCTION = 0.9999
"""After a cycle that gains less, the next would start from much the same residual."""


def run_gmres(task: Task, restart: int) -> Iterator[float]:
    A, apply, space = task.A, task.M.apply, task.space
    if restart < 1:
        raise Failure(f"restart is {restart}, but must be at least 1")
    restart = min(restart, space.size)
    A.limits.reserve((restart + 1) * (space.size + restart + 4) * space.dtype.itemsize)
    V, r, start_norm = space.create_basis(restart + 1), task.b, np.inf
    # Row k holds column k of H. The last three rows hold the cosines, the sines and g.
    H = np.empty((restart + 3, restart + 1), space.dtype)
    while True:
        r_norm = space.norm(r)
        if r_norm > MAX_CYCLE_REDUCTION * start_norm:
            raise Failure("the iteration stalled")
        H[-1, 0] = start_norm = r_norm
        V[0] = space.scale(1 / r_norm, r)
        for k in range(restart):
            A.multiply(apply(V[k]), V[k + 1])
            r_norm = rotate_column(H, k, space.orthonormalise(V, k + 1, H[k]))
            ends_cycle = r_norm <= task.target or k == restart - 1
            if ends_cycle:
                step = space.combine_basis(V, solve_triangle(H, k + 1))
                space.scale_and_add(1.0, task.x, 1.0, apply(step))
            yield r_norm
            if ends_cycle:
                break
        A.multiply(task.x, r := V[0])
        space.scale_and_add(-1.0, r, 1.0, task.b)


@kernel
def rotate_column(H: NDArray[Any], k: int, subdiagonal: float) -> float:
    """Make column `k` of H triangular by Givens rotations, and return the residual's norm."""
    h, cosines, sines, g = H[k], H[-3], H[-2], H[-1]
    for j in range(k):
        upper = cosines[j].conjugate() * h[j] + sines[j] * h[j + 1]
        h[j], h[j + 1] = upper, cosines[j] * h[j + 1] - sines[j] * h[j]
    radius = np.hypot(abs(h[k]), subdiagonal)
    cosines[k], sines[k], h[k] = h[k] * (1 / radius), subdiagonal / radius, radius
    g[k], g[k + 1] = cosines[k].conjugate() * g[k], -sines[k] * g[k]
    return abs(g[k + 1])


@kernel
def solve_triangle(H: NDArray[Any], count: int) -> NDArray[Any]:
    """Return the y that solves Hy = g in the first `count` rows. It overwrites g."""
    g = H[-1]
    for k in range(count - 1, -1, -1):
        g[k] *= 1 / H[k, k].real
        for j in range(k):
            g[j] -= g[k] * H[k, j]
    return g[:count]
