"""Read MAT-file versions 5 to 7 with SciPy, after validating the tags that SciPy trusts."""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp

from sparsa_linear.files.assembly import Arrays
from sparsa_linear.files.errors import wrap_reader_errors
from sparsa_linear.files.sizes import check_memory, get_file_size

HEADER_SIZE = 128
# Data element types.
PRIMITIVE_TYPES, ARRAY, COMPRESSED = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}, 14, 15
# Array classes.
CELL, STRUCT, OBJECT, CHAR, SPARSE, LAST_NUMERIC, OPAQUE = 1, 2, 3, 4, 5, 15, 17
COMPLEX_FLAG = 0x800
MAX_NESTING_DEPTH = 50


def read_arrays(file: BinaryIO) -> Arrays:
    """Return the numeric variables and struct fields of `file`."""
    from scipy.io import loadmat

    check_memory(get_file_size(file), "the content")
    _validate_variables(memoryview(file.read()))
    file.seek(0)
    with wrap_reader_errors("a variable"):
        variables = loadmat(file, spmatrix=False)
    return {
        path: array
        for name, value in variables.items()
        if not name.startswith("__")
        for path, array in _flatten_variable(name, value)
    }


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the numeric arrays in `value`, with struct fields named `name.field`."""
    if sp.issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
        if all(value.shape):
            yield name, value
    elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _flatten_variable(f"{name}.{field}", value[field].item())


def _validate_variables(data: memoryview) -> None:
    """Raise `ValueError` if a variable in `data` is truncated, malformed or too large."""
    byte_order = "<" if data[126:HEADER_SIZE] == b"IM" else ">"
    offset, total_size = HEADER_SIZE, 0
    while offset != len(data):
        has_tag = offset + 8 <= len(data)
        size = struct.unpack_from(f"{byte_order}I", data, offset + 4)[0] if has_tag else 0
        if offset + 8 + size > len(data):
            raise ValueError(f"it is truncated at byte {len(data):,}")
        variable, section = data[offset : offset + 8 + size], f"the variable at byte {offset:,}"
        if struct.unpack_from(f"{byte_order}I", variable)[0] == COMPRESSED:
            with wrap_reader_errors(section):
                _, declared_size = struct.unpack(f"{byte_order}II", _inflate_element(variable, 8))
            total_size += declared_size
            check_memory(total_size, "the decompressed variables")
            with wrap_reader_errors(section):
                variable = _inflate_element(variable, 8 + declared_size)
        with wrap_reader_errors(section):
            _validate_array(variable[8:], byte_order, 0)
        offset += 8 + size


def _inflate_element(element: memoryview, max_size: int) -> memoryview:
    return memoryview(zlib.decompressobj().decompress(element[8:], max_size))


def _validate_array(data: memoryview, byte_order: str, depth: int) -> None:
    """Raise `ValueError` unless `data` has the subelements that its array class requires."""
    if not (elements := list(_parse_elements(data, byte_order))):
        return
    flags, _ = struct.unpack(f"{byte_order}II", elements[0][1])
    array_class, children = flags & 0xFF, [content for tag, content in elements if tag == ARRAY]
    if CHAR <= array_class <= LAST_NUMERIC:
        expected_count = (6 if array_class == SPARSE else 4) + (1 if flags & COMPLEX_FLAG else 0)
        is_valid = len(elements) == expected_count and not children
    elif array_class in (CELL, STRUCT, OBJECT):
        expected_count = math.prod(np.frombuffer(elements[1][1], f"{byte_order}u4").tolist())
        if array_class != CELL:
            (_, name_length), (_, names) = elements[3:5] if array_class == STRUCT else elements[4:6]
            check_memory(8 * expected_count, "an array of structs")
            expected_count *= len(names) // struct.unpack(f"{byte_order}I", name_length)[0]
        is_valid = len(children) == expected_count
    else:
        is_valid = LAST_NUMERIC < array_class <= OPAQUE and len(children) == 1
    if not is_valid or depth > MAX_NESTING_DEPTH:
        raise ValueError("an array lacks the subelements that its class requires")
    for child in children:
        _validate_array(child, byte_order, depth + 1)


def _parse_elements(data: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and the content of each data element in `data`."""
    offset = 0
    while offset < len(data):
        tag, size = struct.unpack_from(f"{byte_order}II", data, offset)
        start, stride = offset + 8, 8 + size + -size % 8
        if tag >> 16:  # The small element format stores up to four bytes within the tag.
            tag, size, start, stride = tag & 0xFFFF, tag >> 16, offset + 4, 8
        is_known_type = tag in PRIMITIVE_TYPES or tag == ARRAY
        if not is_known_type or start + size > min(len(data), offset + stride):
            raise ValueError("an element has an invalid type or size")
        yield tag, data[start : start + size]
        offset += stride
