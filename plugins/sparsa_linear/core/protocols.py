"""What the actions of each stage take and return, and what Krylov methods and verification see.

| Stage                 | Function                                  |
| probe, scale, reorder | (Matrix, **parameters) -> Transform, None |
| precondition          | (Matrix, **parameters) -> Preconditioner  |
| iterate               | (Task, **parameters) -> Iterator[float]   |

Any of them may raise `sparsa.Failure`. Krylov methods and verification use vectors only through a
`VectorSpace` and an `Operator`, so they do not depend on where or how a vector is stored.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sparsa_linear.core.limits import ResourceLimits

UNIT_ROUNDOFF = 2.0**-53

Vector = Any
"""An element of a `VectorSpace`. On the CPU it is a contiguous NumPy array."""
Scalar = Any
"""A real or complex number on the host."""
Apply = Callable[[Vector], Vector]


class VectorSpace(Protocol):
    """The operations on vectors of one size and type. Every reduction returns a global scalar."""

    @property
    def size(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def contains(self, x: object) -> bool:
        """Return whether `x` is a vector of this space."""

    def zeros(self) -> Vector: ...

    def empty(self) -> Vector: ...

    def copy(self, x: Vector, /) -> Vector: ...

    def add(self, x: Vector, y: Vector, /) -> Vector:
        """Return x + y as a new vector."""

    def subtract(self, x: Vector, y: Vector, /) -> Vector:
        """Return x − y as a new vector."""

    def scale(self, a: Scalar, x: Vector, /) -> Vector:
        """Return ax as a new vector."""

    def dot(self, x: Vector, y: Vector, /) -> Scalar:
        """Return xᴴy."""

    def dot_unconjugated(self, x: Vector, y: Vector, /) -> Scalar:
        """Return xᵀy."""

    def norm(self, x: Vector, /) -> float: ...

    def scale_and_add(self, b: Scalar, y: Vector, a: Scalar, x: Vector, /) -> float:
        """Overwrite `y` with by + ax, and return its norm."""

    def update_solution_and_residual(
        self, x: Vector, r: Vector, alpha: Scalar, p: Vector, Ap: Vector, /
    ) -> float:
        """Add αp to `x`, subtract αAp from `r`, and return ‖r‖."""

    def update_direction(
        self, p: Vector, r: Vector, v: Vector, beta: Scalar, omega: Scalar, /
    ) -> None:
        """Overwrite `p` with r + β(p − ωv)."""

    def create_basis(self, count: int) -> Any:
        """Return storage for `count` vectors, which an index selects and assigns."""

    def orthonormalise(self, basis: Any, count: int, coefficients: NDArray[Any], /) -> float:
        """Orthonormalise basis[count] against the vectors before it.

        Store its projections in the host array `coefficients`, and return its remaining norm.
        """

    def combine_basis(self, basis: Any, coefficients: NDArray[Any], /) -> Vector:
        """Return the combination of the first len(coefficients) vectors of `basis`."""

    def create_noise(self, scales: Vector, seed: int) -> Vector:
        """Return `scales` times repeatable pseudo-random numbers of mean 0 and variance 1."""

    def copy_signs(self, magnitudes: Vector, x: Vector) -> Vector:
        """Return `magnitudes` with the signs or complex phases of `x`."""

    def drop_small(self, x: Vector, factor: float, scales: Vector | None = None) -> Vector:
        """Return `x` with zeros where |xᵢ| ≤ `factor`·scalesᵢ. The default scales are 1."""

    def drop_large(self, x: Vector, factor: float, scales: Vector) -> Vector:
        """Return `x` with zeros where |xᵢ| > `factor`·scalesᵢ."""

    def is_positive(self, x: Vector) -> bool:
        """Return whether every entry of the real vector `x` is above zero."""

    def compute_residual_norms(
        self,
        x: Vector,
        r: Vector,
        b: Vector,
        magnitudes: Vector,
        row_norms: Vector,
        row_tolerance: float,
        tests_zero_rows: bool,
        /,
    ) -> Sequence[float]:
        """Return the fields of a `verification.iterates.Iterate`, from `x_norm` on."""


class NullSpace(Protocol):
    """The known part of the null space of a singular A. It may be empty."""

    @property
    def knows_range(self) -> bool:
        """Whether the matching left null vectors are known."""

    def get_constant_part(self, x: Vector) -> Vector:
        """Return the orthogonal projection of `x` onto the null vectors."""

    def get_incompatible_part(self, b: Vector) -> Vector:
        """Return the part of `b` that is known to lie outside the range of A."""


class Operator(Protocol):
    """A linear map A from `domain` to `range`. D holds the 1-norms of its rows."""

    facts: frozenset[str]
    limits: ResourceLimits
    pass_work: int
    """The approximate operations of one product and a few vector updates."""
    roundoff: float
    """The relative rounding error of a product."""
    has_extended_precision: bool

    @property
    def domain(self) -> VectorSpace: ...

    @property
    def range(self) -> VectorSpace: ...

    @property
    def row_norms(self) -> Vector:
        """D, or an estimate of it."""

    @property
    def dominance_margins(self) -> tuple[float, float]:
        """min (|aᵢᵢ| − Σ|aᵢⱼ|) / Dᵢ over the rows, and min (|aⱼⱼ| − Σ|aᵢⱼ|) over the columns.

        Each is positive only for strict diagonal dominance.
        """

    @property
    def null_space(self) -> NullSpace | None:
        """None unless A is known to be singular."""

    def multiply(self, x: Vector, out: Vector) -> None:
        """Overwrite `out` with Ax."""

    def multiply_and_dot(self, x: Vector, out: Vector) -> Scalar:
        """Overwrite `out` with Ax, and return xᴴAx. A must be square."""

    def multiply_adjoint(self, y: Vector, out: Vector) -> None:
        """Overwrite `out` with Aᴴy."""

    def compute_residual(self, b: Vector, x: Vector, is_extended: bool) -> tuple[Vector, Vector]:
        """Return b − Ax, in extended precision if `is_extended`, and |A||x| + |b|."""

    def build_positive_rhs(self) -> Vector | None:
        """Return D·1 with the signs of the diagonal, if A is likely to be an M-matrix."""

    def describe_rows(self, residual: Vector) -> str:
        """Say which equations hold the large entries of `residual`."""


class RightHandSide(NamedTuple):
    """One column of b, which is the caller's divided by 2**`exponent`."""

    b: Vector
    norm: float
    exponent: int


