"""The classical splittings. Each is Richardson's iteration with a preconditioner of its own."""

from collections.abc import Iterator
from typing import cast

from sparsa import kernel
from sparsa_linear.actions.krylov.refinement import iterate_richardson
from sparsa_linear.actions.preconditioners.jacobi import build_jacobi
from sparsa_linear.actions.preconditioners.ssor import build_ssor
from sparsa_linear.core.protocols import Task
from sparsa_linear.kernels.csr import Csr, FloatArray, get_diagonal
from sparsa_linear.operators.csr_matrix import Matrix


def get_matrix(task: Task) -> Matrix:
    """Return A. These actions need the fact `nonzero_diagonal`, which only a `Matrix` has."""
    return cast(Matrix, task.A)


def run_jacobi(task: Task) -> Iterator[float]:
    return iterate_richardson(task, build_jacobi(get_matrix(task)).apply)


def run_sor(task: Task, omega: float = 1.0) -> Iterator[float]:
    """With ω = 1, this is Gauss-Seidel."""
    csr = get_matrix(task).csr
    weights = omega / get_diagonal(csr)
    return iterate_richardson(task, lambda r: sweep_forward(csr, weights, r.copy()))


def run_ssor(task: Task, omega: float) -> Iterator[float]:
    return iterate_richardson(task, build_ssor(get_matrix(task), omega).apply)


@kernel
def sweep_forward(A: Csr, weights: FloatArray, r: FloatArray) -> FloatArray:
    """Overwrite `r` with (D/ω + L)⁻¹r, given the `weights` ω/D."""
    indptr, indices, data = A
    for i in range(len(r)):
        total = r[i]
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] >= i:
                break
            total -= data[k] * r[indices[k]]
        r[i] = total * weights[i]
    return r
