"""Read hypre's IJ text files: for each MPI rank, a line of index ranges and then its entries."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from sparsa_linear.files.assembly import Arrays, build_coo, combine_value_columns
from sparsa_linear.files.lines import Line, describe_line, parse_rows, read_lines

MATRIX_SIGNATURE = re.compile(r"\A(\d+ ){3}\d+\s*\n\d+ \d+ \S+( , \S+)? *\n")
VECTOR_SIGNATURE = re.compile(r"\A(\d+) \d+\s*\n\1 -?\d\.\d+[eE][-+]\d+( , \S+)? *\n")
JOIN_RANKS = "Concatenate the files of all ranks in order, as in `cat A.IJ.0* > A.IJ`"


def read_matrix(file: BinaryIO) -> Arrays:
    """Return the matrix of `file` as A."""
    table, base, (m, n) = _parse_ranks(read_lines(file), 2)
    if len(table) and table[:, 1].max() >= n + base:
        raise ValueError(
            f"it has an entry in column {table[:, 1].max():.15g}, but its ranges end at "
            f"{n + base - 1}. {JOIN_RANKS}"
        )
    values = combine_value_columns(table[:, 2:])
    return {"A": build_coo(table[:, 0], table[:, 1], values, (m, n), base).tocsr()}


def read_vector(file: BinaryIO) -> Arrays:
    """Return the vector of `file` as b."""
    table, base, (size,) = _parse_ranks(read_lines(file), 1)
    if len(table) != size or not np.array_equal(table[:, 0], base + np.arange(size)):
        raise ValueError(
            f"its {len(table):,} entries are not the indices {base} to {base + size - 1} in order. "
            "It may be truncated"
        )
    return {"b": combine_value_columns(table[:, 1:])}


def _parse_ranks(lines: Iterator[Line], axis_count: int) -> tuple[Any, int, list[int]]:
    """Return the entries of `lines` as rows, the index base, and the size along each axis."""
    range_pattern = re.compile(rf"-?\d+( -?\d+){{{2 * axis_count - 1}}}")
    range_lines, first_entry = [next(lines)], next(lines)

    def list_entries() -> Iterator[Line]:
        for line in chain([first_entry], lines):
            if range_pattern.fullmatch(line[1]):
                range_lines.append(line)
            else:
                yield line[0], line[1].replace(" , ", " ")

    table = parse_rows(list_entries(), axis_count + (2 if "," in first_entry[1] else 1))
    base = 1 if range_lines[0][1].startswith("1 ") else 0
    ends = [base] * axis_count
    for line in range_lines:
        bounds = [int(bound) for bound in line[1].split()]
        if bounds[::2] != ends:
            raise ValueError(
                f"{describe_line(line)}, but its range must start at {ends[0]}. {JOIN_RANKS}"
            )
        ends = [upper + 1 for upper in bounds[1::2]]
    return table, base, [end - base for end in ends]
