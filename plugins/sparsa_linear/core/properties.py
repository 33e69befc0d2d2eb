"""The facts that an action's `needs` and `unless` can name. Importing this loads no NumPy."""

from enum import StrEnum, auto


class MatrixProperty(StrEnum):
    """What `analysis` finds. A summary holds one bit for each, in this order."""

    NONZERO_DIAGONAL = auto()
    DIAGONAL = auto()
    TRIANGULAR = auto()
    SYMMETRIC_PATTERN = auto()
    EQUALS_TRANSPOSE = auto()
    HERMITIAN = auto()
    SYMMETRIC = auto()
    ONE_SIGNED_DIAGONAL = auto()
    TAME = auto()
    SINGULAR = auto()
    MAYBE_INDEFINITE = auto()
    USABLE_DIAGONAL = auto()
    SERIAL = auto()
    SMALL = auto()
    HOLLOW = auto()
    WIDE = auto()

    @property
    def bit(self) -> int:
        return 1 << list(MatrixProperty).index(self)


DESCRIPTIONS = {
    MatrixProperty.NONZERO_DIAGONAL: "No diagonal entry is zero.",
    MatrixProperty.DIAGONAL: "It is diagonal.",
    MatrixProperty.TRIANGULAR: "It is triangular.",
    MatrixProperty.SYMMETRIC_PATTERN: "Its pattern is symmetric.",
    MatrixProperty.EQUALS_TRANSPOSE: "It equals its transpose.",
    MatrixProperty.HERMITIAN: "It equals its conjugate transpose.",
    MatrixProperty.SYMMETRIC: "Symmetric methods apply.",
    MatrixProperty.ONE_SIGNED_DIAGONAL: "Its diagonal has one sign, so it may be definite.",
    MatrixProperty.TAME: "It is diagonally dominant with low contrast, like simple diffusion.",
    MatrixProperty.SINGULAR: "It is singular: a row is empty, or every row sums to zero.",
    MatrixProperty.MAYBE_INDEFINITE: "The caller has not said that it is definite.",
    MatrixProperty.USABLE_DIAGONAL: "Its diagonal is nearly full or its pattern nearly symmetric.",
    MatrixProperty.SERIAL: "It is too small for threads, or there is only one thread.",
    MatrixProperty.SMALL: "It is small enough that a factorisation is quick, whatever its fill.",
    MatrixProperty.HOLLOW: "Its diagonal is not usable, so its rows must be permuted first.",
    MatrixProperty.WIDE: "Its envelope is wide, so it should be reordered before a factorisation.",
}

PRECONDITIONER_FACTS = frozenset(["adjoint", "unpreconditioned", "exact"])
"""They hold after the stage `precondition`, if M has an adjoint, is the identity, or is exact."""
CALLER_FACTS = frozenset(["given", "matrix_free"])
"""The caller passed a preconditioner, or an operator."""
