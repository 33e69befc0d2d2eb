"""A binary min-heap in two arrays, for kernels. Both operations return the new size."""

from sparsa import subkernel
from sparsa_linear.kernels.csr import FloatArray, IndexArray


@subkernel
def push_heap(keys: FloatArray, items: IndexArray, size: int, key: float, item: int) -> int:
    """Insert `item` with priority `key` into a heap of `size` entries."""
    position = size
    while position > 0 and keys[(position - 1) >> 1] > key:
        parent = (position - 1) >> 1
        keys[position], items[position] = keys[parent], items[parent]
        position = parent
    keys[position], items[position] = key, item
    return size + 1


@subkernel
def pop_heap(keys: FloatArray, items: IndexArray, size: int) -> int:
    """Remove the entry at index 0."""
    size -= 1
    position, child = 0, 1
    while child < size:
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= keys[size]:
            break
        keys[position], items[position] = keys[child], items[child]
        position, child = child, 2 * child + 1
    keys[position], items[position] = keys[size], items[size]
    return size
