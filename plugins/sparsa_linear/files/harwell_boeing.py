"""Read Harwell-Boeing and Rutherford-Boeing files (Duff, Grimes and Lewis, 1992 and 1997).

SciPy's reader supports only real unsymmetric files with no right-hand side and simple formats.
"""

import re
from typing import Any, BinaryIO

import numpy as np

from sparsa_linear.files.assembly import Arrays, Shape, build_csc, expand_symmetry
from sparsa_linear.files.fortran_format import parse_format, parse_real
from sparsa_linear.files.sizes import check_memory, check_shape, get_file_size

SIGNATURE = re.compile(r"(?i)\A.*\n[ \d]+\n *[rcipq][surhz][ae] +\d+ +\d+ +\d")
SYMMETRIES = {"s": "symmetric", "h": "hermitian", "z": "skew-symmetric"}


def read_arrays(file: BinaryIO) -> Arrays:
    """Return the matrix of `file` as A, and its right-hand sides, if any, as b."""
    check_memory(get_file_size(file), "the text")
    reader = _RecordReader(file.read())
    _, count_line, size_line, format_line = reader.read_lines(4, "header")
    if not (sizes := re.match(rb"(?i) *([a-z]{3}) +(\d+) +(\d+) +(\d+)\b", size_line)):
        raise ValueError("line 3 must give the type and the row, column and entry counts")
    value_type, symmetry, storage = tuple(sizes[1].decode().lower())
    m, n, entry_count = map(int, sizes.groups()[1:])
    if storage == "e":
        raise ValueError("it holds unassembled finite elements. Save the assembled matrix")
    check_shape((m, n), entry_count)
    formats = re.findall(rb"\((?:[^()]|\([^()]*\))*\)", format_line.upper().replace(b" ", b""))
    formats += [b""] * 4
    has_rhs = any(count.strip(b"0") for count in count_line.split()[4:5])
    rhs_line = reader.read_lines(1, "header")[0] if has_rhs else b""
    A = reader.read_matrix((m, n), entry_count, value_type, *formats[:3])
    arrays = {"A": expand_symmetry(A.tocoo(), SYMMETRIES.get(symmetry, "general")).tocsr()}
    if has_rhs:
        arrays["b"] = _read_rhs(reader, rhs_line, m, "c" if value_type == "c" else "r", formats)
    return arrays


class _RecordReader:
    """Reads the lines of a file in order, as fixed-width Fortran records."""

    def __init__(self, text: bytes) -> None:
        self.lines, self.line_number = text.splitlines(), 0
        self.has_final_newline = text.endswith((b"\n", b"\r"))

    def read_lines(self, count: int, section: str) -> list[bytes]:
        self.line_number += count
        if self.line_number > len(self.lines):
            raise self._build_truncation_error(section)
        return self.lines[self.line_number - count : self.line_number]

    def read_matrix(self, shape: Shape, entry_count: int, value_type: str, *formats: bytes) -> Any:
        indptr = self._read_numbers(shape[1] + 1, formats[0], "column pointers", is_integer=True)
        rows = self._read_numbers(entry_count, formats[1], "row indices", is_integer=True)
        values = self.read_values(entry_count, value_type, formats[2], "values")
        return build_csc(indptr - 1, rows - 1, values, shape)

    def read_values(self, count: int, value_type: str, specification: bytes, section: str) -> Any:
        if value_type in "pq":
            return np.ones(count)
        if value_type == "c":
            return self._read_numbers(2 * count, specification, section).view(complex)
        return self._read_numbers(count, specification, section)

    def _read_numbers(
        self, count: int, specification: bytes, section: str, is_integer: bool = False
    ) -> Any:
        if not (record_format := parse_format(specification)):
            raise ValueError(f"line 4 gives no Fortran format for the {section}, such as (4E20.12)")
        if count > (len(self.lines) - self.line_number) * len(record_format.first_record):
            raise self._build_truncation_error(section)
        numbers: list[float] = []
        while len(numbers) < count:
            fields = record_format.later_records if numbers else record_format.first_record
            fields = fields[: count - len(numbers)]
            (line,) = self.read_lines(1, section)
            is_unterminated = self.line_number == len(self.lines) and not self.has_final_newline
            if is_unterminated and len(line) < fields[-1].start + fields[-1].width:
                raise self._build_truncation_error(section)
            # Fields may be adjacent, but some writers ignore the widths that they declare.
            if len(texts := line.split()) != len(fields):
                texts = [line[field.start : field.start + field.width] for field in fields]
            try:
                numbers += map(
                    float, map(int, texts) if is_integer else map(parse_real, texts, fields)
                )
            except (ValueError, OverflowError) as error:
                raise ValueError(
                    f"line {self.line_number:,} must hold {len(fields)} of the {section}, "
                    f"in the format {specification.decode('ascii', 'replace')}"
                ) from error
        return np.array(numbers, float)

    def _build_truncation_error(self, section: str) -> ValueError:
        return ValueError(f"it is truncated at line {len(self.lines):,}, in the {section}")


def _read_rhs(
    reader: _RecordReader, rhs_line: bytes, row_count: int, value_type: str, formats: list[bytes]
) -> Any:
    """Read the full (F) or sparse (M) right-hand sides that `rhs_line` describes."""
    match = re.match(rb"(?i) *([FM])[A-Z ]*(\d{1,14})(?: +(\d{1,14}))?", rhs_line)
    if not match:
        raise ValueError("line 5 must describe the right-hand sides, as in 'F 1'")
    rhs_count, rhs_format = int(match[2]), formats[3] or formats[2]
    if match[1].upper() == b"M":
        shape, entry_count = (row_count, rhs_count), int(match[3] or 0)
        return reader.read_matrix(shape, entry_count, value_type, *formats[:2], rhs_format)
    values = reader.read_values(row_count * rhs_count, value_type, rhs_format, "right-hand sides")
    return values.reshape(rhs_count, row_count).T
