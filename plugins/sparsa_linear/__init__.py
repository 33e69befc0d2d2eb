"""Solve sparse linear systems by a learned choice of route, and verify each answer."""

from typing import TYPE_CHECKING

from sparsa import lazy_exports

if TYPE_CHECKING:
    from sparsa_linear.core.protocols import Preconditioner, Task, Transform
    from sparsa_linear.driver.entry import solve
    from sparsa_linear.driver.recommendation import Recommendation, recommend
    from sparsa_linear.driver.result import Attempt, Progress, Result
    from sparsa_linear.driver.scipy_api import spsolve
    from sparsa_linear.files.reading import read
    from sparsa_linear.operators.csr_matrix import Matrix
    from sparsa_linear.sequences.operators import factorized, inverse, preconditioner
    from sparsa_linear.sequences.solver import Solver

__all__ = [
    "Attempt",
    "Matrix",
    "Preconditioner",
    "Progress",
    "Recommendation",
    "Result",
    "Solver",
    "Task",
    "Transform",
    "factorized",
    "inverse",
    "preconditioner",
    "read",
    "recommend",
    "solve",
    "spsolve",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Attempt": "driver.result",
        "Matrix": "operators.csr_matrix",
        "Preconditioner": "core.protocols",
        "Progress": "driver.result",
        "Recommendation": "driver.recommendation",
        "Result": "driver.result",
        "Solver": "sequences.solver",
        "Task": "core.protocols",
        "Transform": "core.protocols",
        "factorized": "sequences.operators",
        "inverse": "sequences.operators",
        "preconditioner": "sequences.operators",
        "read": "files.reading",
        "recommend": "driver.recommendation",
        "solve": "driver.entry",
        "spsolve": "driver.scipy_api",
    },
)
