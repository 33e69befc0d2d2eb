"""Dense and banded LU with partial pivoting, by LAPACK."""

import ctypes
from functools import cache, partial
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import get_lapack_funcs

from sparsa import Failure, Remedy, kernel
from sparsa_linear.core.limits import DENSE_RATE, MAX_BLOCKING_WORK
from sparsa_linear.core.protocols import Preconditioner
from sparsa_linear.kernels.csr import Csr, FloatArray, IndexArray
from sparsa_linear.operators.csr_matrix import Matrix


def build_dense_lu(A: Matrix) -> Preconditioner:
    """Return the LU factorisation of `A`, stored as a dense matrix."""
    n = A.n
    A.limits.reserve(n * n * A.dtype.itemsize, n**3 / DENSE_RATE)
    getrf, getrs = get_lu_routines("ge", A.dtype)
    call = partial(getrf, scatter_to_columns(A.csr, n, n, 0).reshape(n, n).T, overwrite_a=True)
    factors, pivots, info = A.limits.run_interruptibly(n**3, call)
    require_nonsingular(info)
    return Preconditioner(lambda r: getrs(factors, pivots, r)[0], n * n, exact=True)


def build_banded_lu(A: Matrix) -> Preconditioner:
    """Return the LU factorisation of `A`, in LAPACK's band storage."""
    n, lower_bandwidth, upper_bandwidth = A.n, A.summary.lower_bandwidth, A.summary.upper_bandwidth
    # Partial pivoting increases the upper bandwidth by the lower bandwidth.
    height = 2 * lower_bandwidth + upper_bandwidth + 1
    work = n * lower_bandwidth * height
    A.limits.reserve(n * height * A.dtype.itemsize, work / DENSE_RATE)
    gbtrf, gbtrs = get_lu_routines("gb", A.dtype)
    band = (
        scatter_to_columns(A.csr, height, height - 1, lower_bandwidth + upper_bandwidth)
        .reshape(n, height)
        .T
    )
    if work <= MAX_BLOCKING_WORK:
        factors, pivots, info = gbtrf(band, lower_bandwidth, upper_bandwidth, overwrite_ab=True)
    else:
        call = partial(factorise_band_without_gil, band, lower_bandwidth, upper_bandwidth)
        factors, pivots, info = A.limits.run_interruptibly(work, call)
    require_nonsingular(info)
    return Preconditioner(
        lambda r: gbtrs(factors, lower_bandwidth, upper_bandwidth, r, pivots)[0],
        n * height,
        exact=True,
    )


def factorise_band_without_gil(
    band: FloatArray, lower_bandwidth: int, upper_bandwidth: int
) -> tuple[FloatArray, IndexArray, int]:
    """Overwrite `band` and return as SciPy's `gbtrf` does, which holds the GIL throughout."""
    name = "zgbtrf" if band.dtype.kind == "c" else "dgbtrf"
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    gbtrf = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(address)
    height, n, kl, ku = (
        ctypes.byref(ctypes.c_int(size)) for size in (*band.shape, lower_bandwidth, upper_bandwidth)
    )
    pivots, info = np.empty(band.shape[1], np.intc), ctypes.c_int()
    gbtrf(n, n, kl, ku, band.ctypes.data, height, pivots.ctypes.data, ctypes.byref(info))
    return band, pivots - 1, info.value


@cache
def get_lu_routines(storage: str, dtype: np.dtype[Any]) -> Any:
    """Return LAPACK's factorisation and solve routines for `storage`, which is "ge" or "gb"."""
    return get_lapack_funcs((f"{storage}trf", f"{storage}trs"), dtype=dtype)


def require_nonsingular(info: int) -> None:
    """Raise `Failure` if LAPACK's status `info` reports a zero pivot."""
    if info:
        raise Failure("A is singular: a pivot is exactly zero", Remedy.LAST_RESORT)


@kernel
def scatter_to_columns(A: Csr, height: int, stride: int, offset: int) -> FloatArray:
    """Return flat storage for n columns of `height` entries, with aᵢⱼ at offset + i + j·stride."""
    indptr, indices, data = A
    storage = np.zeros((len(indptr) - 1) * height, data.dtype)
    for i in range(len(indptr) - 1):
        for k in range(indptr[i], indptr[i + 1]):
            storage[offset + i + indices[k] * stride] = data[k]
    return storage
