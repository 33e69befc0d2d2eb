"""Decompress gzip, bzip2 or xz in memory, within a size limit."""

import bz2
import gzip
import io
import lzma
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

from sparsa_linear.files.errors import wrap_reader_errors
from sparsa_linear.files.sizes import get_memory_budget

DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
MAX_COMPRESSION_RATIO = 200
RATIO_CHECK_THRESHOLD = 128 << 20  # Content below this many bytes may have any ratio.


def decompress_file(file: BinaryIO) -> BinaryIO:
    """Return the content of `file`, which may be compressed or a pipe, as a seekable file."""
    if not os.path.isfile(file.name):
        file = _read_stream(file, lambda: sys.maxsize, "the stream")
    head = file.read(6)
    file.seek(0)
    for magic, open_compressed in DECOMPRESSORS.items():
        if head.startswith(magic):
            get_limit = partial(_get_decompressed_limit, file)
            return _read_stream(open_compressed(file), get_limit, "the compressed data")
    return file


def _get_decompressed_limit(compressed_file: BinaryIO) -> int:
    """Return the limit for the bytes consumed so far, which detects a decompression bomb early."""
    return max(RATIO_CHECK_THRESHOLD, MAX_COMPRESSION_RATIO * compressed_file.tell())


def _read_stream(stream: Any, get_limit: Callable[[], int], description: str) -> BinaryIO:
    """Copy `stream` into memory, up to `get_limit()` bytes and the memory budget."""
    content, budget = io.BytesIO(), get_memory_budget()
    while content.tell() <= (limit := min(budget, get_limit())):
        with wrap_reader_errors(f"after {content.tell():,} bytes of content, {description}"):
            block = stream.read1(1 << 20)
        if not block:
            content.seek(0)
            return content
        content.write(block)
    raise ValueError(
        f"{description} expands beyond the limit of {limit >> 20:,} MiB. "
        "If that size is expected, decompress it to a file first"
    )
