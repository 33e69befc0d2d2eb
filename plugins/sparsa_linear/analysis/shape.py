"""The structure of a matrix: its band, its envelope and the level sets of its graph."""

import numpy as np

from sparsa import kernel, subkernel
from sparsa_linear.kernels.csr import INDEX, IndexArray, signed, unsigned
from sparsa_linear.kernels.vectors import fast_max, fast_min

MAX_SEARCH_VERTICES = 3000
"""The breadth-first search stops here, so that its cost does not grow with the matrix."""
MAX_SEPARATOR_SEARCH_VERTICES = 40_000
"""The limit of a second search, which finds whether a large mesh is long, flat or compact."""
SAMPLE_ROW_COUNT = 64


@subkernel
def measure_band(indptr: IndexArray, indices: IndexArray) -> tuple[int, int, float, float]:
    """Return the lower and upper bandwidth, the lower envelope, and its sum of squared widths."""
    lower_bandwidth, upper_bandwidth, envelope, work = 0, 0, 0, 0.0
    for i in range(len(indptr) - 1):
        start, end = unsigned(indptr[i]), unsigned(indptr[i + 1])
        if start < end:
            left, right = i - signed(indices[start]), signed(indices[end - unsigned(1)]) - i
            left = left if left > 0 else 0
            lower_bandwidth = left if left > lower_bandwidth else lower_bandwidth
            upper_bandwidth = right if right > upper_bandwidth else upper_bandwidth
            envelope, work = envelope + left, work + float(left * left)
    return lower_bandwidth, upper_bandwidth, float(envelope), work


@kernel
def compute_upper_envelope_work(indptr: IndexArray, indices: IndexArray) -> float:
    """Return the sum of the squared heights of the columns above the diagonal."""
    n = len(indptr) - 1
    first_rows, work = np.empty(n, INDEX), 0.0
    for j in range(n):
        first_rows[j] = j
    for i in range(n - 1, -1, -1):
        for k in range(indptr[i], indptr[i + 1]):
            first_rows[indices[k]] = i
    for j in range(n):
        work += fast_max(float(j - signed(first_rows[j])), 0.0) ** 2
    return work


@subkernel
def sample_entry_positions(indptr: IndexArray, indices: IndexArray) -> tuple[float, float]:
    """Estimate two fractions of the entries from a sample of the rows.

    They are the off-diagonal entries that lie below the diagonal, and the entries whose column
    directly follows that of the previous entry.
    """
    n = len(indptr) - 1
    lower_count, upper_count, adjacent_count, entry_count = 0, 0, 0, 0
    for sample in range(SAMPLE_ROW_COUNT if n > SAMPLE_ROW_COUNT else n):
        i = int((0.618034 * sample) % 1 * n) if n > SAMPLE_ROW_COUNT else sample
        previous_column = -2
        for k in range(indptr[i], indptr[i + 1]):
            j = signed(indices[k])
            lower_count = lower_count + (j < i)
            upper_count = upper_count + (j > i)
            entry_count = entry_count + 1
            adjacent_count, previous_column = adjacent_count + (j == previous_column + 1), j
    return (lower_count + 0.5) / (lower_count + upper_count + 1), adjacent_count / fast_max(
        float(entry_count), 1.0
    )


@kernel
def measure_level_sets(
    indptr: IndexArray, indices: IndexArray, max_vertices: int, max_degree: float
) -> tuple[int, int, float]:
    """Search a third of the graph or `max_vertices`, by levels that indicate its dimension.

    It does not pass through a vertex with more than `max_degree` entries.
    Return the level count, the maximum level width, and the vertices visited as a fraction of the
    limit.
    """
    n = len(indptr) - 1
    vertex_limit = max_vertices if n > 3 * max_vertices else n // 3 + 1
    is_visited, queue = np.zeros(n, np.uint8), np.empty(vertex_limit, INDEX)
    # Start at the golden-ratio index, away from a grid's boundary, on a row with a neighbour.
    start = int(0.618 * n)
    while start + 1 < n and indptr[start + 1] - indptr[start] < 2:
        start += 1
    queue[0], is_visited[start] = start, 1
    head, tail, level_count, max_width = 0, 1, 0, 1
    while head < tail < vertex_limit:
        level_end = tail
        while head < level_end and tail < vertex_limit:
            row_start, row_end = indptr[queue[head]], indptr[queue[head] + 1]
            is_passable = row_end - row_start <= max_degree or not head
            for k in range(row_start, row_end if is_passable else row_start):
                if not is_visited[indices[k]] and tail < vertex_limit:
                    is_visited[indices[k]], queue[tail] = 1, indices[k]
                    tail += 1
            head += 1
        level_count += 1
        max_width = tail - level_end if tail - level_end > max_width else max_width
    return level_count, max_width, tail / vertex_limit


@subkernel
def extrapolate_level_sets(
    n: int, small_width: int, level_count: int, width: int
) -> tuple[float, float]:
    """Return the separator size and the diameter of a graph of `n` vertices.

    The two searches found the level widths `small_width` and `width`. The width is extrapolated
    to a third of the graph by the power of the volume that it followed between them.
    """
    volume_ratio = fast_max(n / 3 / MAX_SEPARATOR_SEARCH_VERTICES, 1.0)
    exponent = np.log(width / small_width) / np.log(
        MAX_SEPARATOR_SEARCH_VERTICES / MAX_SEARCH_VERTICES
    )
    exponent = fast_min(fast_max(exponent, 0.0), 1.0)
    return width * volume_ratio**exponent, 2 * (level_count + 1) * volume_ratio ** (1 - exponent)
