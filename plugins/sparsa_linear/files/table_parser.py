"""Parse a text table into its preamble, its header and its numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np

from sparsa_linear.files.dialects import detect_decimal_mark, detect_delimiter, split_cells
from sparsa_linear.files.lines import Line, describe_line, parse_rows, read_lines

SAMPLE_SIZE = 1000  # The number of lines that determine the dialect.
EMPTY_CELL = '""'  # A CSV writer quotes a lone empty cell, to distinguish it from an empty row.
# A missing-value marker is data, and not a comment or a header.
MISSING_VALUE = r"#N/A|#[A-Z/0]+[!?]|(?i:n/a|na|null|none|nan|inf|infinity)\b"
COMMENT = re.compile(rf"%|(?!{MISSING_VALUE})#")
NUMBER_PREFIX = re.compile(rf"[-+−(]*(\.?\d|{MISSING_VALUE})")


@dataclass(frozen=True)
class Table:
    values: Any
    sample: list[Line]
    """The first data lines, starting with the size line if there is one."""
    sample_cells: list[list[str]]
    preamble: list[Line]
    """The titles, comments and header that precede the data."""
    column_names: list[str]
    """From the header, or else from a comment that has a word for each column."""
    header_line: Line | None
    """None unless `column_names` come from a line that is not a comment."""

    @property
    def has_short_first_row(self) -> bool:
        """Whether the first row has too few cells to be in `values`, as a size line may."""
        return len(self.sample_cells[0]) < self.values.shape[1]


def parse_table(file: BinaryIO, is_rhs: bool) -> Table:
    """Return the table in `file`, without sequential row labels such as pandas and R write."""
    lines = (line for line in read_lines(file) if line[1].strip('",; \t') or line[1] == EMPTY_CELL)
    preamble, first_line = _read_preamble(lines)
    heading = next((line for line in reversed(preamble) if not COMMENT.match(line[1])), None)
    if heading:
        _check_first_row_is_filled(heading, first_line)
    data_lines = (
        _strip_empty_cells(line)
        for line in chain([first_line], lines)
        if not COMMENT.match(line[1])
    )
    sample = list(islice(data_lines, SAMPLE_SIZE))
    delimiter = detect_delimiter(sample, heading[1] if heading else "", is_rhs)
    rows = [split_cells(text, delimiter) for _, text in sample]
    if len(rows) > 1 and rows[0][0] == "" and _is_pandas_header(rows[0], rows[1]):
        heading, sample, rows = sample[0], sample[1:], rows[1:]
    elif heading:
        _check_not_data(heading, delimiter, len(rows[0]))
    first_index = 1 if len(rows) > 1 and _is_short_size_line(rows[0], len(rows[1])) else 0
    column_count = len(rows[first_index])
    values = parse_rows(
        chain(sample[first_index:], data_lines),
        column_count,
        delimiter,
        detect_decimal_mark(sample, rows, delimiter),
        complex if any(re.search(r"[\d.][ij]\b", text) for _, text in sample) else float,
    )
    names = _split_header(heading[1], delimiter) if heading else []
    if heading and len(names) == column_count - 1 and _has_quoted_labels(heading, sample[0]):
        names = ["", *names]
    if len(names) != column_count:
        heading, names = None, _find_commented_names(preamble, column_count)
    if names[:1] == [""] and is_sequential(values[:, 0]):
        values, names, rows = values[:, 1:], names[1:], [row[1:] for row in rows]
    return Table(values, sample, rows, preamble, names, heading)


def is_sequential(column: Any) -> bool:
    """Return whether `column` counts up from 0 or 1."""
    return column[0] in (0, 1) and bool((np.diff(column) == 1).all())


def _strip_empty_cells(line: Line) -> Line:
    """Return `line` without the trailing empty cells that spreadsheets write."""
    return line[0], line[1].rstrip(",; \t")


def _check_first_row_is_filled(heading: Line, first_line: Line) -> None:
    """Raise `ValueError` if `first_line` ends in an empty cell that `heading` has a name for."""
    if heading[1] == EMPTY_CELL:
        raise ValueError(f"line {heading[0]:,} is an empty cell. Write 0 if that is meant")
    delimiter = first_line[1][-1]
    if delimiter in ",;" and heading[1].count(delimiter) == first_line[1].count(delimiter):
        raise ValueError(
            f"{describe_line(first_line)}, whose last cell is empty. Write 0 if that is meant"
        )


def _read_preamble(lines: Iterator[Line]) -> tuple[list[Line], Line]:
    """Consume `lines` up to the first row of data. Return the preceding lines, and that row."""
    preamble: list[Line] = []
    text_line_count = 0
    for line in lines:
        if not COMMENT.match(line[1]):
            if _is_data_row(line[1]):
                return preamble[-SAMPLE_SIZE:], line
            text_line_count += 1
            if text_line_count == SAMPLE_SIZE:
                break
        preamble.append(_strip_empty_cells(line))
    raise ValueError("it is in no known format, and has no row of numbers")


def _is_data_row(text: str) -> bool:
    """Return whether at least half of the cells of `text` start like numbers."""
    cells = re.split(r"[,;\t]" if re.search(r"[,;\t]", text) else r"\s", text[:1000])
    words = [word for cell in cells if (word := cell.strip('" '))]
    return 2 * len([word for word in words if NUMBER_PREFIX.match(word)]) >= max(len(words), 1)


def _check_not_data(heading: Line, delimiter: str | None, column_count: int) -> None:
    """Raise `ValueError` if `heading` may be a row of `column_count` numbers with a typo."""
    cells = split_cells(heading[1], delimiter)
    if len(cells) == column_count and any(
        re.fullmatch(r"[-+−]?[.,]?\d[-+\d.,eEdD]*", c) for c in cells
    ):
        raise ValueError(
            f"{describe_line(heading)}, which mixes text and numbers. "
            "Correct it if it is a row, or start it with # if it is a title"
        )


def _is_pandas_header(cells: list[str], next_cells: list[str]) -> bool:
    """Return whether `cells`, which start with an empty one, are numeric column labels."""
    is_default = cells[1:] == [str(k) for k in range(len(cells) - 1)]
    return next_cells[0] == "0" or (is_default and next_cells[0] != "")


def _is_short_size_line(cells: list[str], column_count: int) -> bool:
    """Return whether `cells` are integers, and too few for triplets of `column_count` columns."""
    return 2 <= len(cells) < column_count <= 4 and all(map(str.isdecimal, cells))


def _split_header(text: str, delimiter: str | None) -> list[str]:
    """Return the names in the header `text`, which may contain spaces if tabs separate them."""
    return split_cells(text, delimiter or ("\t" if "\t" in text else None))


def _has_quoted_labels(heading: Line, first_line: Line) -> bool:
    """Return whether names and labels are quoted, and numbers not, as by R's `write.table`."""
    return heading[1][0] == first_line[1][0] == '"' and not first_line[1].endswith('"')


def _find_commented_names(preamble: list[Line], column_count: int) -> list[str]:
    """Return the words of the last comment in `preamble` that has `column_count` of them."""
    for _, text in reversed(preamble):
        if COMMENT.match(text):
            text = text.lstrip("#% \t")
            names = split_cells(text, next((mark for mark in ";,\t" if mark in text), None))
            if len(names) == column_count:
                return names
    return []
