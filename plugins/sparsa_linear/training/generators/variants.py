"""Derive further training matrices from a given one."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from sparsa import Failure
from sparsa_linear.actions.ordering.mc64 import compute_mc64_ordering
from sparsa_linear.operators.csr_matrix import build_matrix

MatrixBuilder = Callable[[], Any]
SUBMATRIX_FRACTIONS = 0.4, 0.12
MIN_ENTRY_COUNT = 600
CHAIN_LENGTH, MAX_CHAINED_ENTRY_COUNT = 12, 40_000


def list_variants(
    entry_count: float,
) -> list[tuple[str, float, Callable[[MatrixBuilder], sp.csr_array]]]:
    """Return the label, approximate entry count and builder of each variant."""
    fractions = [
        fraction for fraction in SUBMATRIX_FRACTIONS if fraction * entry_count > MIN_ENTRY_COUNT
    ]
    submatrices = [
        (str(fraction), fraction * entry_count, partial(_build_submatrix, fraction))
        for fraction in fractions
    ]
    chain = "chained", CHAIN_LENGTH * entry_count, _build_chain
    return [
        ("reversed", entry_count, _build_reversed_transpose),
        ("shifted", entry_count, _build_shifted),
        *submatrices,
        *([chain] if entry_count < MAX_CHAINED_ENTRY_COUNT else []),
    ]


def _build_chain(build_original: MatrixBuilder) -> sp.csr_array:
    """Return copies of the original, each coupled to its neighbours through a few unknowns."""
    A = build_matrix(build_original())
    B, rng = A.to_scipy(), np.random.default_rng(int(A.compute_digest(), 16))
    ports = sp.diags_array((rng.random(A.n) < 0.3 / np.sqrt(A.n)).astype(float))
    chain = sp.diags_array([0.01, 0.01], offsets=[-1, 1], shape=(CHAIN_LENGTH, CHAIN_LENGTH))
    coupling = sp.kron(chain, ports @ B @ ports, "csr")
    return sp.kron(sp.eye_array(CHAIN_LENGTH), B, "csr") + coupling


def _build_reversed_transpose(build_original: MatrixBuilder) -> sp.csr_array:
    """Return the transpose of the original, with its unknowns in reverse order."""
    return sp.csr_array(build_matrix(build_original()).to_scipy().T)[::-1, ::-1]


def _build_shifted(build_original: MatrixBuilder) -> sp.csr_array:
    """Return the original with a larger diagonal, as in an implicit time step."""
    A = build_matrix(build_original())
    B, rng = A.to_scipy(), np.random.default_rng(int(A.compute_digest(), 16))
    signs = np.where(B.diagonal().real < 0, -1, 1)
    return B + sp.diags_array(10 ** rng.uniform(-3, -0.3) * signs * A.summary.row_norms)


def _build_submatrix(fraction: float, build_original: MatrixBuilder) -> sp.csr_array:
    """Return the submatrix of a connected `fraction` of the unknowns, in their original order."""
    A = build_matrix(build_original())
    B = A.to_scipy()
    # Matching rows to columns keeps the submatrix structurally nonsingular.
    columns = rows = np.arange(A.n)
    if "nonzero_diagonal" not in A.facts and "symmetric" not in A.facts:
        with suppress(Failure):  # The original is structurally singular.
            matching = compute_mc64_ordering(A)
            rows, columns = np.asarray(matching.rows), np.asarray(matching.columns)
    selected = reverse_cuthill_mckee(B[rows][:, columns])[-max(int(fraction * A.n), 2) :]
    return B[np.sort(rows[selected])][:, np.sort(columns[selected])]
