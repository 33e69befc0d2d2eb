"""Threshold Markowitz search among a few of the shortest rows and columns.

The pivot minimises (row count − 1)(column count − 1) among the entries that reach `PIVOT_THRESHOLD`
times their row's largest. Rows are the nodes 0 to n − 1, and columns follow. Nodes of equal count
form a bucket, which is a circular list: links[2v] is the successor of v, and links[2v + 1] its
predecessor. The list heads are the nodes from 2n on. Boolean operands keep the search loops
branch-free.
"""

from sparsa import subkernel
from sparsa_linear.kernels.csr import FloatArray, IndexArray, signed, unsigned
from sparsa_linear.kernels.vectors import fast_abs, fast_max

PIVOT_THRESHOLD = 0.1
SUFFICIENT_PIVOT_RATIO = 0.99
"""Ties in cost go to the larger ratio, because a chain of small pivots amplifies errors in x."""
MAX_CANDIDATES = 3
LAST_BUCKET = 127


@subkernel
def unlink_node(links: IndexArray, node: int) -> None:
    """Remove `node` from its bucket in `links`."""
    successor, predecessor = links[unsigned(2 * node)], links[unsigned(2 * node + 1)]
    links[unsigned(2 * predecessor)], links[unsigned(2 * successor + 1)] = successor, predecessor


@subkernel
def link_node(links: IndexArray, node: int, count: int, n: int) -> None:
    """Insert `node` into the bucket of the rows, or of the columns, that have `count` entries."""
    head = 2 * n + 2 * (count if count < LAST_BUCKET else LAST_BUCKET) + (1 if node < n else 0)
    successor = links[unsigned(2 * head)]
    links[unsigned(2 * node)], links[unsigned(2 * node + 1)] = successor, head
    links[unsigned(2 * head)] = links[unsigned(2 * successor + 1)] = node


@subkernel
def choose_pivot(
    links: IndexArray,
    starts: IndexArray,
    ends: IndexArray,
    column_counts: IndexArray,
    eliminated: IndexArray,
    columns: IndexArray,
    values: FloatArray,
    rows: IndexArray,
    has_deferred_rows: bool,
) -> tuple[int, int]:
    """Return the pivot's row and its index in `values`, or (−1, −1) for a singular submatrix."""
    n = len(column_counts)
    best_cost, best_ratio, best_row, best_index, candidate_count = 2**62, 0.0, -1, -1, 0
    if links[unsigned(4 * n + 2)] != 2 * n + 1:
        return -1, -1
    for head in range(2 * n + 2, 2 * n + 2 * LAST_BUCKET + 2):
        count, node = (head >> 1) - n, signed(links[unsigned(2 * head)])
        while node != head:
            next_node = signed(links[unsigned(2 * node)])
            if node < n:
                start, end, max_magnitude = starts[unsigned(node)], ends[unsigned(node)], 0.0
                for k in range(start, end):
                    max_magnitude = fast_max(max_magnitude, fast_abs(values[k]))
                if not max_magnitude > 0:
                    return -1, -1
                other_count, inverse_max = signed(end) - signed(start) - 1, 1 / max_magnitude
                for k in range(start, end):
                    cost = other_count * (signed(column_counts[columns[k]]) - 1)
                    ratio = fast_abs(values[k]) * inverse_max
                    if (cost <= best_cost) & (
                        ratio > (PIVOT_THRESHOLD if cost < best_cost else best_ratio)
                    ):
                        best_cost, best_ratio, best_row, best_index = cost, ratio, node, signed(k)
            else:
                other_count = signed(column_counts[unsigned(node - n)]) - 1
                for column_entry in range(starts[unsigned(node)], ends[unsigned(node)]):
                    i = rows[column_entry]
                    cost = other_count * (signed(ends[i]) - signed(starts[i]) - 1)
                    if (eliminated[i] != 0) | (
                        cost > best_cost - (best_ratio > SUFFICIENT_PIVOT_RATIO)
                    ):
                        continue
                    max_magnitude, pivot_index = 0.0, 0
                    for k in range(starts[i], ends[i]):
                        max_magnitude = fast_max(max_magnitude, fast_abs(values[k]))
                        pivot_index = signed(k) if columns[k] == node - n else pivot_index
                    # A pivot that updates no other row needs no stability threshold.
                    min_ratio = PIVOT_THRESHOLD if other_count or has_deferred_rows else 0.0
                    ratio = fast_abs(values[unsigned(pivot_index)]) / max_magnitude
                    if ratio > (min_ratio if cost < best_cost else best_ratio):
                        best_cost = cost
                        best_ratio = ratio
                        best_row = signed(i)
                        best_index = pivot_index
                # A column with no acceptable pivot is skipped until its next update.
                if best_row < 0 and count < LAST_BUCKET:
                    unlink_node(links, node)
                    link_node(links, node, LAST_BUCKET, n)
            candidate_count += best_row >= 0
            if (
                best_cost <= (count - 1) * (count - (node >= n))
                or candidate_count >= MAX_CANDIDATES
            ):
                return best_row, best_index
            node = next_node
        if best_cost <= count * (count - 1 + (head & 1)):
            break
    return best_row, best_index
