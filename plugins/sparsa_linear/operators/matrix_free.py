"""A `LinearOperator` in place of a matrix. It is analysed by products with random vectors."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from sparsa import Failure
from sparsa_linear.core.feature_names import MATRIX_FEATURES
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.core.protocols import UNIT_ROUNDOFF, Apply
from sparsa_linear.kernels.csr import FloatArray
from sparsa_linear.kernels.vectors import dot, dot_unconjugated, norm
from sparsa_linear.operators.cpu_operator import CpuOperator
from sparsa_linear.operators.hints import as_function
from sparsa_linear.operators.null_space import ConstantNullSpace, build_null_space
from sparsa_linear.operators.validation import (
    MAX_SAFE_MAGNITUDE,
    MIN_SAFE_MAGNITUDE,
    choose_balancing_exponent,
    scale_by_power_of_two,
)

SAMPLE_COUNT = 3
ASSUMED_ENTRIES_PER_ROW = 10
"""It only sets the cost of a product in the features of an iteration."""
MAX_NOISE = 1e-4
NOISE_PER_ROUNDOFF = 9
"""The measured noise adds up four products, and is relative to an underestimate of a row's norm."""
PRECONDITIONER_NOISE = 1e-7


def draw_vectors(n: int, dtype: np.dtype[Any], count: int) -> FloatArray:
    return np.random.default_rng(0).standard_normal((count, n * dtype.itemsize // 8)).view(dtype)


def detect_symmetries(vectors: FloatArray, products: list[FloatArray], noise: float) -> set[str]:
    """Return the facts that two random `vectors` and their `products` are consistent with."""
    (u, v, *_), (Au, Av, *_) = vectors, products
    # An inner product of unrelated vectors has about the size ‖u‖‖Av‖/√n.
    tolerance = 100 * noise * norm(u) * norm(Av) / np.sqrt(len(u))
    differences = {
        "hermitian": dot(u, Av) - dot(Au, v),
        "equals_transpose": dot_unconjugated(u, Av) - dot_unconjugated(Au, v),
    }
    facts = {fact for fact, difference in differences.items() if abs(difference) <= tolerance}
    return facts | {"symmetric"} if facts else facts


def is_hermitian(apply: Apply, n: int, dtype: np.dtype[Any]) -> bool:
    """Return whether `apply` is Hermitian to single precision, as a preconditioner must be."""
    vectors = draw_vectors(n, dtype, 2)
    return "hermitian" in detect_symmetries(vectors, [*map(apply, vectors)], PRECONDITIONER_NOISE)


class MatrixFreeOperator(CpuOperator):
    """The caller's operator divided by 2**`exponent`."""

    has_extended_precision = False
    dominance_margins = -1.0, -1.0

    def __init__(self, A: Any, dtype: np.dtype[Any], limits: ResourceLimits) -> None:
        super().__init__(A.shape[0], ASSUMED_ENTRIES_PER_ROW * A.shape[0], dtype, limits)
        self.source, self.apply = A, as_function(A, dtype)
        vectors = draw_vectors(self.n, dtype, SAMPLE_COUNT)
        products = np.array([self.apply(vector) for vector in (*vectors, vectors.sum(axis=0))])
        if not np.isfinite(products).all():
            raise ValueError("A gave NaN or infinity for a finite vector.")
        largest = np.abs(products).max()
        is_safe = MIN_SAFE_MAGNITUDE < largest < MAX_SAFE_MAGNITUDE or not largest
        self.exponent = 0 if is_safe else choose_balancing_exponent(products.ravel())
        products = scale_by_power_of_two(products, -self.exponent)
        # The 2-norm of each row is about the size of its products with random vectors.
        self.row_norms = 2 * np.abs(products[:-1]).mean(axis=0)
        defects = np.abs(products[:-1].sum(axis=0) - products[-1])
        defects /= np.maximum(self.row_norms, 1e-300)
        # The noise is far above the unit roundoff for single precision, or finite differences.
        noise = max(float(np.sqrt(np.mean(defects**2))), NOISE_PER_ROUNDOFF * UNIT_ROUNDOFF)
        if noise > MAX_NOISE:
            raise ValueError(f"A is not linear: A(u + v) differs from Au + Av by {noise:.0e}.")
        self.roundoff, self.features = noise / NOISE_PER_ROUNDOFF, np.zeros(len(MATRIX_FEATURES))
        symmetries = detect_symmetries(vectors, list(products), noise)
        self.facts = frozenset({"matrix_free", "maybe_indefinite", *symmetries})

    def __getattr__(self, name: str) -> NoReturn:
        """Explain the failure of a route that names an action for a `Matrix`."""
        raise AttributeError(f"A is an operator, which has no entries to provide `{name}`")

    @cached_property
    def null_space(self) -> ConstantNullSpace | None:
        """Without the pattern, only a constant on all unknowns can be tested."""
        self.multiply(np.ones(self.n, self.dtype), row_sums := np.empty(self.n, self.dtype))
        if not self.row_norms.all():  # An empty row makes A singular, with no known null vector.
            return build_null_space(np.full(self.n, -1), self.row_norms, False)
        # Each row's norm is only an estimate, so the test is on the mean.
        if np.mean(np.abs(row_sums) / np.maximum(self.row_norms, 1e-300)) > self.roundoff * 10:
            return None
        weights = np.full(self.n, self.row_norms.mean())
        return build_null_space(np.zeros(self.n, int), weights, "symmetric" in self.facts)

    def multiply(self, x: FloatArray, out: FloatArray) -> None:
        out[:] = scale_by_power_of_two(self.apply(x), -self.exponent)

    def multiply_and_dot(self, x: FloatArray, out: FloatArray) -> Any:
        self.multiply(x, out)
        return dot(x, out)

    def multiply_adjoint(self, y: FloatArray, out: FloatArray) -> None:
        try:
            product = as_function(self.source.H, self.dtype)(y)
        except (AttributeError, NotImplementedError):
            raise Failure("this method needs products with Aᴴ, but A has no rmatvec") from None
        out[:] = scale_by_power_of_two(product, -self.exponent)

    def compute_residual(
        self, b: FloatArray, x: FloatArray, is_extended: bool
    ) -> tuple[FloatArray, FloatArray]:
        """The row norms times ‖x‖∞ stand in for |A||x|."""
        self.multiply(x, product := np.empty(self.n, self.dtype))
        return b - product, self.row_norms * np.abs(x).max() + np.abs(b)

    def build_positive_rhs(self) -> None:
        return None
