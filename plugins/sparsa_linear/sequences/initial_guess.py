"""Start from the combination Xc of recent solutions that has the least row-scaled residual.

Only a sketch of that least-squares problem is solved: its rows are added up in a few buckets, each
with a random sign (Clarkson and Woodruff, 2013). Every row counts, the residual is within a few
per cent of the least, and AX is never stored.
"""

import numpy as np

from sparsa import kernel
from sparsa_linear.core.protocols import RightHandSide
from sparsa_linear.driver.guesses import SAMPLED_ROW_COUNT, estimate_row_change, select_row
from sparsa_linear.kernels.csr import Csr, FloatArray, unsigned
from sparsa_linear.kernels.vectors import abs_squared, axpy_slice, dot, fast_abs, fast_max, norm
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.verification.iterates import Iterate
from sparsa_linear.verification.state import ColumnState, Start

SOLUTION_COUNT = 8
BUCKET_COUNT = 128
MIN_INDEPENDENT_FRACTION = 1e-14
MAX_GUESS_RESIDUAL = 0.05
"""A poorer guess saves too few steps to repay its cost."""
MAX_GROWTH_RATIO = 2
"""The growth of a guess, over that of the last x that was found without one.

No residual sees a part of x in the null space of A, so each guess could otherwise enlarge it.
"""
RETRY_INTERVAL = 12
"""After this many useless guesses in a row, only one solve in as many tries another."""


class RecentSolutions:
    def __init__(self, A: Matrix) -> None:
        self.X = np.zeros((A.n, SOLUTION_COUNT), A.dtype)
        self.signs = np.random.default_rng(0).integers(0, 2, A.n, np.int8) * np.int8(2) - np.int8(1)
        self.sketched_products = np.zeros((SOLUTION_COUNT, BUCKET_COUNT), A.dtype)
        """The sketch of AX, with a row for each solution."""
        self.weights = np.empty(A.n)
        """The weight of each row in the sketch: a sign over the row's norm."""
        self.is_sketch_current = False
        self.count = self.miss_count = 0
        self.growth = 0.0

    def invalidate_sketch(self) -> None:
        self.is_sketch_current = False

    def add(self, column: RightHandSide, iterate: Iterate, was_recalled: bool) -> None:
        if not was_recalled:
            self.growth = iterate.growth
        slot, self.count = self.count % SOLUTION_COUNT, self.count + 1
        self.X[:, slot] = iterate.x
        if self.is_sketch_current:
            self.sketched_products[slot] = sketch_vector(column.b - iterate.r, self.weights)

    def recall(self, A: Matrix, state: ColumnState) -> Start | None:
        """Return a guess for the column of `state`, and how far it has changed since the last."""
        self.miss_count += 1
        is_paused = self.miss_count > RETRY_INTERVAL and self.miss_count % RETRY_INTERVAL
        if is_paused or A.null_space is not None:
            self.is_sketch_current = False
            return None
        if not self.count:
            return Start(None, 0.0)  # The change of a first step is not known, and may be tiny.
        if not self.is_sketch_current:
            arguments = self.X, self.signs, A.row_norms, self.weights
            self.sketched_products, self.is_sketch_current = sketch_product(A.csr, *arguments), True
        b, products = state.column.b, self.sketched_products
        target = sketch_vector(b, self.weights)
        nearest_slot, change = find_nearest(products, target)
        newest_slot = (self.count - 1) % SOLUTION_COUNT
        coefficients, residual = solve_least_squares(products, target, newest_slot)
        if not residual < MAX_GUESS_RESIDUAL:
            return None
        row_change = estimate_row_change(*sample_residual(A.csr, self.X, nearest_slot, b))
        iterate = state.measure(combine_columns(self.X, coefficients))
        is_close = iterate.scaled_residual < MAX_GUESS_RESIDUAL and iterate.relative_residual < 1
        if not (is_close and iterate.growth <= MAX_GROWTH_RATIO * self.growth):
            return Start(None, change, row_change)
        self.miss_count = 0
        return Start(iterate, change, row_change)


@kernel
def find_nearest(products: FloatArray, target: FloatArray) -> tuple[int, float]:
    """Return the row of `products` that is nearest to `target`, and its relative distance."""
    nearest, min_square = 0, np.inf
    for slot in range(SOLUTION_COUNT):
        square = 0.0
        for k in range(BUCKET_COUNT):
            square += abs_squared(target[k] - products[slot, k])
        if square < min_square:
            nearest, min_square = slot, square
    return nearest, np.sqrt(min_square) / norm(target)


