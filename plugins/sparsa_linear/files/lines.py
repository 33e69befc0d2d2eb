"""Parse lines of numbers strictly, and report the line that is invalid."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

Line = tuple[int, str]
"""A line number, and the line's text without surrounding whitespace."""


def read_lines(file: BinaryIO) -> Iterator[Line]:
    """Yield the lines of `file` that are not blank."""
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
        for line_number, line in enumerate(text, 1):
            if stripped := line.strip():
                yield line_number, stripped


def describe_line(line: Line) -> str:
    """Return the number and the abbreviated text of `line`, for an error message."""
    line_number, text = line
    return f"line {line_number:,} is {text if len(text) <= 60 else text[:60] + '…'!r}"


def parse_rows(
    lines: Iterable[Line],
    column_count: int,
    delimiter: str | None = None,
    decimal_mark: str = ".",
    dtype: type = float,
) -> Any:
    """Return an array with a row of `column_count` numbers for each of `lines`."""
    line, lines = (0, ""), iter(lines)

    def normalise_lines() -> Iterator[str]:
        nonlocal line
        for line in lines:
            text = line[1].replace("D", "e").replace("d", "e").replace("−", "-")
            if decimal_mark == ",":
                # Beside decimal commas a point is a thousands separator, so make it invalid.
                text = text.replace(".", "!").replace(",", ".")
            yield re.sub(r"(?<=[\d.])i\b", "j", text) if dtype is complex else text

    # A first row of zeros fixes the width, so that NumPy stops at the first line that differs.
    rows = chain([(delimiter or " ").join("0" * column_count)], normalise_lines())
    try:
        return np.loadtxt(rows, dtype, None, delimiter, quotechar='"', ndmin=2)[1:]
    except ValueError as error:
        expected = "one number" if column_count == 1 else f"{column_count} numbers"
        raise ValueError(
            f"{describe_line(line)}, but must be {expected}, written like -1{decimal_mark}5e3"
        ) from error
