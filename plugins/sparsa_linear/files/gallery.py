"""Built-in examples, which need no file: `gallery:NAME` or `gallery:NAME:SIZE`."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import scipy.sparse as sp

MAX_UNKNOWN_COUNT = 50_000_000


def build_stencil_matrix(m: int, *velocities: float) -> sp.sparray:
    """Return upwind convection-diffusion on a grid of side `m`, with one axis per velocity."""
    axis_operators = [
        sp.diags_array([-1 - w, 2 + w, -1], offsets=[-1, 0, 1], shape=(m, m)) for w in velocities
    ]
    return reduce(sp.kronsum, axis_operators)


def _build_helmholtz(m: int) -> sp.sparray:
    return build_stencil_matrix(m, 0.0, 0.0) - (0.1 + 0.005j) * sp.eye_array(m * m)


def _build_plate(m: int) -> sp.sparray:
    A = build_stencil_matrix(m, 0.0, 0.0)
    return A @ A


def _build_pagerank(n: int) -> sp.sparray:
    sources = np.repeat(np.arange(n), 5)
    targets = (n * np.random.default_rng(0).random(5 * n) ** 2).astype(int)
    return sp.eye_array(n) - sp.coo_array((np.full(5 * n, 0.85 / 5), (targets, sources)), (n, n))


# The builder, its default size, and the number of dimensions.
EXAMPLES: dict[str, tuple[Callable[[int], sp.sparray], int, int]] = {
    "poisson1d": (lambda m: build_stencil_matrix(m, 0.0), 10_000, 1),
    "poisson2d": (lambda m: build_stencil_matrix(m, 0.0, 0.0), 300, 2),
    "poisson3d": (lambda m: build_stencil_matrix(m, 0.0, 0.0, 0.0), 50, 3),
    "convection": (lambda m: build_stencil_matrix(m, 1.0, 0.3), 300, 2),
    "helmholtz": (_build_helmholtz, 150, 2),
    "plate": (_build_plate, 120, 2),
    "pagerank": (_build_pagerank, 50_000, 1),
}


def build_example(specification: str) -> sp.csr_array:
    """Return the matrix for `specification`, which is `NAME` or `NAME:SIZE`."""
    name, _, size = specification.partition(":")
    if name not in EXAMPLES:
        raise ValueError(f"The gallery has no {name!r}. It has: {', '.join(EXAMPLES)}.")
    build, default_size, dimensions = EXAMPLES[name]
    max_size = int(MAX_UNKNOWN_COUNT ** (1 / dimensions))
    if size and not (size.isdecimal() and 2 <= int(size) <= max_size):
        raise ValueError(f"The size of gallery:{name} must be from 2 to {max_size}, not {size!r}.")
    return sp.csr_array(build(int(size or default_size)))
