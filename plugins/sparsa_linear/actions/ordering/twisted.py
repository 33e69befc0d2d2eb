"""The twisted ordering (van der Vorst, 1987), for parallel incomplete factorisations.

The rows are partitioned into one subdomain per thread. The separator rows, which couple adjacent
subdomains, are ordered last. Every second subdomain is reversed, so that the sweeps of a pair meet
at their separator, which barely affects convergence.
"""

import numpy as np

from sparsa import Failure, Remedy, kernel
from sparsa.threads import parts_for
from sparsa_linear.core.protocols import Transform
from sparsa_linear.kernels.csr import (
    INDEX,
    MIN_NONZEROS_PER_THREAD,
    Csr,
    IndexArray,
    find_first_row,
)
from sparsa_linear.operators.csr_matrix import Matrix

MAX_SEPARATOR_FRACTION = 0.2
"""The separator is processed serially, so a larger one cancels the gain from threads."""


def compute_twisted_ordering(A: Matrix) -> Transform | None:
    """Partition `A` into as many subdomains as its band allows. Return None for one thread."""
    bandwidth = max(A.summary.lower_bandwidth, A.summary.upper_bandwidth)
    for subdomain_count in range(parts_for(A.nnz, MIN_NONZEROS_PER_THREAD), 1, -1):
        order, subdomain_bounds = partition_rows(A.csr, bandwidth, subdomain_count)
        if A.n - subdomain_bounds[-2] <= MAX_SEPARATOR_FRACTION * A.n:
            return Transform(rows=order, columns=order, subdomain_bounds=subdomain_bounds)
        if subdomain_count == 2:
            cause = (
                f"the band of A is too wide for subdomains: bandwidth {bandwidth} puts "
                f"{A.n - subdomain_bounds[-2]} of {A.n} rows in the separator, "
                f"over {MAX_SEPARATOR_FRACTION:.0%}"
            )
            raise Failure(cause, Remedy.REFUSED)
    return None


@kernel
def partition_rows(A: Csr, bandwidth: int, subdomain_count: int) -> tuple[IndexArray, IndexArray]:
    """Return the permutation, and the row bounds of the subdomains followed by the separator's."""
    indptr, indices, _ = A
    n = len(indptr) - 1
    is_separator, boundaries = np.zeros(n, np.uint8), np.empty(subdomain_count + 1, np.int64)
    for subdomain in range(subdomain_count + 1):
        boundaries[subdomain] = find_first_row(subdomain, subdomain_count, indptr)
        boundary = boundaries[subdomain]
        # For an entry that crosses a boundary, the smaller index joins the separator.
        for i in range(
            max(boundary - bandwidth, 0),
            min(boundary + bandwidth, n) if 0 < subdomain < subdomain_count else 0,
        ):
            if (
                i < boundary
                and indptr[i] < indptr[i + 1]
                and indices[indptr[i + 1] - 1] >= boundary
            ):
                is_separator[i] = 1
            for k in range(indptr[i], indptr[i + 1] if i >= boundary else indptr[i]):
                if indices[k] >= boundary:
                    break
                is_separator[indices[k]] = 1
    order = np.empty(n, INDEX)
    subdomain_bounds = np.zeros(subdomain_count + 2, np.int64)
    ordered_count = 0
    for subdomain in range(subdomain_count):
        for step in range(boundaries[subdomain + 1] - boundaries[subdomain]):
            i = (
                boundaries[subdomain + 1] - 1 - step
                if subdomain % 2
                else boundaries[subdomain] + step
            )
            if not is_separator[i]:
                order[ordered_count] = i
                ordered_count += 1
        subdomain_bounds[subdomain + 1] = ordered_count
    for i in range(n):
        if is_separator[i]:
            order[ordered_count] = i
            ordered_count += 1
    subdomain_bounds[subdomain_count + 1] = n
    return order, subdomain_bounds
