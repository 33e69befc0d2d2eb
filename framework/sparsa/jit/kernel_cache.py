"""Numba's disk cache, with every read error as a cache miss and every write error ignored."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

CHECKSUM_BYTES = 4


def compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)


def is_intact(path: str) -> bool:
    """Return whether the file at `path` ends with the checksum of the rest of its content."""
    content = Path(path).read_bytes()
    return content[-CHECKSUM_BYTES:] == compute_checksum(content[:-CHECKSUM_BYTES])


class ChecksummedFiles(IndexDataCacheFile):
    """The index and data files of one kernel. Each ends with a checksum, which pickle ignores.

    Corrupt machine code can unpickle without an error, and would crash the process.
    """

    def save(self, key: object, data: object) -> None:
        super().save(key, (key, data))

    def load(self, key: object) -> object:
        # Numba writes the index first. If the data write then fails, or another process uses the
        # same file number, the index points to the code for another signature.
        stored_key, data = super().load(key) or (None, None)
        return data if stored_key == key else None

    def _load_index(self) -> Any:
        with suppress(Exception):  # Unpickling can raise any exception.
            if is_intact(self._index_path):
                return super()._load_index()
        return {}

    def _load_data(self, name: str) -> Any:
        with suppress(Exception):
            if is_intact(self._data_path(name)):
                return super()._load_data(name)
        return None

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[BytesIO]:
        yield (buffer := BytesIO())
        with super()._open_for_write(path) as file:
            file.write(buffer.getvalue() + compute_checksum(buffer.getvalue()))


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = ChecksummedFiles(self.cache_path, self._impl.filename_base, source_stamp)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # The disk is full, or the directory is no longer writable.
            super().save_overload(signature, compiled)
