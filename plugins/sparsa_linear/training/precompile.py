"""Compile every kernel, by running every action on small samples."""

from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache

import numpy as np
import scipy.sparse as sp

from sparsa import Action, discover
from sparsa_linear.driver.entry import solve
from sparsa_linear.driver.scipy_api import spsolve
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.files.line_validation import validate_lines
from sparsa_linear.sequences.solver import Solver
from sparsa_linear.training.samples import (
    SAMPLE_ORDER,
    build_degenerate_samples,
    build_dominant_samples,
)

SUBPROCESS_TIMEOUT_SECONDS = 60
SUBPROCESS_MEMORY_BYTES = 4 << 30

# The routes for an action of each stage. Without a preconditioner, a method takes several steps.
ROUTE_TEMPLATES = {
    "scale": ["{} > dense > refine"],
    "reorder": ["{} > dense > refine"],
    "probe": ["{} > dense > refine"],
    "precondition": ["{} > refine", "{} > bicg"],
    "iterate": ["identity > {}"],
}


def _list_samples(is_complex: bool) -> list[sp.csr_array]:
    """Return matrices that together have the required properties of every action."""
    samples = build_dominant_samples(is_complex) | build_degenerate_samples(is_complex)
    return [sp.csr_array(A) for A in samples.values()]


def list_sample_routes() -> Iterator[tuple[str, list[str | None]]]:
    """Yield the name of each action, and the routes that run it. None is the policy."""
    yield "the policy", [None]
    for action in discover().every(Action):
        if action.stage in ROUTE_TEMPLATES:
            yield (
                action.name,
                [route.format(action.name) for route in ROUTE_TEMPLATES[action.stage]],
            )


def run_sample_routes(routes: list[str | None], is_complex: bool) -> None:
    """Solve every real or complex sample by each of `routes`."""
    samples = _list_samples(is_complex)
    for A in samples:
        b = A @ np.linspace(1, 2, A.shape[0])
        for route in routes:
            solve(A, b, route=route)
    if None in routes:
        for A in samples:
            _run_verification(A)
        _run_sequence(samples[0])
        # Only a larger matrix starts the thread pool and is split into subdomains.
        A = build_stencil_matrix(80, 0.0, 0.0) * (1j if is_complex else 1)
        solve(A, np.ones(6400), route="twisted > flow_multigrid > bicgstab")
        validate_lines(b"\n" + b"1\n" * 50_000, 1, "i")


def _run_verification(A: sp.csr_array) -> None:
    """Compile the kernels for x0, full accuracy, the probes and the null space of `A`."""
    x = np.linspace(1, 2, A.shape[0])
    for b in A @ x, x:
        solve(A, b, x0=1.001 * x)
        with suppress(np.linalg.LinAlgError):
            spsolve(A, b)


def _run_sequence(A: sp.csr_array) -> None:
    """Compile the kernels of `Solver`: refactorisation, pattern changes and initial guesses."""
    solver = Solver(route="equilibrate > rcm > markowitz > refine", learn=False)
    for matrix in A, 2 * A, 3 * sp.tril(A, 1):
        solver.solve(matrix, np.linspace(1, 2, SAMPLE_ORDER))
    # Only an iterative route starts from a combination of recent solutions.
    solver = Solver(route="jacobi > gmres", learn=False)
    for step in range(4):
        solver.solve((1 + step / 100) * A, np.linspace(1, 2 + step, SAMPLE_ORDER))


@cache
def precompile_kernels(is_complex: bool) -> None:
    """Compile or load every kernel, so that no measurement includes that time."""
    builtin_names = {
        action.name for action in discover().every(Action) if action.distribution == "sparsa"
    }
    for name, routes in list_sample_routes():
        if name in builtin_names or None in routes or check_in_subprocess(routes, is_complex):
            run_sample_routes(routes, is_complex)


def check_in_subprocess(routes: list[str | None], is_complex: bool) -> bool:
    """Return whether `routes` finish in a child process. A plugin's action may crash or hang."""
    from sparsa import Sandbox, WorkerLostError

    with closing(
        Sandbox(lambda *_: run_sample_routes(routes, is_complex), SUBPROCESS_MEMORY_BYTES)
    ) as sandbox:
        try:
            list(sandbox.submit(None, SUBPROCESS_TIMEOUT_SECONDS))
        except WorkerLostError:
            return False
    return True
