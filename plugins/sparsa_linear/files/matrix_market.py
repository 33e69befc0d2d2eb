"""Read Matrix Market files (Boisvert, Pozo and Remington, 1996), with the extensions of Lis.

SciPy's reader parses a prefix of each line and ignores the rest, so it reads `1D+02`, `1,5` and
`1 2` all as 1. It is used only for large files whose lines have all been validated.
"""

import io
import mmap
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sparsa_linear.files.assembly import (
    SYMMETRY_MAPS,
    Arrays,
    Shape,
    build_coo,
    combine_value_columns,
    expand_symmetry,
)
from sparsa_linear.files.lines import Line, describe_line, parse_rows, read_lines
from sparsa_linear.files.sizes import check_memory, check_shape, get_file_size

MIN_FAST_PATH_SIZE = 1 << 20  # For fewer bytes, parsing is faster than loading the validator.
# The numbers that form one value: i for an integer and r for a real.
VALUE_TYPES = {"real": "r", "double": "r", "complex": "rr", "pattern": ""}
VALUE_TYPES |= {"integer": "i", "unsigned-integer": "i"}
# Permissive, so that one triangle under a malformed banner is not read as general triplets.
SIGNATURE = re.compile(r"(?i)% *MatrixMarket|%% *Matrix +Market")
BANNER = re.compile(
    rf"%+\s*matrixmarket\s+(matrix|vector)\s+(coordinate|array)\s+({'|'.join(VALUE_TYPES)})"
    rf"\s+(general|{'|'.join(SYMMETRY_MAPS)})"
)


class Header(NamedTuple):
    index_count: int
    """The number of indices that precede each value."""
    value_types: str
    symmetry: str
    shape: Shape
    entry_count: int
    size_line_number: int
    appended_vectors: list[str]
    """The names of the vectors that Lis writes after the matrix: b, x, both or neither."""


def read_arrays(file: BinaryIO) -> Arrays:
    """Return the matrix or vector of `file` as A, with any appended vectors as b and x."""
    is_large = get_file_size(file) >= MIN_FAST_PATH_SIZE
    lines = read_lines(file)
    header = _parse_header(lines)
    if is_large and not header.appended_vectors:
        A = _read_with_scipy(file, header)
        if A is not None:
            return {"A": A}
    return _parse_body(lines, header)


def _parse_header(lines: Iterator[Line]) -> Header:
    """Consume `lines` up to the size line, and return what they declare."""
    banner_line = next(
        (line for line in lines if line[1][0] != "%" or SIGNATURE.search(line[1])), (1, "")
    )
    banner = BANNER.fullmatch(banner_line[1].lower())
    if not banner or banner.group(2, 3) == ("array", "pattern"):
        example = "%%MatrixMarket matrix coordinate real general"
        raise ValueError(f"{describe_line(banner_line)}, but must be like {example!r}")
    object_type, layout, field, symmetry = banner.groups()
    size_line = next((line for line in lines if line[1][0] != "%"), None)
    if not size_line:
        raise ValueError(f"it is truncated after line {banner_line[0]}, before its size")
    axes = ["rows", "columns"] if object_type == "matrix" else ["rows"]
    names = [*axes, "entries"] if layout == "coordinate" else axes
    tokens = size_line[1].partition("%")[0].split()
    appended_vectors = []
    if len(names) == 3 and len(tokens) == 5 and {*tokens[3:]} <= {"0", "1"}:
        appended_vectors = [n for n, flag in zip("bx", tokens[3:], strict=True) if flag == "1"]
        tokens = tokens[:3]
    elif names == ["rows", "entries"] and len(tokens) == 1:
        tokens *= 2  # Lis lists every entry of a vector, and omits their count.
    if len(tokens) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,30}", t) for t in tokens):
        raise ValueError(f"{describe_line(size_line)}, but must count the {', '.join(names)}")
    sizes = dict(zip(names, map(int, tokens), strict=True))
    m, n = shape = sizes["rows"], sizes.get("columns", 1)
    triangle_size = n * (n - 1) // 2 + (0 if symmetry == "skew-symmetric" else n)
    entry_count = sizes.get("entries", m * n if symmetry == "general" else triangle_size)
    check_shape(shape, entry_count)
    if symmetry != "general" and m != n:
        raise ValueError(f"it is declared {symmetry}, but is {m} × {n}")
    index_count = len(axes) if layout == "coordinate" else 0
    return Header(
        index_count,
        VALUE_TYPES[field],
        symmetry,
        shape,
        entry_count,
        size_line[0],
        appended_vectors,
    )


