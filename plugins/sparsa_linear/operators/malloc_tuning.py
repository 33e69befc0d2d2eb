"""Make glibc reuse freed arrays, since a page fault costs more than a pass over the page."""

from contextlib import suppress
from functools import cache

import numpy as np

MMAP_THRESHOLD_BYTES = 31 << 20
"""Just below the 32 MiB at which glibc's dynamic threshold stops rising."""


@cache
def raise_mmap_threshold() -> None:
    """Allocate and free one untouched block, which commits no memory.

    glibc then serves smaller blocks from the heap, and keeps up to twice that size of freed
    memory. See mallopt(3).
    """
    with suppress(MemoryError):
        np.empty(MMAP_THRESHOLD_BYTES, np.uint8)
