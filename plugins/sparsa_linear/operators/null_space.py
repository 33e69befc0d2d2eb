"""The constant null vectors of A: one for each connected component whose rows all sum to zero."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsa import kernel, subkernel
from sparsa_linear.kernels.csr import Csr, FloatArray, IndexArray, multiply, signed
from sparsa_linear.kernels.vectors import fast_abs

MAX_ZERO_SUM = 1e-15
"""A row sum below this fraction of the row's norm is the rounding error of assembly."""
MAX_MEAN_ZERO_SUM, MIN_AVERAGED_ROWS = 2.0**-53, 30
"""The same for the mean over a component. Finite-element matrices reach half of this."""


@dataclass(frozen=True, slots=True)
class ConstantNullSpace:
    """A `NullSpace` of vectors that are constant on a component. It may have no component."""

    indicators: sp.csr_array
    """One row for each component, with ones at its unknowns. A maps each row to zero."""
    distribution: sp.csr_array | None
    """One column for each component, with its row norms scaled to sum 1.

    It is None unless the columns of A sum to zero too, so that `indicators` are left null vectors.
    """

    @property
    def knows_range(self) -> bool:
        return self.distribution is not None

    def get_constant_part(self, x: FloatArray) -> FloatArray:
        """Return the orthogonal projection of `x` onto the null vectors."""
        return self.indicators.T @ (self.indicators @ x / np.diff(self.indicators.indptr))

    def get_incompatible_part(self, b: FloatArray) -> FloatArray:
        """Return the part of `b` that is outside the range of A, as far as that is known.

        Each component's sum is distributed in proportion to the row norms, as rounding errors are.
        """
        if self.distribution is None:
            return np.zeros_like(b)
        return self.distribution @ (self.indicators @ b)


def build_null_space(
    labels: IndexArray, row_norms: FloatArray, has_zero_column_sums: bool
) -> ConstantNullSpace:
    """Build it from `labels`, which are equal within a component and −1 outside all of them."""
    (members,) = np.nonzero(labels >= 0)
    names, components = np.unique(labels[members], return_inverse=True)
    shape = len(names), len(labels)
    indicators = sp.csr_array((np.ones(len(members)), (components, members)), shape)
    if not has_zero_column_sums:
        return ConstantNullSpace(indicators, None)
    weights = np.maximum(row_norms[members], 1e-300)
    weights /= np.bincount(components, weights)[components]
    return ConstantNullSpace(
        indicators, sp.csr_array((weights, (members, components)), shape[::-1])
    )


def find_weak_grounds(labels: IndexArray, sums: FloatArray, norms: FloatArray) -> FloatArray:
    """Return, for each label, whether its tiny `sums` add up, which rounding errors would not."""
    counts = np.bincount(labels)
    totals = np.zeros(len(counts), sums.dtype)
    np.add.at(totals, labels, sums)
    is_large = abs(totals) > MAX_MEAN_ZERO_SUM * np.bincount(labels, norms)
    return is_large & (counts >= MIN_AVERAGED_ROWS)


def find_null_space(A: Csr, row_norms: FloatArray, is_symmetric: bool) -> ConstantNullSpace | None:
    """Return None unless some set of rows sums to zero and involves only its own unknowns."""
    labels = np.empty(len(row_norms), np.int64)
    if not label_floating_components(*A, row_norms, labels):
        return None
    row_sums = np.empty(len(labels), A.data.dtype)
    multiply(*A, np.ones_like(row_sums), row_sums, False)
    labels[find_weak_grounds(labels + 1, row_sums, row_norms)[labels + 1]] = -1
    if labels.max() < 0:
        return None
    if is_symmetric:
        return build_null_space(labels, row_norms, True)
    # A constant on a component is no null vector if a row outside it involves its unknowns.
    column_labels = labels[A.indices]
    is_crossing = column_labels != np.repeat(labels, np.diff(A.indptr))
    labels[np.isin(labels, column_labels[is_crossing])] = -1
    column_sums = np.zeros(len(labels), A.data.dtype)
    np.add.at(column_sums, A.indices, A.data)
    is_zero = np.abs(column_sums) <= MAX_ZERO_SUM * np.bincount(
        A.indices, np.abs(A.data), len(labels)
    )
    return build_null_space(labels, row_norms, bool(is_zero[labels >= 0].all()))


@subkernel
def find_root(parents: IndexArray, node: int) -> int:
    """Return the root of `node` in a union-find forest, and halve its path."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def label_floating_components(
    indptr: IndexArray,
    indices: IndexArray,
    data: FloatArray,
    row_norms: FloatArray,
    labels: IndexArray,
) -> int:
    """Return the number of components in which every row sums to zero.

    If there is one, `labels` receives each row's component, or −1 for the rows outside them.
    Node n of the forest stands for those rows. Most reach it through their first entry, so the
    usual cost is O(n).
    """
    n = component_count = len(row_norms)
    parents = np.empty(n + 1, np.int64)
    for node in range(n + 1):
        parents[node] = node
    for row in range(n):
        total, root = data.dtype.type(0), find_root(parents, row)
        for k in range(indptr[row], indptr[row + 1]):
            if root == n:
                break
            other_root = find_root(parents, signed(indices[k]))
            if other_root > root:
                root, other_root = other_root, root
            parents[other_root] = root
            component_count -= other_root != root
            total += data[k]
        if root < n and fast_abs(total) > MAX_ZERO_SUM * row_norms[row]:
            parents[root] = n
            component_count -= 1
        if not component_count:
            return 0
    for row in range(n):
        root = find_root(parents, row)
        labels[row] = root if root < n else -1
    return component_count