def _read_with_scipy(file: BinaryIO, header: Header) -> Any:
    """Return the matrix of `file`, or None if SciPy could misread it or rejects it."""
    from scipy.io import mmread

    from sparsa_linear.files.line_validation import validate_lines

    field_types, entry_count = "i" * header.index_count + header.value_types, header.entry_count
    text: Any = (
        file.getvalue()
        if isinstance(file, io.BytesIO)
        else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    )
    # SciPy allocates the declared size, and never counts the values of a triangular array.
    if 2 * len(field_types) * entry_count > len(text) + 1 or (
        not header.index_count and header.symmetry != "general"
    ):
        return None
    check_memory(4 * entry_count * len(field_types), f"its {entry_count:,} entries")
    source: Any = getattr(file, "name", "")
    # SciPy decompresses by extension, and can crash if the last line has no newline.
    if not source or source.endswith((".gz", ".bz2")) or text[-1:] != b"\n":
        text = text[:] if text[-1:] == b"\n" else text[:] + b"\n"
        source = io.BytesIO(text)
    start = 0
    for _ in range(header.size_line_number):
        start = text.find(b"\n", start) + 1
    has_bare_return = text[:start].count(b"\r") != text[:start].count(b"\r\n")
    if has_bare_return or not validate_lines(text, start, field_types):
        return None
    try:
        A = mmread(source, spmatrix=False)
    except (ValueError, OverflowError):
        return None
    if header.symmetry == "general":
        return A
    # The stored entries come first. One above the diagonal may have been counted twice.
    is_lower = np.greater if header.symmetry == "skew-symmetric" else np.greater_equal
    return A if is_lower(A.row[:entry_count], A.col[:entry_count]).all() else None


def _parse_body(lines: Iterator[Line], header: Header) -> Arrays:
    """Parse the `lines` after the size line strictly."""
    line_number = header.size_line_number

    def strip_comments() -> Iterator[Line]:
        nonlocal line_number
        for line_number, text in lines:
            if entry := text.partition("%")[0]:
                yield line_number, entry

    def parse_section(index_count: int, row_count: int, is_last: bool) -> Any:
        section = entry_lines if is_last else islice(entry_lines, row_count)
        table = parse_rows(section, index_count + len(header.value_types))
        if len(table) < row_count:
            raise ValueError(
                f"it is truncated at line {line_number:,}, "
                f"after {len(table):,} of {row_count:,} entries"
            )
        if len(table) > row_count:
            raise ValueError(
                f"line {header.size_line_number} declares {row_count:,} entries, "
                f"but {len(table):,} follow"
            )
        return table

    entry_lines, vector_names = strip_comments(), header.appended_vectors
    table = parse_section(header.index_count, header.entry_count, not vector_names)
    arrays = {"A": _build_array(table, header)}
    vector_header = header._replace(index_count=1, symmetry="general", shape=(header.shape[0], 1))
    for name in vector_names:
        table = parse_section(1, header.shape[0], name == vector_names[-1])
        arrays[name] = _build_array(table, vector_header)
    return arrays


def _build_array(table: Any, header: Header) -> Any:
    """Return the array whose entries are the rows of `table`, in the layout of `header`."""
    ones = np.broadcast_to(1.0, len(table))
    value_columns = table[:, header.index_count :]
    values = combine_value_columns(value_columns) if header.value_types else ones.copy()
    if header.index_count:
        rows, columns = table[:, 0], table[:, 1] if header.index_count == 2 else ones
        return expand_symmetry(build_coo(rows, columns, values, header.shape, 1), header.symmetry)
    if header.symmetry == "general":
        return values.reshape(header.shape, order="F")
    first_diagonal = 1 if header.symmetry == "skew-symmetric" else 0
    columns, rows = np.triu_indices(header.shape[0], first_diagonal)
    return expand_symmetry(build_coo(rows, columns, values, header.shape, 0), header.symmetry)