class Transform(NamedTuple):
    """A scaling and a permutation of A.

    The result is `(diag(row_scale) A diag(column_scale))[rows][:, columns]`.

    Give both scales or neither, and both permutations or neither. To keep A symmetric, give the
    same array for both sides.

    Parameters
    ----------
    row_scale, column_scale : ndarray, optional
        Nonzero scale factors.
    rows, columns : ndarray, optional
        Permutations.
    fill : tuple of float, optional
        The entries of a Cholesky factor in this order, and the operations to compute it.
    subdomain_bounds : ndarray, optional
        Bounds of row ranges in the new order. No entry couples two ranges before the last.
    analysis : object, optional
        A symbolic analysis that a factorisation in this order can reuse.
    max_steps : int, optional
        A limit on the steps of the iteration that follows.
    """

    row_scale: NDArray[Any] | None = None
    column_scale: NDArray[Any] | None = None
    rows: NDArray[Any] | None = None
    columns: NDArray[Any] | None = None
    fill: tuple[float, float] | None = None
    subdomain_bounds: NDArray[Any] | None = None
    analysis: object = None
    max_steps: int | None = None


class Preconditioner(NamedTuple):
    """An approximation M of A, given by the action of its inverse.

    Parameters
    ----------
    apply : callable
        Returns M⁻¹r as a new vector, and leaves r unchanged.
    entries : float
        The count of stored numbers, which stands for the work of one application.
    exact : bool
        Whether M is a complete factorisation of A.
    adjoint : callable, optional
        Returns M⁻ᴴr, for the methods that need it.
    singular : bool
        Whether the factorisation found A singular, and applies a pseudo-inverse.
    refresh : callable, optional
        Takes a `Matrix` with other values on the same pattern, and returns its preconditioner
        without repeating the analysis.
    """

    apply: Apply
    entries: float = 0
    exact: bool = False
    adjoint: Apply | None = None
    singular: bool = False
    refresh: Callable[[Any], "Preconditioner"] | None = None


class TransformedSystem(Protocol):
    """The system on which a method runs, and the maps between its vectors and the caller's."""

    @property
    def A(self) -> Operator: ...

    @property
    def M(self) -> Preconditioner: ...

    def transform_rhs(self, b: Vector) -> Vector: ...

    def recover_solution(self, x: Vector) -> Vector: ...

    def apply_preconditioner(self, r: Vector) -> Vector:
        """Return M⁻¹r for a residual of the caller's system."""


@dataclass(slots=True)
class Task:
    """The input of an iterative method, which yields ‖b − Ax‖ after each step.

    The caller stops the method. `x` must be up to date whenever the yielded norm is at most
    `target`, and when the method returns.

    Parameters
    ----------
    A : Operator
        The matrix after the route's transforms, or the caller's operator.
    M : Preconditioner
        The preconditioner.
    b : Vector
        The right-hand side. The method must not change it.
    x : Vector
        Zero at the start. The method updates it.
    target : float
        The absolute residual norm at which the caller will read `x`. It may fall between steps.
    """

    A: Operator
    M: Preconditioner
    b: Vector
    x: Vector
    target: float

    @property
    def space(self) -> VectorSpace:
        """The operations on `b`, `x` and any vector like them."""
        return self.A.domain
