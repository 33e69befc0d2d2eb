"""The actions that compute nothing: each stage's default, the caller's M, and abandoning."""

from sparsa_linear.core.protocols import Operator, Preconditioner
from sparsa_linear.operators.csr_matrix import Matrix


def skip_transform(A: Matrix) -> None:
    return None


def build_identity(A: Operator) -> Preconditioner:
    return Preconditioner(A.domain.copy, adjoint=A.domain.copy)


def get_user_preconditioner(A: Matrix) -> Preconditioner:
    assert A.hints.preconditioner is not None
    return Preconditioner(A.hints.preconditioner, A.nnz)


def continue_iteration() -> bool:
    return True


def abandon_iteration() -> bool:
    return False
