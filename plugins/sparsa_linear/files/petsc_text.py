"""Read the text that PETSc's MatView and VecView print, in the default and MATLAB formats."""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from sparsa_linear.files.assembly import Arrays, build_coo, combine_value_columns, name_by_position
from sparsa_linear.files.lines import Line, describe_line, parse_rows, read_lines
from sparsa_linear.files.sizes import check_memory, get_file_size

SIGNATURE = re.compile(
    r"(?m)^[ %]*(Mat|Vec) Object:|^% Size = \d+ \d+\s+% Nonzeros = \d+\s+zzz = |\Arow 0: *\(\d+,"
)
OBJECT_HEADER = re.compile(r"[ %]*(Mat|Vec) Object:")
METADATA = re.compile(r"%|type: |Process \[\d+\]$|\S+ = (zeros|spconvert)\(")
SPARSE_ROW = re.compile(r"row (\d+):((?:\s*\(\d+, [^()]+\))*)")
TEXT_MEMORY_FACTOR = 4  # The lines are held as Python strings, which are larger than their bytes.


def read_arrays(file: BinaryIO) -> Arrays:
    """Return the objects of `file` as A, A2, b, b2 and so on."""
    check_memory(TEXT_MEMORY_FACTOR * get_file_size(file), "the text")
    matrices, vectors = [], []
    for is_vector, metadata, body in _split_objects(read_lines(file)):
        if is_vector:
            vectors.append(_parse_dense(_strip_brackets(body)))
        else:
            matrices.append(_parse_matrix(metadata, body))
    return name_by_position(matrices, vectors)


def _split_objects(lines: Iterator[Line]) -> Iterator[tuple[bool, str, list[Line]]]:
    """Yield for each object in `lines` whether it is a vector, its metadata and its data lines."""
    is_vector, metadata, body = False, list[str](), list[Line]()
    for line in lines:
        header = OBJECT_HEADER.match(line[1])
        if body and (header or line[1].startswith("% Size")):
            yield is_vector, "\n".join(metadata), body
            is_vector, metadata, body = False, [], []
        if header:
            is_vector = header[1] == "Vec"
        elif METADATA.match(line[1]):
            metadata.append(line[1])
        else:
            body.append(line)
    if not body:
        raise ValueError("its last object has no values. It is truncated, or is a summary view")
    yield is_vector, "\n".join(metadata), body


def _strip_brackets(body: list[Line]) -> list[Line]:
    """Return the lines between `name = [` and `];`, or all of `body` in the default format."""
    if not body[0][1].endswith("= ["):
        return body
    if body[-1][1] != "];":
        raise ValueError(f"it is truncated: {describe_line(body[-1])}, but must be '];'")
    return body[1:-1]


def _parse_matrix(metadata: str, body: list[Line]) -> Any:
    if body[0][1].startswith("row "):
        if "sbaij" in metadata:
            raise ValueError(
                "the default view of an SBAIJ matrix omits its lower triangle. "
                "Save it with PETSc's binary or ascii_matlab viewer"
            )
        return _parse_sparse_rows(body)
    size = re.search(r"% Size = (\d+) (\d+)", metadata)
    allocation = re.search(r"zzz = zeros\((\d+),([34])\)", metadata)
    if not (size and allocation):
        return _parse_dense(_strip_brackets(body))
    table = parse_rows(_strip_brackets(body), int(allocation[2]))
    values = combine_value_columns(table[:, 2:])
    return build_coo(table[:, 0], table[:, 1], values, (int(size[1]), int(size[2])), 1).tocsr()


def _parse_sparse_rows(body: list[Line]) -> Any:
    """Parse lines such as `row 0: (0, 4.)  (1, -1.)`, which do not state the column count."""

    def list_entries() -> Iterator[Line]:
        for row, line in enumerate(body):
            match = SPARSE_ROW.fullmatch(line[1])
            if not match or match[1] != str(row):
                raise ValueError(f"{describe_line(line)}, but must be like 'row {row}: (0, 1.5)'")
            for column, value in re.findall(r"\((\d+), ([^()]+)\)", match[2]):
                yield line[0], f"{row} {column} {value}"

    table = _parse_scalars(list(list_entries()), 3)
    rows, columns = table[:, :2].real.T
    shape = len(body), max(len(body), int(np.max(columns, initial=0)) + 1)
    return build_coo(rows, columns, table[:, 2], shape, 0).tocsr()


def _parse_dense(lines: list[Line]) -> Any:
    if not lines:
        raise ValueError("it holds an empty array")
    return _parse_scalars(lines, len(_join_complex_parts(lines[0][1]).split()))


def _parse_scalars(lines: list[Line], column_count: int) -> Any:
    """Parse `lines` of real numbers, or of complex ones such as `1. - 2. i`."""
    if not any(re.search(r"[\d.] ?i\b", text) for _, text in lines):
        return parse_rows(lines, column_count)
    joined = ((line_number, _join_complex_parts(text)) for line_number, text in lines)
    return parse_rows(joined, column_count, dtype=complex)


def _join_complex_parts(text: str) -> str:
    """Remove the spaces within each complex number of `text`."""
    return re.sub(r" ([-+]) (\S+?) ?i\b", r"\1\2i", text).replace("+-", "-")
