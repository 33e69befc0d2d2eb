"""Permutations of vectors, and of the values of a matrix on a fixed pattern."""

import numpy as np

from sparsa import kernel
from sparsa_linear.kernels.csr import (
    INDEX,
    Csr,
    FloatArray,
    IndexArray,
    permute_and_transpose,
    transpose,
)


@kernel
def gather(x: FloatArray, order: IndexArray) -> FloatArray:
    """Return x[order]."""
    y = np.empty(len(x), x.dtype)
    for i in range(len(x)):
        y[i] = x[order[i]]
    return y


@kernel
def scatter(x: FloatArray, order: IndexArray) -> FloatArray:
    """Return the y with y[order] = x."""
    y = np.empty(len(x), x.dtype)
    for i in range(len(x)):
        y[order[i]] = x[i]
    return y


@kernel
def invert_permutation(order: IndexArray, n: int) -> IndexArray:
    """Return the inverse of `order`, or an empty array unless it is a permutation of range(n)."""
    inverse = np.empty(n, INDEX)
    for i in range(n):
        inverse[i] = n
    for i in range(len(order)):
        if not 0 <= order[i] < n or inverse[order[i]] != n:
            return inverse[:0]
        inverse[order[i]] = i
    return inverse if len(order) == n else inverse[:0]


@kernel
def is_permutation(order: IndexArray, n: int) -> bool:
    return len(invert_permutation(order, n)) == n


@kernel
def are_subdomains_independent(A: Csr, bounds: IndexArray) -> bool:
    """Return whether `bounds` cover A in order, and only the last range refers to earlier ones."""
    indptr, indices, _ = A
    if len(bounds) < 3 or bounds[0] != 0 or bounds[-1] != len(indptr) - 1:
        return False
    for k in range(len(bounds) - 1):
        if not bounds[k] <= bounds[k + 1] <= bounds[-1]:
            return False
    for k in range(len(bounds) - 2):
        for i in range(bounds[k], bounds[k + 1]):
            if indptr[i] < indptr[i + 1] and indices[indptr[i]] < bounds[k]:
                return False
    return True


def build_value_map(A: Csr, rows: IndexArray, columns: IndexArray) -> Csr:
    """Return the pattern of A[rows][:, columns], with each entry's offset in A as its data."""
    numbered = A._replace(data=np.arange(len(A.data), dtype=float))
    permuted = transpose(permute_and_transpose(numbered, rows, columns))
    return permuted._replace(data=permuted.data.astype(INDEX))


def apply_value_map(value_map: Csr, values: FloatArray) -> Csr:
    return Csr(value_map.indptr, value_map.indices, gather(values, value_map.data))
