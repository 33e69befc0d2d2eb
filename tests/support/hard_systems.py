"""Seeded systems on which a small residual says little, and the accuracy contract as a check."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from sparsa_linear import solve, spsolve
from sparsa_linear.files.gallery import build_stencil_matrix
from support.extended_precision import measure_entry_errors, measure_error, solve_exactly
from support.networks import build_coupled_grids, build_network, list_grid_edges

EPSILON = np.finfo(float).eps
SYMMETRIC_ROUTES = "jacobi > cg", "ilu0 > cg", "multigrid > cg", "ssor > minres"
GENERAL_ROUTES = "ilu0 > bicgstab", "equilibrate > ilu0 > gmres", "multigrid > bicgstab"


def draw_power(rng, low, high):
    """Return about 10 to a uniform power. Half are powers of two, which keep sums exact."""
    value = 10 ** rng.uniform(low, high)
    return value if rng.random() < 0.5 else 2.0 ** np.round(np.log2(value))


def draw_conductances(rng, count):
    return np.ones(count) if rng.random() < 0.5 else rng.uniform(0.5, 2, count)


def get_coordinates(shape):
    return np.indices(shape).reshape(len(shape), -1) / (np.array(shape)[:, None] - 1)


def build_weakly_coupled(rng, shape):
    half_shape, chain_length = (shape[0] // 2, *shape[1:]), int(10 ** rng.uniform(0, 3.7))
    sink, conductance = draw_power(rng, -3, 2), draw_power(rng, -10, 0)
    return build_coupled_grids(half_shape, chain_length, sink, conductance)


def build_high_contrast(rng, shape):
    (tails, heads), coordinates = list_grid_edges(shape), get_coordinates(shape)
    conductances, kind = draw_conductances(rng, len(tails)), rng.integers(3)
    for _ in range(rng.integers(1, 4)):
        centre = rng.uniform(0.3, 0.8, (len(shape), 1))
        is_inside = (abs(coordinates - centre) < rng.uniform(0.05, 0.2)).all(axis=0)
        if kind == 0:  # an insulating shell
            conductances[is_inside[tails] != is_inside[heads]] = draw_power(rng, -13, -3)
        elif kind == 1:  # a conducting inclusion
            conductances[is_inside[tails] & is_inside[heads]] = draw_power(rng, 3, 12)
        else:
            conductances *= 10 ** rng.normal(0, rng.uniform(0.3, 1.5), len(tails))
    return build_network(tails, heads, conductances, 1.0 * (coordinates[0] == 0))


def build_nearly_singular(rng, shape):
    (tails, heads), n = list_grid_edges(shape), np.prod(shape)
    if rng.random() < 0.4:  # Helmholtz's equation near one of its lowest resonances
        side, modes = shape[0], rng.integers(1, 3, len(shape))
        eigenvalue = (2 - 2 * np.cos(np.pi * modes / (side + 1))).sum()
        shift = eigenvalue + rng.choice([-1, 1]) * draw_power(rng, -14, -4)
        return sp.csr_array(
            build_stencil_matrix(side, *[0.0] * len(shape)) - shift * sp.eye_array(n)
        )
    leak = np.full(n, draw_power(rng, -14.5, -4))
    ground = leak if rng.random() < 0.5 else n * leak * (np.arange(n) == rng.integers(n))
    return build_network(tails, heads, draw_conductances(rng, len(tails)), ground)


def build_mixed_unit(rng, shape):
    """Return two coupled fields, with units of their own for the equations and the unknowns."""
    half_shape = (shape[0] // 2, *shape[1:])
    (tails, heads), is_boundary = list_grid_edges(half_shape), get_coordinates(half_shape)[0] == 0
    n = len(is_boundary)
    first, second = (
        build_network(tails, heads, draw_conductances(rng, len(tails)), is_boundary + reaction)
        for reaction in (draw_power(rng, -1, 1), 0.0)
    )
    upper, lower = (rng.choice([0, 1e-2, 1e-9]) * sp.eye_array(n) for _ in range(2))
    A = sp.block_array([[first, -upper], [-lower, second]])
    row_units, column_units = (
        sp.diags_array(np.repeat([1.0, draw_power(rng, -15, 15) if rng.random() < 0.7 else 1], n))
        for _ in range(2)
    )
    return sp.csr_array(row_units @ A @ column_units, dtype=float)


def build_decaying(rng, shape):
    """Return reaction and diffusion, with upwinded convection in half of the cases."""
    (tails, heads), n = list_grid_edges(shape), np.prod(shape)
    conductances = draw_conductances(rng, len(tails))
    reverse = conductances + (draw_power(rng, -1, 2) if rng.random() < 0.5 else 0)
    return build_network(tails, heads, conductances, np.full(n, draw_power(rng, -2, 4)), reverse)


FAMILIES = {
    "weakly coupled": build_weakly_coupled,
    "high contrast": build_high_contrast,
    "nearly singular": build_nearly_singular,
    "mixed units": build_mixed_unit,
    "decaying": build_decaying,
}


def draw_rhs(rng, A, is_localised):
    n = A.shape[0]
    position, row_norms = np.arange(n) / n, abs(A).sum(axis=1)
    kind = rng.integers(5, 7) if is_localised else rng.integers(6)
    if kind < 3:
        x = [np.ones(n), rng.uniform(1, 2, n), rng.standard_normal(n)][kind]
        return A @ (x * np.where(position < 0.5, 1, rng.choice([1, 1, 1e-3, 1e-12])))
    loads = [
        np.ones(n),
        rng.standard_normal(n),
        1.0 * (np.arange(n) == rng.integers(n)),
        np.exp(-draw_power(rng, 1, 2.7) * position**2),
    ]
    return loads[kind - 3] * (row_norms if rng.random() < 0.5 else 1)


def build_hard_system(seed, unknown_count):
    """Return the name of a family, A and b. `unknown_count` is approximate."""
    rng, family = np.random.default_rng(seed), list(FAMILIES)[seed % len(FAMILIES)]
    dimension = 3 if rng.random() < 0.8 else 2
    side = round((unknown_count * rng.uniform(0.8, 1.3)) ** (1 / dimension))
    A = FAMILIES[family](rng, (side,) * dimension)
    b, n = draw_rhs(rng, A, family == "decaying"), A.shape[0]
    # Each of these keeps the singular values, and makes A something other than an M-matrix.
    if (disguise := rng.random()) < 0.45:
        units = np.array([1, -1] if disguise < 0.35 else [1, -1, 1j, -1j])
        phases = rng.choice(units, n)
        A, b = sp.diags_array(phases, dtype=None) @ A, phases * b
        A = A @ sp.diags_array(phases.conj(), dtype=None)
    return family, sp.csr_array(A), b


class Report(NamedTuple):
    violations: list[str]
    status: str
    route: str
    is_iterative: bool
    estimate_ratio: float
    """The largest error over its estimate, of the answers of `solve`."""
    scipy_ratio: float
    """The error of `spsolve` over SciPy's: the larger of the normwise and entrywise ratios."""


