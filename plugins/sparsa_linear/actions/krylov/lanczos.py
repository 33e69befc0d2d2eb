"""MINRES and SYMMLQ (Paige and Saunders, 1975), for a Hermitian A and a definite M.

Both rest on the Lanczos process Azₖ = βₖvₖ₋₁ + αₖvₖ + βₖ₊₁vₖ₊₁ with z = M⁻¹v, and on the rotations
that make its tridiagonal matrix triangular, with diagonals γ, δ and ε.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sparsa import Failure
from sparsa_linear.core.protocols import Task, Vector

MIN_COSINE = 1e-8
"""Below this, the CG point of a step does not exist in finite precision."""


class LanczosStep(NamedTuple):
    z: Vector
    next_z: Vector
    next_v: Vector
    epsilon: float
    delta: float
    gamma: float
    cosine: float
    sine: float
    phi: float
    """MINRES's residual before this step, in the norm of M⁻¹."""


def iterate_lanczos(task: Task) -> Iterator[LanczosStep]:
    space = task.space
    v, z = space.copy(task.b), task.M.apply(task.b)
    sign = math.copysign(1, space.dot(v, z).real)

    def normalise_pair(v: Vector, z: Vector) -> float:
        if (square := sign * space.dot(v, z).real) < 0:
            raise Failure("the preconditioner is not definite")
        if beta := math.sqrt(square):
            space.scale_and_add(1 / beta, v, 0.0, z)
            space.scale_and_add(sign / beta, z, 0.0, v)
        return beta

    beta = phi = normalise_pair(v, z)
    previous_v = space.zeros()
    cosine, sine, delta_bar, epsilon = -1.0, 0.0, 0.0, 0.0
    while True:
        next_v = space.empty()
        alpha = task.A.multiply_and_dot(z, next_v).real
        space.scale_and_add(1.0, next_v, -alpha, v)
        space.scale_and_add(1.0, next_v, -beta, previous_v)
        next_z = task.M.apply(next_v)
        beta = normalise_pair(next_v, next_z)
        delta, gamma_bar = cosine * delta_bar + sine * alpha, sine * delta_bar - cosine * alpha
        gamma = math.hypot(gamma_bar, beta)
        rotation = gamma_bar / gamma, beta / gamma
        yield LanczosStep(z, next_z, next_v, epsilon, delta, gamma, *rotation, phi)
        epsilon, delta_bar = sine * beta, -cosine * beta
        cosine, sine = rotation
        previous_v, v, z, phi = v, next_v, next_z, phi * sine


def run_minres(task: Task) -> Iterator[float]:
    space, scale_and_add = task.space, task.space.scale_and_add
    r, w, previous_w = space.copy(task.b), space.zeros(), space.zeros()
    for step in iterate_lanczos(task):
        scale_and_add(-step.epsilon / step.gamma, previous_w, -step.delta / step.gamma, w)
        scale_and_add(1.0, previous_w, 1 / step.gamma, step.z)
        w, previous_w = previous_w, w
        scale_and_add(1.0, task.x, step.cosine * step.phi, w)
        yield scale_and_add(step.sine**2, r, -step.phi * step.sine * step.cosine, step.next_v)


def run_symmlq(task: Task) -> Iterator[float]:
    """Step through the LQ points, which always exist, and set x to the CG point at the target."""
    space, scale_and_add = task.space, task.space.scale_and_add
    lq_point, w_bar = space.zeros(), None
    zeta = previous_zeta = 0.0
    r_norm = space.norm(task.b)
    for step in iterate_lanczos(task):
        numerator = -step.delta * zeta - step.epsilon * previous_zeta
        if w_bar is None:
            numerator, w_bar = step.phi, space.copy(step.z)
        previous_zeta, zeta = zeta, numerator / step.gamma
        if abs(step.cosine) > MIN_COSINE:
            r_norm = step.phi * step.sine / abs(step.cosine) * space.norm(step.next_v)
            if r_norm <= task.target:
                task.x = space.add(lq_point, space.scale(zeta / step.cosine, w_bar))
        yield r_norm
        scale_and_add(1.0, lq_point, zeta * step.cosine, w_bar)
        scale_and_add(1.0, lq_point, zeta * step.sine, step.next_z)
        scale_and_add(step.sine, w_bar, -step.cosine, step.next_z)
