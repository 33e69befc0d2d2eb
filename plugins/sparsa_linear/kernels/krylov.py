"""The fused vector updates of BiCGStab and GMRES."""

import numpy as np

from sparsa import kernel
from sparsa.threads import in_parts, parts_for, span
from sparsa_linear.kernels.csr import FloatArray, Scalar
from sparsa_linear.kernels.vectors import MIN_ELEMENTS_PER_THREAD, dot, scale_and_add


@in_parts
def update_direction_chunk(
    chunk_index: int,
    chunk_count: int,
    p: FloatArray,
    r: FloatArray,
    v: FloatArray,
    beta: Scalar,
    omega: Scalar,
) -> None:
    for i in range(*span(chunk_index, chunk_count, len(p))):
        p[i] = r[i] + beta * (p[i] - omega * v[i])


@kernel
def update_direction(
    p: FloatArray, r: FloatArray, v: FloatArray, beta: Scalar, omega: Scalar
) -> None:
    """Overwrite `p` with r + β(p − ωv)."""
    update_direction_chunk(parts_for(len(p), MIN_ELEMENTS_PER_THREAD), p, r, v, beta, omega)


@in_parts
def subtract_and_dot(
    chunk_index: int, chunk_count: int, w: FloatArray, a: Scalar, x: FloatArray, y: FloatArray
) -> Scalar:
    """Subtract ax from `w`, and return yᴴw, in one pass."""
    total = w.dtype.type(0)
    for i in range(*span(chunk_index, chunk_count, len(w))):
        w[i] -= a * x[i]
        total += y[i].conjugate() * w[i]
    return total


@kernel
def orthonormalise(basis: FloatArray, count: int, coefficients: FloatArray) -> float:
    """Run modified Gram-Schmidt on row `count` of `basis`, and return its norm before scaling."""
    w, chunk_count = basis[count], parts_for(basis.shape[1], MIN_ELEMENTS_PER_THREAD)
    coefficients[0] = dot(basis[0], w)
    for j in range(1, count):
        coefficients[j] = subtract_and_dot(
            chunk_count, w, coefficients[j - 1], basis[j - 1], basis[j]
        )
    length = scale_and_add(1.0, w, -coefficients[count - 1], basis[count - 1])
    if length > 0:
        scale_and_add(1 / length, w, 0.0, basis[0])
    return length


@kernel
def combine_basis(basis: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Return the combination of the first rows of `basis`."""
    total = np.zeros(basis.shape[1], basis.dtype)
    for j in range(len(coefficients) - 1, -1, -1):
        scale_and_add(1.0, total, coefficients[j], basis[j])
    return total
