"""Convert the exceptions of third-party readers to `ValueError`."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def wrap_reader_errors(section: str) -> Iterator[None]:
    """Report any exception as corruption of `section`, since readers raise almost every class."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{section} is corrupt or truncated ({error})") from error
