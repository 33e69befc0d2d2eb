"""What a matrix and a matrix-free operator share: a vector space, and the context of a call."""

import math
from typing import Any, Self

import numpy as np

from sparsa_linear.core.feature_names import MATRIX_FEATURES
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.core.protocols import VectorSpace
from sparsa_linear.devices.cpu import get_cpu_space
from sparsa_linear.kernels.csr import MIN_NONZEROS_PER_THREAD, FloatArray
from sparsa_linear.operators.hints import NO_HINTS, Hints
from sparsa_linear.operators.malloc_tuning import raise_mmap_threshold

FIXED_PASS_WORK = 1000
BLOCK_FEATURE_INDEX = list(MATRIX_FEATURES).index("block")
MIN_INVOLVED_FRACTION = 1e-4


class CpuOperator:
    """The base of the implementations of `Operator` on NumPy arrays.

    A cached operator is never changed. Each call gets a view of it, with its own limits and hints.
    """

    facts: frozenset[str]
    features: FloatArray
    """The values of `MATRIX_FEATURES`."""
    hints: Hints = NO_HINTS
    """The caller's. They describe only the matrix as it was given, so a transform drops them."""
    subdomain_bounds: Any = None

    def __init__(self, n: int, nnz: int, dtype: np.dtype[Any], limits: ResourceLimits) -> None:
        self.n, self.nnz, self.dtype, self.limits = n, nnz, dtype, limits
        self.pass_work = nnz + 3 * n + FIXED_PASS_WORK
        self.domain: VectorSpace = get_cpu_space(n, dtype)
        self.range = self.domain

    def start_threads(self) -> None:
        """Start the thread pool, if any kernel on this operator could use it."""
        if self.pass_work > MIN_NONZEROS_PER_THREAD:
            self.limits.start_threads()
            raise_mmap_threshold()

    def create_view(self, limits: ResourceLimits, hints: Hints = NO_HINTS) -> Self:
        """Return an operator that shares this one's arrays, under `limits` and with `hints`.

        A hint that the analysis has disproved is dropped.
        """
        view = object.__new__(type(self))
        vars(view).update(vars(self), limits=limits)
        if hints is NO_HINTS:
            return view
        is_plausible = "hermitian" in self.facts and not hints.preconditioner
        view.hints = hints._replace(definite=hints.definite and is_plausible)
        if hints.preconditioner:
            view.facts = self.facts | {"given"}
        if hints.block:
            view.features = self.features.copy()
            view.features[BLOCK_FEATURE_INDEX] = math.log10(min(hints.block, 3))
        return view

    def remove_hints(self) -> Self:
        """Return a view without the caller's hints."""
        view = self.create_view(self.limits)
        view.hints, view.facts = NO_HINTS, self.facts - {"given"}
        return view

    def describe_rows(self, residual: FloatArray) -> str:
        magnitudes = np.abs(residual)
        row_count = int((magnitudes > MIN_INVOLVED_FRACTION * magnitudes.max()).sum())
        worst_row = magnitudes.argmax()
        return f"{row_count:,} of {self.n:,} equations conflict, and the worst is row {worst_row}"
