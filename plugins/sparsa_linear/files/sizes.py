"""Check the sizes that a file declares, before memory is allocated for them."""

import io
from typing import BinaryIO

from sparsa_linear.core.limits import UNCHECKED_ALLOCATION_BYTES, get_free_memory

MAX_COUNT = 2**31 - 1  # Rows, columns and entries are addressed by 32-bit indices.
MIN_VECTOR_COUNT = 4  # Any use of a matrix needs this many vectors, however few its entries.
COPY_COUNT = 3  # The bytes, the parsed arrays and the converted arrays exist at the same time.


def get_file_size(file: BinaryIO) -> int:
    """Return the size of `file` in bytes, and leave its position unchanged."""
    position = file.tell()
    size = file.seek(0, io.SEEK_END)
    file.seek(position)
    return size


def get_memory_budget() -> int:
    """Return the number of bytes that the content of a file may occupy."""
    return max(int(get_free_memory()) // COPY_COUNT, UNCHECKED_ALLOCATION_BYTES)


def check_memory(byte_count: int, description: str) -> None:
    """Raise `ValueError`, naming `description`, if `byte_count` exceeds the memory budget."""
    if byte_count > UNCHECKED_ALLOCATION_BYTES and byte_count > (budget := get_memory_budget()):
        raise ValueError(
            f"{description} would take {byte_count / 2**30:,.2f} GiB. "
            f"The limit is a third of the free memory: {budget / 2**30:,.2f} GiB"
        )


def check_shape(shape: tuple[int, ...], entry_count: int = 0) -> None:
    """Raise `ValueError` if `shape` or `entry_count` exceeds the index range or the memory."""
    size = " × ".join(f"{count:,}" for count in shape)
    if not all(0 <= count <= MAX_COUNT for count in (*shape, entry_count)):
        declared = f"{size} with {entry_count:,} entries" if entry_count else size
        raise ValueError(f"its size is {declared}. Each must be from 0 to {MAX_COUNT:,}")
    check_memory(MIN_VECTOR_COUNT * 8 * max(shape), f"the vectors for a matrix of {size}")
