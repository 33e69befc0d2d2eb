"""The inner step of a triangular sweep."""

from sparsa import subkernel
from sparsa_linear.kernels.csr import ONE, FloatArray, IndexArray, Scalar


@subkernel
def subtract_row_product(
    total: Scalar,
    row: tuple[IndexArray, FloatArray, int, int],
    z: FloatArray,
    last_index: int,
    last_value: Scalar,
) -> Scalar:
    """Return `total` minus the product of `row` and `z`.

    `row` is (columns, values, start, end). If its last column is `last_index`, `last_value` is used
    for z[last_index]: loading it would make each row of a sweep wait for the previous store.
    """
    columns, values, start, end = row
    last_coefficient = values.dtype.type(0)
    if start < end and columns[end - ONE] == last_index:
        end -= ONE
        last_coefficient = values[end]
    for k in range(start, end):
        total -= values[k] * z[columns[k]]
    return total - last_coefficient * last_value
