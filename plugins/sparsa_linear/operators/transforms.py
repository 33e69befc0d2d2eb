"""Apply scalings and permutations to a matrix, and to the vectors on either side of it."""

import time
from collections.abc import Sequence

import numpy as np

from sparsa import Failure
from sparsa.threads import MAX_THREADS
from sparsa_linear.analysis.summary import MatrixSummary, permute_summary
from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import (
    INDEX,
    Csr,
    FloatArray,
    permute_and_transpose,
    scale_csr,
    transpose,
)
from sparsa_linear.kernels.permutation import (
    apply_value_map,
    are_subdomains_independent,
    gather,
    is_permutation,
    scatter,
)
from sparsa_linear.operators.csr_matrix import Matrix

ORDER_DEPENDENT_FACTS = frozenset(["triangular"])
"""The facts that a symmetric permutation can change."""


def keeps_symmetry(transform: Transform) -> bool:
    return transform.rows is transform.columns and transform.row_scale is transform.column_scale


def apply_scaling(A: Matrix, transform: Transform) -> Csr:
    row_scale, column_scale = transform.row_scale, transform.column_scale
    if row_scale is None or column_scale is None:
        return A.csr
    if not len(row_scale) == len(column_scale) == A.n:
        lengths = f"{len(row_scale)} and {len(column_scale)}"
        raise Failure(f"row_scale and column_scale have lengths {lengths}, but A has {A.n} rows")
    return scale_csr(A.csr, row_scale, column_scale)


def apply_transform(A: Matrix, transform: Transform) -> Matrix:
    """Validate `transform`, and return the transformed matrix with its analysis."""
    rows, columns, bounds = transform.rows, transform.columns, transform.subdomain_bounds
    csr, transposed, feature_seconds = apply_scaling(A, transform), A.cached_transpose, 0.0
    summary: MatrixSummary | None = A.summary
    if csr is not A.csr:
        transposed = summary = None
    if rows is None or columns is None:
        bounds = A.subdomain_bounds
    else:
        if not (is_permutation(rows, A.n) and (rows is columns or is_permutation(columns, A.n))):
            raise Failure(f"rows and columns must be permutations of 0 to {A.n - 1}")
        csr = transposed = permute_and_transpose(csr, rows, columns)
        if not (keeps_symmetry(transform) and A.is_own_transpose):
            csr = transpose(transposed)
        if bounds is not None and not (
            len(bounds) <= MAX_THREADS + 2 and are_subdomains_independent(csr, bounds)
        ):
            raise Failure(f"subdomain_bounds must give at most {MAX_THREADS} uncoupled row ranges")
        if summary and rows is columns:
            start = time.perf_counter()
            summary = permute_summary(summary, csr, rows)
            feature_seconds = time.perf_counter() - start
        else:
            summary = None
    B = Matrix(csr, A.limits, summary)
    B.feature_seconds += feature_seconds
    B.subdomain_bounds, B.analysis = bounds, transform.analysis
    # Only complete factorisations use the transpose, and none follows a partition.
    B.cached_transpose = transposed if bounds is None else None
    return B


def reapply_transform(
    A: Matrix, transform: Transform, value_map: Csr | None, previous: Matrix
) -> Matrix:
    """Transform new values on the pattern from which `transform` made `previous`.

    `value_map` is that of its permutation, if it has one. After a plain symmetric permutation
    the result is not analysed again, and keeps the features of `previous`, which no reuse reads.
    """
    csr = apply_scaling(A, transform)
    if value_map is not None:
        csr = apply_value_map(value_map, csr.data)
    if transform.rows is None or transform.row_scale is not None or not keeps_symmetry(transform):
        B = Matrix(csr, A.limits)
    else:
        summary = previous.summary._replace(
            row_norms=gather(A.row_norms, transform.rows),
            row_margin=A.summary.row_margin,
            column_margin=A.summary.column_margin,
            min_row_sum=A.summary.min_row_sum,
        )
        B = Matrix(csr, A.limits, summary)
        B.facts = (A.facts - ORDER_DEPENDENT_FACTS) | (previous.facts & ORDER_DEPENDENT_FACTS)
    B.subdomain_bounds = previous.subdomain_bounds
    return B


def compose_transforms(transforms: Sequence[Transform], n: int) -> tuple[Transform, ...]:
    """Return at most one transform with the effect of `transforms` on a matrix of `n` rows."""
    if len(transforms) < 2:
        return tuple(transforms)

    def compose_side(
        steps: list[tuple[FloatArray | None, FloatArray | None]],
    ) -> tuple[FloatArray | None, FloatArray]:
        scale, order = None, np.arange(n, dtype=INDEX)
        for factors, permutation in steps:
            if factors is not None:
                scale = np.ones(n) if scale is None else scale
                scale[order] *= factors
            if permutation is not None:
                order = order[permutation]
        return scale, order

    row_scale, rows = compose_side([(t.row_scale, t.rows) for t in transforms])
    if all(map(keeps_symmetry, transforms)):
        return (Transform(row_scale, row_scale, rows, rows),)
    column_scale, columns = compose_side([(t.column_scale, t.columns) for t in transforms])
    return (Transform(row_scale, column_scale, rows, columns),)


def transform_rhs(transforms: Sequence[Transform], b: FloatArray) -> FloatArray:
    """Return the right-hand side of the transformed system."""
    for transform in transforms:
        if transform.row_scale is not None:
            b = b * transform.row_scale
        if transform.rows is not None:
            b = gather(b, transform.rows)
    return b


def recover_solution(transforms: Sequence[Transform], x: FloatArray) -> FloatArray:
    """Return the solution of the original system, given that of the transformed one."""
    for transform in reversed(transforms):
        if transform.columns is not None:
            x = scatter(x, transform.columns)
        if transform.column_scale is not None:
            x = x * transform.column_scale
    return x
