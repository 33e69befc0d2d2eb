"""Parse Fortran format specifications, such as `(1P,4(1X,D19.12))`, and the fields they define."""

import re
from typing import NamedTuple

MAX_DESCRIPTOR_COUNT = 10_000  # Bounds the expansion of nested repeat counts.
TOKEN = re.compile(
    rb"(?P<scale>[-+]?\d{1,2})P"
    rb"|(?P<repeat>\d{0,4})(?:(?P<group>\()|(?P<skip>X)"
    rb"|(?:I|E[SN]?|[DFG])(?P<width>[1-9]\d?)(?:\.(?P<decimals>\d{1,2}))?(?:E\d)?)"
    rb"|(?P<end>\))|,|(?P<invalid>.)"
)


class Field(NamedTuple):
    start: int
    width: int
    decimals: int
    scale: int


class Format(NamedTuple):
    first_record: list[Field]
    later_records: list[Field]
    """Fortran restarts each later record at the last top-level group, if there is one."""


def parse_format(specification: bytes) -> Format | None:
    """Return the fields of the upper-case `specification`, or None if it is unsupported."""
    groups: list[tuple[int, list[re.Match[bytes]]]] = [(1, [])]
    restart_index = 0
    for token in TOKEN.finditer(specification[1:-1]):
        repeat_count, descriptors = int(token["repeat"] or 1), [token]
        if token["invalid"] or (token["end"] and len(groups) == 1):
            return None
        if token["group"]:
            if len(groups) == 1:
                restart_index = len(groups[0][1])
            groups.append((repeat_count, []))
            continue
        if token["end"]:
            repeat_count, descriptors = groups.pop()
        if len(groups[-1][1]) + repeat_count * len(descriptors) > MAX_DESCRIPTOR_COUNT:
            return None
        groups[-1][1].extend(descriptors * repeat_count)
    descriptors = groups[0][1]
    first_record, scale = _locate_fields(descriptors, 0)
    later_records, _ = _locate_fields(descriptors[restart_index:], scale)
    return Format(first_record, later_records) if later_records and len(groups) == 1 else None


def _locate_fields(descriptors: list[re.Match[bytes]], scale: int) -> tuple[list[Field], int]:
    """Return the fields of `descriptors` under the initial `scale`, and the final scale factor."""
    fields, offset = [], 0
    for descriptor in descriptors:
        if descriptor["scale"]:
            scale = int(descriptor["scale"])
        elif descriptor["skip"]:
            offset += 1
        elif descriptor["width"]:
            width = int(descriptor["width"])
            fields.append(Field(offset, width, int(descriptor["decimals"] or 0), scale))
            offset += width
    return fields, scale


def parse_real(text: bytes, field: Field) -> float:
    """Parse `text` as Fortran does: blanks are ignored, and an exponent has E, D or no letter."""
    text = text.upper().replace(b"D", b"E").replace(b" ", b"")
    if b"E" not in text:
        text, exponent_count = re.subn(rb"(?<=[\d.])(?=[-+])", b"E", text)
        text += b"" if exponent_count else b"E%d" % -field.scale
    value = float(text)
    if value and field.decimals and b"." not in text:
        raise ValueError("Fortran would insert a decimal point that the writer may not intend")
    return value
