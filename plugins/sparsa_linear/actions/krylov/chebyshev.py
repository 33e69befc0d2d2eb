"""Chebyshev's iteration, for a definite M⁻¹A with its spectrum in θ ± δ. It needs no inner product.

    ρ' = 1 / (2θ/δ − ρ),   d = ρ'ρ d + (2ρ'/δ) M⁻¹r,   x += d.

A few steps of CG come first, and their Ritz values give the interval.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from sparsa import Failure
from sparsa_linear.actions.krylov.cg import iterate_cg
from sparsa_linear.core.protocols import Scalar, Task

LANCZOS_STEP_COUNT = 15


def run_chebyshev(task: Task) -> Iterator[float]:
    space, coefficients = task.space, list[Scalar]()
    r = space.copy(task.b)
    yield from islice(iterate_cg(task, r, coefficients), LANCZOS_STEP_COUNT)
    smallest, largest = compute_extreme_ritz_values(coefficients)
    # Ritz values lie inside the spectrum, and beyond the largest the iteration diverges.
    near, far = 0.7 * smallest, 1.1 * largest
    theta, delta = (far + near) / 2, (far - near) / 2
    rho, d, Ad = delta / theta, space.scale(1 / theta, task.M.apply(r)), space.empty()
    while True:
        task.A.multiply(d, Ad)
        yield space.update_solution_and_residual(task.x, r, 1.0, d, Ad)
        previous_rho, rho = rho, 1 / (2 * theta / delta - rho)
        space.scale_and_add(rho * previous_rho, d, 2 * rho / delta, task.M.apply(r))


def compute_extreme_ritz_values(coefficients: list[Scalar]) -> tuple[float, float]:
    """Return the Ritz values of least and greatest magnitude, from CG's α and β of each step.

    The Lanczos matrix is LDLᵀ, with dₖ = 1/αₖ and lₖ² = βₖ₊₁.
    """
    alphas, betas = np.array(coefficients).real.reshape(-1, 2).T
    sign = np.sign(alphas[0])
    pivots = sign / alphas
    if not ((pivots > 0).all() and (betas >= 0).all()):
        raise Failure("Chebyshev's iteration needs a definite matrix and preconditioner")
    diagonal = pivots + betas * np.roll(pivots, 1)
    values = sign * eigvalsh_tridiagonal(diagonal, np.sqrt(betas[1:]) * pivots[:-1])
    return float(values[0]), float(values[-1])