@kernel
def sample_residual(
    A: Csr, X: FloatArray, slot: int, b: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return |b − Ax| and |A||x| + |b| in a sample of the rows, for column `slot` of X."""
    indptr, indices, data = A
    residuals, magnitudes = np.empty(SAMPLED_ROW_COUNT), np.empty(SAMPLED_ROW_COUNT)
    for sample in range(SAMPLED_ROW_COUNT):
        row = select_row(sample, len(b))
        total, magnitude = b[row], fast_abs(b[row])
        for k in range(indptr[row], indptr[row + 1]):
            term = data[k] * X[indices[k], slot]
            total, magnitude = total - term, magnitude + fast_abs(term)
        residuals[sample], magnitudes[sample] = fast_abs(total), magnitude
    return residuals, magnitudes


@kernel
def sketch_vector(b: FloatArray, weights: FloatArray) -> FloatArray:
    sums = np.zeros(BUCKET_COUNT, b.dtype)
    for start in range(0, len(b), BUCKET_COUNT):
        for k in range(min(BUCKET_COUNT, len(b) - start)):
            sums[k] += b[unsigned(start + k)] * weights[unsigned(start + k)]
    return sums


@kernel
def sketch_product(
    A: Csr, X: FloatArray, signs: FloatArray, row_norms: FloatArray, weights: FloatArray
) -> FloatArray:
    """Fill `weights`, and sketch each column of AX. Four sums at a time stay in registers."""
    indptr, indices, data = A
    sums, flat = np.zeros((SOLUTION_COUNT, BUCKET_COUNT), X.dtype), X.reshape(-1)
    for i in range(len(signs)):
        weight, bucket = signs[i] / fast_max(row_norms[i], 1e-300), i & (BUCKET_COUNT - 1)
        weights[i] = weight
        for slot in range(0, SOLUTION_COUNT, 4):
            p = q = r = s = X.dtype.type(0)
            for k in range(indptr[i], indptr[i + 1]):
                a, offset = data[k], indices[k] * SOLUTION_COUNT + slot
                p, q = p + a * flat[offset], q + a * flat[offset + 1]
                r, s = r + a * flat[offset + 2], s + a * flat[offset + 3]
            sums[slot, bucket] += weight * p
            sums[slot + 1, bucket] += weight * q
            sums[slot + 2, bucket] += weight * r
            sums[slot + 3, bucket] += weight * s
    return sums


@kernel
def solve_least_squares(
    products: FloatArray, target: FloatArray, newest_slot: int
) -> tuple[FloatArray, float]:
    """Return the coefficients of `products` that best fit `target`, and the relative residual.

    Modified Gram-Schmidt takes the newest first, and skips dependent rows. Row k of `inverse_r`
    gives row k of Q as a combination of `products`. `target` is overwritten.
    """
    Q = np.zeros((SOLUTION_COUNT, BUCKET_COUNT), products.dtype)
    inverse_r = np.zeros((SOLUTION_COUNT, SOLUTION_COUNT), products.dtype)
    coefficients, target_norm = np.zeros(SOLUTION_COUNT, products.dtype), norm(target)
    for k in range(SOLUTION_COUNT):
        slot, q, combination = (
            (newest_slot + SOLUTION_COUNT - k) % SOLUTION_COUNT,
            Q[k],
            inverse_r[k],
        )
        axpy_slice(q, 0, 1.0, products[slot], 0, BUCKET_COUNT)
        combination[slot], initial_norm = 1, norm(q)
        for j in range(k):
            projection = dot(Q[j], q)
            axpy_slice(q, 0, -projection, Q[j], 0, BUCKET_COUNT)
            axpy_slice(combination, 0, -projection, inverse_r[j], 0, SOLUTION_COUNT)
        length = norm(q)
        scale = 1 / length if length > MIN_INDEPENDENT_FRACTION * initial_norm else 0.0
        for j in range(BUCKET_COUNT):
            q[j] *= scale
        for j in range(SOLUTION_COUNT):
            combination[j] *= scale
        projection = dot(q, target)
        axpy_slice(target, 0, -projection, q, 0, BUCKET_COUNT)
        axpy_slice(coefficients, 0, projection, combination, 0, SOLUTION_COUNT)
    return coefficients, norm(target) / target_norm


@kernel
def combine_columns(X: FloatArray, coefficients: FloatArray) -> FloatArray:
    x = np.empty(len(X), X.dtype)
    for i in range(len(x)):
        total = X.dtype.type(0)
        for slot in range(SOLUTION_COUNT):
            total += X[i, slot] * coefficients[slot]
        x[i] = total
    return x
