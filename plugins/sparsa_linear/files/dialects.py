"""Determine the delimiter and the decimal mark of a text table, or reject an ambiguous one."""

import csv
import re

from sparsa_linear.files.lines import Line, describe_line

DECIMAL_COMMA_NUMBER = re.compile(r"[-+−]?\d+(,\d+)?([eEdD][-+]?\d+)?")
# No writer gives a number a leading zero, or several digits and no point before an exponent.
DECIMAL_COMMA_EVIDENCE = re.compile(r",0\d|,\d{2,}[eEdD]")
SPACED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}([ \xa0\u202f]\d{3})+([.,]\d+)?")
COMMA_THOUSANDS = re.compile(r"[-+−]?([1-9]\d{0,2}(,\d{3})+|\d{1,3})(\.\d*)?")
GROUPED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,]\d{3})+")


def detect_delimiter(sample: list[Line], heading: str, is_rhs: bool) -> str | None:
    """Return the delimiter of `sample`, which follows the line `heading`. None is whitespace."""
    texts = [re.sub(r'"[^"]*"', "0.0", text) for _, text in sample]
    if any(";" in text for text in texts):
        return ";"
    if len(texts) > 1 and all(map(SPACED_THOUSANDS.fullmatch, texts)):
        raise ValueError(
            f"{describe_line(sample[0])}, where a space may separate thousands or columns. "
            "Write no thousands separator, or separate the columns by tabs"
        )
    comma_lines = [line for line, text in zip(sample, texts, strict=True) if "," in text]
    if not comma_lines or any(re.search(r"\d\s+[-+−]?\d", text) for text in texts):
        return None
    if not all(DECIMAL_COMMA_NUMBER.fullmatch(text) for text in texts):
        if is_rhs and _may_group_thousands(texts, heading):
            raise ValueError(
                f"{describe_line(comma_lines[0])}, where a comma may separate thousands or "
                "columns. Write no thousands separator, or add a header such as `b1,b2` that "
                "names each column"
            )
        return ","
    # Each line is like `1,5`, which is either one number or two.
    if any(map(DECIMAL_COMMA_EVIDENCE.search, texts)):
        return None
    if _names_columns(heading, 2) or (len(comma_lines) == len(texts) == 2 and not is_rhs):
        return ","
    if len(comma_lines) < len(texts) or re.fullmatch(r"[^\s,]+", heading):
        return None
    raise ValueError(
        f"{describe_line(comma_lines[0])}, which may be one number or two. "
        "Write decimal points, or add a header such as `b` or `b1,b2` that names each column"
    )


def _may_group_thousands(texts: list[str], heading: str) -> bool:
    """Return whether each of `texts` may be one number like `1,500.0`, despite `heading`."""
    if len(texts) < 2 or not all(map(COMMA_THOUSANDS.fullmatch, texts)):
        return False
    return not _names_columns(heading, max(text.count(",") for text in texts) + 1)


def _names_columns(heading: str, column_count: int) -> bool:
    """Return whether `heading` is `column_count` CSV cells. `load, kN` is prose, by its space."""
    return len(split_cells(heading, ",")) == column_count and ", " not in heading


def split_cells(text: str, delimiter: str | None) -> list[str]:
    """Return the unquoted cells of the line `text`."""
    if delimiter is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', text)]
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"it is not a table of numbers ({error})") from error
    return [cell.strip() for cell in cells]


def detect_decimal_mark(sample: list[Line], rows: list[list[str]], delimiter: str | None) -> str:
    """Return the decimal mark of `rows`, the cells of `sample`, unless it may group thousands."""
    mark = "," if any("," in cell for row in rows for cell in row) else "."
    marked_cells = [
        (line, cell) for line, row in zip(sample, rows, strict=True) for cell in row if mark in cell
    ]
    if mark == "," and any("." in cell for row in rows for cell in row):
        raise ValueError(
            f"{describe_line(marked_cells[0][0])}, but the table has both commas and points within "
            "its numbers. Write one decimal mark, and no thousands separator"
        )
    may_group_thousands = marked_cells and (mark == "," or delimiter == ";")
    if may_group_thousands and all(GROUPED_THOUSANDS.fullmatch(cell) for _, cell in marked_cells):
        raise ValueError(
            f"{describe_line(marked_cells[0][0])}, where {mark!r} may mark decimals or thousands. "
            "Write no thousands separator, or else a fourth decimal"
        )
    return mark
