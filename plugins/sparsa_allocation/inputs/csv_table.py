"""Parsing of CSV text into a table of strings, with detection of the header and its units."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

import pandas as pd

from sparsa_allocation.inputs.units import SECONDS_PER_UNIT

LOG_COLUMNS = ("time", "app", "rate", "latency", "unserved", "ready", "pending", "desired")
"""The columns that `write_log` stores, in order. The names must not change."""
ACCEPTED_COLUMNS = (*LOG_COLUMNS, "requests")
MAX_TITLE_LINES, MAX_COLUMNS = 100, 1000
UNIT_FACTORS: dict[str, dict[str, float]] = {
    "time": {"s": 1, "ms": 1e-3, "utc": 1},
    "rate": dict.fromkeys(("1/s", "/s", "req/s", "requests/s", "rps"), 1.0)
    | dict.fromkeys(("1/min", "/min", "req/min", "requests/min", "rpm"), 1 / 60),
    "latency": SECONDS_PER_UNIT,
    "unserved": {"%": 0.01, "percent": 0.01},
}
HEADING_WITH_UNIT = re.compile(r"([a-z]+)[ _(\[]+([^)\]]+)[)\]]?")


def read_cells(text: str) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return the cells of `text` as strings, and the unit factor of each column.

    The table has lower-case column names and is indexed by line number.
    """
    header_index, separator = find_header(text)
    rows = iterate_rows(text, header_index, separator)
    _, header = next(rows)
    while not header[-1]:
        header.pop()
    if (column_count := len(header)) > MAX_COLUMNS:
        raise ValueError(f"the file has {column_count} columns, and the limit is {MAX_COLUMNS}.")
    rows_by_line = {}
    for line_number, row in rows:
        # With a wrong cell count, the column of each cell is ambiguous.
        if len(row) < column_count or any(row[column_count:]):
            raise ValueError(
                f"line {line_number} has {len(row)} of the header's {column_count} cells. "
                "Fix or delete that line: it may be truncated, or contain an unquoted separator."
            )
        if row[:column_count] != header:
            rows_by_line[line_number] = row[:column_count]
    names, units = zip(*map(parse_heading, header), strict=True)
    cells = pd.DataFrame(
        list(rows_by_line.values()), index=list(rows_by_line), columns=names, dtype=str
    )
    return cells, dict(zip(names, units, strict=True))


def parse_heading(text: str) -> tuple[str, float]:
    """Return the column name and the unit factor of a heading such as `Latency (ms)`."""
    text = text.strip(' \t"').lower().replace("timestamp", "time")
    if (match := HEADING_WITH_UNIT.fullmatch(text)) and match[2] in UNIT_FACTORS.get(match[1], ()):
        return match[1], UNIT_FACTORS[match[1]][match[2]]
    return text, 1.0


def find_header(text: str) -> tuple[int, str]:
    """Return the line index and the separator of the header in `text`.

    The header is the line with the most accepted column names, because a title line may also have a
    cell `Time`.
    """
    best_match_count, header = 0, None
    for line_index, line_text in enumerate(text.split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]):
        for separator in ",;\t|":
            names = {
                parse_heading(cell)[0] for cell in line_text.strip().split(separator, MAX_COLUMNS)
            }
            if (
                "time" in names
                and (match_count := len(names.intersection(ACCEPTED_COLUMNS))) > best_match_count
            ):
                best_match_count, header = match_count, (line_index, separator)
    if header is None:
        raise ValueError("no header has a column named time. Add one, such as time,app,rate,…")
    return header


def iterate_rows(text: str, header_index: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each non-empty row, starting at the header."""
    lines = itertools.islice(io.StringIO(text), header_index, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line_number = header_index + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any("\n" in cell and separator in cell for cell in cells):
                raise csv.Error("a quoted cell spans several rows")
            if any(cells):
                yield line_number, cells
            line_number = header_index + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line_number}: {error}. Is a closing quote missing?") from None
