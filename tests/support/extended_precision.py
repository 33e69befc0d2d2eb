"""Reference solutions in double-double arithmetic. Nothing here depends on sparsa."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

MAX_STEP_COUNT = 80


def add_exactly(a, b):
    """Return the rounded sum and its rounding error (Knuth)."""
    total = a + b
    rounded_b = total - a
    return total, (a - (total - rounded_b)) + (b - rounded_b)


def multiply_exactly(a, b):
    """Return the rounded product and its rounding error (Dekker)."""

    def split(value):
        scaled = (2.0**27 + 1) * value
        high = scaled - (scaled - value)
        return high, value - high

    product, (a_high, a_low), (b_high, b_low) = a * b, split(a), split(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def compute_residual(A, b, high, low):
    """Return b − A(high + low) for a real CSR matrix, rounded once."""
    total, error = b.copy(), -(A @ low)
    lengths = np.diff(A.indptr)
    for offset in range(lengths.max()):
        rows = np.flatnonzero(lengths > offset)
        entries = A.indptr[rows] + offset
        product, product_error = multiply_exactly(-A.data[entries], high[A.indices[entries]])
        total[rows], sum_error = add_exactly(total[rows], product)
        error[rows] += sum_error + product_error
    return total + error


def solve_exactly(A, b, factors=None):
    """Return the solution to full double precision, or None if refinement does not converge."""
    dtype = np.result_type(A.dtype, b.dtype, float)
    A, b = sp.csr_array(A, dtype=dtype), np.array(b, dtype)
    factors = factors or splu(A.tocsc())
    if dtype.kind == "c":  # Real and imaginary parts alternate, as in memory.
        A = sp.csr_array(sp.kron(A.real, np.eye(2)) + sp.kron(A.imag, np.array([[0, -1], [1, 0]])))
    high = factors.solve(b).view(float)
    low, previous_size = np.zeros_like(high), np.inf
    for step_index in range(MAX_STEP_COUNT):
        step = factors.solve(compute_residual(A, b.view(float), high, low).view(dtype)).view(float)
        high, low = add_exactly(high, low + step)
        size = np.abs(step).max() / np.abs(high).max()
        if step_index and size <= 1e-18:
            return high.view(dtype)
        if not size < 0.9 * previous_size:
            return None
        previous_size = size
    return None


def measure_error(x, expected):
    """Return the relative error in the 2-norm."""
    scale = np.abs(expected).max()
    return float(np.linalg.norm((x - expected) / scale) / np.linalg.norm(expected / scale))


def measure_entry_errors(x, expected):
    """Return the relative error of each entry. It is 0 where `expected` is near underflow."""
    magnitudes = np.abs(expected)
    return np.abs(x - expected) / np.where(magnitudes > 1e-270, magnitudes, np.inf)
