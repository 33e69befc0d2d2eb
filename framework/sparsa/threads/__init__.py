"""A thread pool for kernels that is safe under concurrent callers and after `fork`.

The number of chunks depends only on the amount of work and the thread limit, and their results are
summed in order. So the result does not depend on which threads run the chunks.
"""

from sparsa.threads.atomics import fetch_and_increment, is_flag_set, set_flag, wait_for_flag
from sparsa.threads.parallel_for import in_parts, span
from sparsa.threads.pool import MAX_THREADS, engage, parts_for

__all__ = [
    "MAX_THREADS",
    "engage",
    "fetch_and_increment",
    "in_parts",
    "is_flag_set",
    "parts_for",
    "set_flag",
    "span",
    "wait_for_flag",
]
