"""The contract that `sparsa plugins check` applies to linear actions, against dense solves."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from sparsa import Catalogue, Contract, Failure, Flowchart, Option
from sparsa_linear.actions.defaults import build_identity
from sparsa_linear.core.properties import CALLER_FACTS, PRECONDITIONER_FACTS, MatrixProperty
from sparsa_linear.core.protocols import Preconditioner, Task, Transform
from sparsa_linear.driver.entry import solve
from sparsa_linear.environment.linear import LinearEnvironment, build_environment
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.operators.columns import normalise_column
from sparsa_linear.operators.csr_matrix import Matrix, build_matrix
from sparsa_linear.training.samples import (
    SAMPLE_ORDER,
    build_degenerate_samples,
    build_dominant_samples,
)
from sparsa_linear.verification.criteria import build_error_bound_criterion
from sparsa_linear.verification.monitor import MIN_INTERVAL_WORK, run_method

TOLERANCE = 1e-3  # Factors in single precision must pass.
ROUTE_TEMPLATES = {"precondition": "{} > gmres", "iterate": "jacobi > {}"}


def _list_samples() -> dict[str, FloatArray]:
    """Return the real and complex diagonally dominant samples by name."""
    return {
        f"{field} {structure}": A
        for field in ("real", "complex")
        for structure, A in build_dominant_samples(field == "complex").items()
    }


def _draw_vector(A: Any, seed: int = 0) -> FloatArray:
    """Return a random vector with the order and the field of `A`."""
    real, imaginary = np.random.default_rng(seed).standard_normal((2, len(A)))
    return real + 1j * imaginary if np.iscomplexobj(A) else real


def build_sample_environments(flowchart: Flowchart) -> Iterator[LinearEnvironment]:
    """Yield a real and a complex environment for `flowchart`."""
    for name in "real general", "complex Hermitian":
        A = build_matrix(dense := _list_samples()[name])
        # The iteration then reaches a checkpoint as early as on a large system.
        A.pass_work = MIN_INTERVAL_WORK
        columns = [normalise_column(_draw_vector(dense))]
        yield build_environment(A, columns, build_error_bound_criterion(1e-8), flowchart)


def check_action_contract(option: Option, catalogue: Catalogue) -> Iterator[str]:
    """Yield each contract violation of `option`, with the first sample that shows it."""
    stage, required_properties = (
        option.action.stage,
        set(option.action.needs) - PRECONDITIONER_FACTS,
    )
    if stage not in STAGE_CHECKS:
        return
    if required_properties & CALLER_FACTS:
        return
    if unknown := required_properties - set(MatrixProperty):
        yield f"it needs {min(unknown)!r}, which is none of the facts: {', '.join(MatrixProperty)}"
        return
    violations: dict[str, str] = {}
    failures, sample_count = [], 0
    for name, dense in _list_samples().items():
        if required_properties <= (A := build_matrix(dense)).facts:
            sample_count += 1
            try:
                for violation in _list_violations(option, A, dense, catalogue):
                    violations.setdefault(violation, name)
            except Failure as failure:
                failures.append(str(failure))
            except Exception as error:
                violations.setdefault(f"it raises {type(error).__name__}: {error}", name)
    yield from (f"{violation} (on a {name} sample)" for violation, name in violations.items())
    if failures and len(failures) == sample_count:
        yield f"it fails on every sample: {failures[0]}"
    if not violations:
        for name, dense in build_degenerate_samples(is_complex=False).items():
            cause = _solve_with_action(option, dense, catalogue).attempts[0].failure or ""
            if cause.startswith(f"{option.action.name} raised "):
                yield f"it must raise sparsa.Failure where it fails, but on {name} {cause}"


def _solve_with_action(option: Option, dense: FloatArray, catalogue: Catalogue) -> Any:
    """Solve a system with the matrix `dense` by a route that contains `option`."""
    route = ROUTE_TEMPLATES.get(option.action.stage, "{} > dense > refine").format(option.text)
    if "unpreconditioned" in option.action.needs:
        route = f"identity > {option.text}"
    b = dense @ _draw_vector(dense)
    return solve(dense, b, route=route, policy="default", catalogue=catalogue)


def _list_violations(
    option: Option, A: Matrix, dense: FloatArray, catalogue: Catalogue
) -> list[str]:
    """Return the violations of `option` on `A`, which was built from `dense`."""
    # The normalised matrix may differ from the sample by a power of two.
    scaled_dense, arrays = A.to_scipy().toarray(), [array.copy() for array in A.csr]
    violations = list(STAGE_CHECKS[option.action.stage](option.function, A, scaled_dense))
    if not all(map(np.array_equal, arrays, A.csr)):
        return ["it changes A"]
    if not violations:
        result = _solve_with_action(option, dense, catalogue)
        if not (result.converged and _is_close(result.x, _draw_vector(dense))):
            violations.append(f"a route through it does not find x: {result.status}")
    return violations


def _is_close(actual: Any, expected: Any) -> bool:
    return bool(np.linalg.norm(actual - expected) <= TOLERANCE * np.linalg.norm(expected))


def _check_transform(function: Callable[..., Any], A: Matrix, dense: FloatArray) -> Iterator[str]:
    if (transform := function(A)) is None:
        return
    if not isinstance(transform, Transform):
        yield "it returns neither a Transform nor None"
        return
    scales = [scale for scale in (transform.row_scale, transform.column_scale) if scale is not None]
    permutations = [
        permutation
        for permutation in (transform.rows, transform.columns)
        if permutation is not None
    ]
    if 1 in (len(scales), len(permutations)):
        yield "it gives a scale or an order for one side only"
    if not all(
        np.shape(s) == (SAMPLE_ORDER,) and np.isfinite(s).all() and np.all(s) for s in scales
    ):
        yield "its scales are not n finite, nonzero numbers"
    if not all(
        np.array_equal(np.sort(permutation), np.arange(SAMPLE_ORDER))
        for permutation in permutations
    ):
        yield "its order is not a permutation"


def _check_preconditioner(
    function: Callable[..., Any], A: Matrix, dense: FloatArray
) -> Iterator[str]:
    if not isinstance(M := function(A), Preconditioner):
        yield "it returns no Preconditioner"
        return
    r, s = _draw_vector(dense), _draw_vector(dense, 1)
    z = M.apply(argument := r.copy())
    if not np.array_equal(argument, r):
        yield "its apply changes r"
    elif not isinstance(z, np.ndarray) or (z.shape, z.dtype) != (r.shape, r.dtype):
        yield "its apply does not return a vector of r's shape and dtype"
    elif np.shares_memory(z, argument) or np.shares_memory(z, M.apply(r.copy())):
        yield "its apply does not return a new vector"
    elif not np.isfinite(z).all():
        yield "its apply returns NaN or infinity"
    elif np.iscomplexobj(r) and not _is_close(M.apply(1j * r), 1j * z):
        yield "its apply drops or conjugates the imaginary part"
    elif M.exact and not _is_close(z, np.linalg.solve(dense, r)):
        yield "it claims to be exact, but its apply does not solve the system"
    elif M.adjoint and not _is_close(np.vdot(M.adjoint(s), r), np.vdot(s, z)):
        yield "its adjoint is not the adjoint of its apply"


def _check_method(function: Callable[..., Any], A: Matrix, dense: FloatArray) -> Iterator[str]:
    b = _draw_vector(dense)
    task = Task(A, build_identity(A), b.copy(), np.zeros_like(b), 1e-6 * float(np.linalg.norm(b)))
    if not isinstance(function(task), Iterator):
        yield "it is not a generator"
        return
    for norm in islice(run_method(function, task), 1000):
        if norm <= task.target:
            if np.linalg.norm(b - dense @ task.x) > 100 * task.target:
                yield "it yields a norm within the target while x is far from it"
            break
    if not np.array_equal(task.b, b):
        yield "it changes b"


STAGE_CHECKS = {
    "scale": _check_transform,
    "reorder": _check_transform,
    "probe": _check_transform,
    "precondition": _check_preconditioner,
    "iterate": _check_method,
}
STEP_METRICS = {
    "seconds": 0.02,
    "bytes": 8e6,
    "observing": 1e-4,
    "iterations": 30,
    "residual": 1e-9,
}
SAMPLE_METRICS = [
    STEP_METRICS | {"failed": 0, "cut_off": 0},
    STEP_METRICS | {"failed": 0, "cut_off": 0, "bytes": 0, "iterations": 0, "residual": 1.0},
    dict.fromkeys(STEP_METRICS, 0.0) | {"seconds": 20.0, "failed": 1, "cut_off": 1},
]
CONTRACT = Contract(build_sample_environments, SAMPLE_METRICS, check_action_contract)
