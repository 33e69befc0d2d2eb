"""The vector space of contiguous NumPy arrays."""

from functools import lru_cache
from typing import Any

import numpy as np

from sparsa_linear.kernels import krylov, noise, residuals, vectors
from sparsa_linear.kernels.csr import FloatArray


class CpuSpace:
    """A `VectorSpace`. Its methods are the kernels themselves, so a call adds no Python frame."""

    __slots__ = ("dtype", "size")

    copy = staticmethod(np.ndarray.copy)
    add = staticmethod(np.add)
    subtract = staticmethod(np.subtract)
    scale = staticmethod(np.multiply)
    dot = staticmethod(vectors.dot)
    dot_unconjugated = staticmethod(vectors.dot_unconjugated)
    norm = staticmethod(vectors.norm)
    scale_and_add = staticmethod(vectors.scale_and_add)
    update_solution_and_residual = staticmethod(vectors.update_solution_and_residual)
    update_direction = staticmethod(krylov.update_direction)
    orthonormalise = staticmethod(krylov.orthonormalise)
    combine_basis = staticmethod(krylov.combine_basis)
    compute_residual_norms = staticmethod(residuals.compute_residual_norms)

    def __init__(self, size: int, dtype: np.dtype[Any]) -> None:
        self.size, self.dtype = size, dtype

    def contains(self, x: object) -> bool:
        return isinstance(x, np.ndarray) and x.shape == (self.size,) and x.dtype == self.dtype

    def zeros(self) -> FloatArray:
        return np.zeros(self.size, self.dtype)

    def empty(self) -> FloatArray:
        return np.empty(self.size, self.dtype)

    def create_basis(self, count: int) -> FloatArray:
        return np.empty((count, self.size), self.dtype)

    def create_noise(self, scales: FloatArray, seed: int) -> FloatArray:
        noise.fill_with_noise(out := np.empty(self.size, self.dtype), scales, seed)
        return out

    def copy_signs(self, magnitudes: FloatArray, x: FloatArray) -> FloatArray:
        return magnitudes * np.sign(x)

    def drop_small(
        self, x: FloatArray, factor: float, scales: FloatArray | None = None
    ) -> FloatArray:
        return np.where(np.abs(x) <= (factor if scales is None else factor * scales), 0, x)

    def drop_large(self, x: FloatArray, factor: float, scales: FloatArray) -> FloatArray:
        return np.where(np.abs(x) > factor * scales, 0, x)

    def is_positive(self, x: FloatArray) -> bool:
        return bool(x.min() > 0)


get_cpu_space = lru_cache(16)(CpuSpace)
