"""Assemble a table of `i j value` or `i j real imaginary` rows, after an optional size line."""

import re

import scipy.sparse as sp

from sparsa_linear.files.assembly import build_coo, combine_value_columns, is_index_array
from sparsa_linear.files.lines import describe_line
from sparsa_linear.files.table_parser import Table

# `triplets` accepts any header. The other two also state whether the first row is a size line.
SELECTORS = "triplets", "sized", "unsized"
INDEX_SUFFIX = r"[ _.-]?(index|indices|idx|ind|id|no|number)?"
ROW_NAME = re.compile(rf"(?i)(i|r|i?rows?){INDEX_SUFFIX}")
COLUMN_NAME = re.compile(rf"(?i)(j|c|[ij]?col(umn)?s?){INDEX_SUFFIX}")
IMAGINARY_NAME = re.compile(r"(?i)(.*[_ .])?im(ag(inary)?)?([_ (.].*)?")
COLUMN_BEFORE_ROW = re.compile(
    r"(?i)(?<![a-z])(col(umn)?s?|j)(?![a-z]).*(?<![a-z])(rows?|i)(?![a-z])"
)


def build_matrix(table: Table, selector: str) -> sp.csr_array:
    """Return the matrix of `table`. Indices start at 1 unless one is 0, and duplicates add up."""
    entries, names = table.values, table.column_names
    if names[:1] == [""]:  # The order of the entries is irrelevant, and so are their labels.
        entries, names = entries[:, 1:], names[1:]
    column_count = entries.shape[1]
    if column_count != 3 and (column_count != 4 or entries.dtype == complex):
        raise ValueError(f"triplets are two indices and a value, but it has {column_count} columns")
    order = _find_column_order(table, names, column_count, selector)
    size = _parse_size_line(table, selector)
    if size and not table.has_short_first_row:
        entries = entries[1:]
    if size[2:] and size[2] != len(entries):
        raise ValueError(
            f"line {table.sample[0][0]} declares {size[2]:,} entries, but {len(entries):,} follow. "
            "If that line is an entry, add :unsized to the file's name"
        )
    if not is_index_array(entries[:, order[:2]]):
        raise ValueError(
            "it is neither square nor triplets, whose indices are integers from 0 or 1. "
            "Add :dense to the file's name to read it as a dense matrix"
        )
    indices = entries[:, order[:2]].real
    base = 1 if indices.all() else 0
    m, n = size[:2] or (int(largest) + 1 - base for largest in indices.max(axis=0))
    values = combine_value_columns(entries[:, order[2:]])
    return build_coo(indices[:, 0], indices[:, 1], values, (m, n), base).tocsr()


def _find_column_order(
    table: Table, names: list[str], column_count: int, selector: str
) -> list[int]:
    """Return the positions of the row index, the column index and the value's parts."""
    rows, columns = (
        [k for k, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (ROW_NAME, COLUMN_NAME)
    )
    is_named = len(rows) == len(columns) == 1
    if not is_named and not selector:
        _check_default_order(table)
    order = rows + columns if is_named else [0, 1]
    order += [k for k in range(column_count) if k not in order]
    if column_count == 4 and (is_named or table.header_line):
        if IMAGINARY_NAME.fullmatch(names[order[2]]):
            order[2], order[3] = order[3], order[2]
        if not IMAGINARY_NAME.fullmatch(names[order[3]]):
            raise ValueError(
                f"its columns are {', '.join(names)}, but a fourth must be the imaginary part. "
                "Name it imag, or keep only the row, the column and the value"
            )
    return order


def _check_default_order(table: Table) -> None:
    """Raise `ValueError` if a line before the entries of `table` may give another column order."""
    line = table.header_line or next(
        (line for line in table.preamble if COLUMN_BEFORE_ROW.search(line[1][:1000])), None
    )
    if line:
        raise ValueError(
            f"{describe_line(line)}, which leaves the order of the columns uncertain. Write the "
            "header row,col,value in the file's order, or add :triplets to its name for that order"
        )
    if table.sample[0][1] in ("0,1,2", "0,1,2,3"):
        raise ValueError(
            f"{describe_line(table.sample[0])}, which may be an entry or pandas' column labels. "
            "Delete it if it is labels, or else add :unsized to the file's name"
        )


def _parse_size_line(table: Table, selector: str) -> list[int]:
    """Return the shape and any entry count in the first row, or nothing if it is an entry."""
    line, cells = table.sample[0], table.sample_cells[0]
    if table.has_short_first_row:
        size = [int(cell) for cell in cells]
        is_bound = (table.values[:, :2].real <= size[:2]).all()
        if selector != "sized" and (selector == "unsized" or table.header_line or not is_bound):
            raise ValueError(
                f"{describe_line(line)}, but must be {table.values.shape[1]} numbers, or a size "
                "line that bounds every index. Under a header, a size line needs :sized"
            )
        return size
    first_row, later_indices = table.values[0], table.values[1:, :2].real
    is_size_like = len(first_row) == 3 and is_index_array(first_row)
    size = [int(number) for number in first_row.real] if is_size_like else []
    if selector == "sized":
        if not size:
            raise ValueError(f"{describe_line(line)}, but must count the rows, columns and entries")
        return size
    if selector == "unsized" or not size or not len(later_indices):
        return []
    if (later_indices > size[:2]).any():
        return []
    is_written_as_integers = all(map(str.isdecimal, cells))
    if size[2] != len(later_indices):
        # Without a header, this may be the size line of a truncated file.
        return size if size[2] and is_written_as_integers and not table.header_line else []
    # As an entry, the first row would repeat the last diagonal entry, or be the only bare integer.
    base = 1 if later_indices.all() else 0
    is_repeated = (later_indices + 1 - base == size[:2]).all(axis=1).any()
    is_distinct = is_written_as_integers and not any(
        row[-1].lstrip("-+").isdecimal() for row in table.sample_cells[1:]
    )
    if table.header_line or not (is_repeated or is_distinct):
        raise ValueError(
            f"{describe_line(line)}, which may be a size line or an entry. "
            "Add :sized or :unsized to the file's name"
        )
    return size
