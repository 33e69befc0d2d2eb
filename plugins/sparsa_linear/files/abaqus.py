"""Assemble Abaqus's MATRIX INPUT format: rows of node, degree of freedom, node, degree, value."""

import re
from typing import Any

import numpy as np

from sparsa_linear.files.assembly import (
    build_coo,
    expand_symmetry,
    find_transposed_pair,
    is_integral,
)

# Abaqus writes a space after each (node, degree of freedom) pair, and none within it.
EXPORTED_LINE = re.compile(r"(-?\d+,\d+, +){2}[-+]?\d*\.\d+[eE][-+]\d+")


def has_abaqus_layout(table: Any) -> bool:
    """Return whether `table` has five columns, of which four may be nodes and their degrees."""
    return table.shape[1] == 5 and is_integral(table[:, :4]) and bool((table[:, 1:4:2] > 0).all())


def build_matrix(table: Any) -> Any:
    """Return the matrix of `table`, with equations ordered by node and then degree of freedom."""
    if not has_abaqus_layout(table):
        raise ValueError("each row of an Abaqus matrix must be: node, dof, node, dof, value")
    labels, indices = np.unique(table[:, :4].real.reshape(-1, 2), axis=0, return_inverse=True)
    rows, columns = indices.reshape(-1, 2).T
    A = build_coo(rows, columns, table[:, 4], (len(labels), len(labels)), 0)
    # A symmetric matrix is exported as one triangle, and an unsymmetric one in full.
    return (A if find_transposed_pair(A) else expand_symmetry(A, "symmetric")).tocsr()
