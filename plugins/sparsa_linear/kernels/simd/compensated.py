"""Compensated arithmetic: sums of products in about twice the working precision.

The algorithm is Dot2 (Ogita, Rump and Oishi, 2005). A sum is a pair of a rounded value and the
accumulated rounding errors.
"""

from typing import Any

import numba
from numba.extending import intrinsic

from sparsa import kernel


@intrinsic
def fused_multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c with one rounding. Only kernels can call this."""
    signature = numba.float64(numba.float64, numba.float64, numba.float64)
    return signature, lambda context, builder, signature, arguments: builder.fma(*arguments)


def compile_without_fastmath(**options: Any) -> Any:
    """Return a compiler that neither reassociates nor contracts, which would cancel the errors."""
    overrides = {"fastmath": False, "no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**options | overrides)


def _add_product(total: float, error: float, a: float, b: float) -> tuple[float, float]:
    """Add a·b to the compensated sum (`total`, `error`), and return the new pair."""
    product = a * b
    new_total = total + product
    rounded_product = new_total - total
    sum_error = (total - (new_total - rounded_product)) + (product - rounded_product)
    product_error = fused_multiply_add(a, b, -product)
    return new_total, error + (sum_error + product_error)


def _round_sum(total: float, error: float) -> float:
    """Return the compensated sum (`total`, `error`) as one number."""
    return total + error


add_product = kernel(_add_product, compile_without_fastmath)
round_sum = kernel(_round_sum, compile_without_fastmath)
