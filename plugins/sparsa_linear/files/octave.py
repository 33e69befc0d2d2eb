"""Read Octave's text format: for each variable, `# keyword: value` lines and then its data."""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from sparsa_linear.files.assembly import Arrays, build_coo, combine_value_columns
from sparsa_linear.files.lines import Line, parse_rows, read_lines
from sparsa_linear.files.sizes import check_memory, check_shape, get_file_size

SIGNATURE = re.compile(r"(?m)^# name: .*\n# type: ")
KEYWORD = re.compile(r"# (\w+): (.*)")
MATRIX_TYPE = re.compile(r"(global )?(sparse |float )?(complex |bool )?matrix")
IGNORED_TYPE = re.compile(r".*(scalar|string|bool|null_matrix)")
TEXT_MEMORY_FACTOR = 4  # The lines are held as Python strings, which are larger than their bytes.


def read_arrays(file: BinaryIO) -> Arrays:
    """Return the sparse and dense matrices of `file` by name."""
    check_memory(TEXT_MEMORY_FACTOR * get_file_size(file), "the text")
    return {
        keywords["name"]: _parse_matrix(keywords, body)
        for keywords, body in _split_variables(read_lines(file))
        if not IGNORED_TYPE.fullmatch(keywords.get("type", ""))
    }


def _split_variables(lines: Iterator[Line]) -> list[tuple[dict[str, str], list[Line]]]:
    """Return the keywords and the data lines of each variable in `lines`."""
    variables: list[tuple[dict[str, str], list[Line]]] = []
    for line in lines:
        keyword = KEYWORD.fullmatch(line[1])
        if keyword and keyword[1] == "name":
            variables.append(({}, []))
        if variables and keyword:
            variables[-1][0][keyword[1]] = keyword[2]
        elif variables and not line[1].startswith("#"):
            variables[-1][1].append(line)
    return variables


def _parse_matrix(keywords: dict[str, str], body: list[Line]) -> Any:
    name, octave_type = keywords["name"], keywords.get("type", "")
    is_sparse, part_count = "sparse" in octave_type, 2 if "complex" in octave_type else 1
    sizes = [keywords.get(key, "") for key in ("rows", "columns", "nnz" if is_sparse else "rows")]
    if not MATRIX_TYPE.fullmatch(octave_type) or not all(map(str.isdecimal, sizes)):
        raise ValueError(
            f"{name} has the type {octave_type!r}, or lacks its size. Of Octave's text format, "
            "only 2-D matrices are read. Save it again with `save -v7`"
        )
    m, n, line_count = map(int, sizes)
    check_shape((m, n), line_count)
    if len(body) != line_count:
        raise ValueError(
            f"{name} declares {line_count:,} lines, but has {len(body):,}. It may be truncated"
        )
    # A complex value is written as (real,imaginary).
    lines = ((k, re.sub(r"\((\S+),(\S+)\)", r"\1 \2", text)) for k, text in body)
    if not is_sparse:
        table = parse_rows(lines, part_count * n)
        return combine_value_columns(table.reshape(-1, part_count)).reshape(m, n)
    table = parse_rows(lines, 2 + part_count)
    values = combine_value_columns(table[:, 2:])
    return build_coo(table[:, 0], table[:, 1], values, (m, n), 1).tocsr()