def check_contract(seed, A, b):
    """Compare `solve`, one forced iterative route and `spsolve` with extended-precision truth.

    Return None if A is too near singular for that truth to be found.
    """
    try:
        factors = splu(A.tocsc())
    except RuntimeError:
        return None
    if not b.any() or (expected := solve_exactly(A, b, factors)) is None:
        return None
    violations, estimate_ratio, rng = [], 0.0, np.random.default_rng(seed)
    routes = GENERAL_ROUTES if (A - A.conj().T).count_nonzero() else SYMMETRIC_ROUTES
    rtol = rng.choice([1e-8, 1e-8, 1e-8, 1e-6, 1e-10])
    result = solve(A, b, rtol=rtol)
    forced = solve(A, b, rtol=rtol, route=str(rng.choice(routes)))
    for answer in result, forced:
        error = measure_error(answer.x, expected)
        if answer.status == "solved" and error > np.sqrt(rtol):
            violations.append(f"{answer.route} is solved with the error {error:.1e}")
        ratio = error / max(answer.error_estimate, EPSILON)
        if ratio > 10:
            violations.append(f"{answer.route} has {ratio:.0f} times its estimated error")
        estimate_ratio = max(estimate_ratio, ratio)
    scipy_x, scipy_ratio = factors.solve(b), 0.0
    scipy_error = measure_error(scipy_x, expected)
    try:
        x = spsolve(A, b)
    except np.linalg.LinAlgError as refusal:
        if scipy_error < 1e-3:
            violations.append(f"SciPy's error is {scipy_error:.1e}, and spsolve says: {refusal}")
    else:
        scipy_errors = measure_entry_errors(scipy_x, expected)
        entry_ratios = measure_entry_errors(x, expected) / np.maximum(scipy_errors, EPSILON)
        scipy_ratio = max(
            measure_error(x, expected) / max(scipy_error, EPSILON),
            entry_ratios[scipy_errors <= 1e-8].max(initial=0),
        )
        if scipy_ratio > 100:
            violations.append(
                f"spsolve has {scipy_ratio:.0f} times SciPy's error {scipy_error:.0e}"
            )
    is_iterative = not result.route.endswith("refine")
    return Report(
        violations, result.status, result.route, is_iterative, estimate_ratio, scipy_ratio
    )
