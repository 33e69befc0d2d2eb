"""Detect a file's format from its content, since extensions such as .mat are ambiguous."""

import io
from typing import BinaryIO

from sparsa_linear.files import (
    archives,
    harwell_boeing,
    hypre,
    matlab,
    matlab_hdf5,
    matrix_market,
    numpy_arrays,
    octave,
    petsc_binary,
    petsc_text,
    tables,
)
from sparsa_linear.files.assembly import Arrays

HEAD_SIZE = 4096
# Bytes 124 to 127 of a MAT-file: the version and the byte-order mark, in either byte order.
MATLAB_5_VERSION = b"\0\1IM", b"\1\0MI"
MATLAB_7_3_VERSION = b"\0\2IM", b"\2\0MI"
TEXT_READERS = (
    (matrix_market.SIGNATURE, matrix_market.read_arrays),
    (harwell_boeing.SIGNATURE, harwell_boeing.read_arrays),
    (petsc_text.SIGNATURE, petsc_text.read_arrays),
    (octave.SIGNATURE, octave.read_arrays),
    (hypre.MATRIX_SIGNATURE, hypre.read_matrix),
    (hypre.VECTOR_SIGNATURE, hypre.read_vector),
)


def read_arrays(file: BinaryIO, selector: str, is_rhs: bool) -> Arrays:
    """Return the arrays of `file`. `selector` is the text after the colon in its name."""
    if _read_head(file)[257:262] == b"ustar":
        return archives.read_arrays(file, selector, lambda member: _read_single(member, "", is_rhs))
    return _read_single(file, selector, is_rhs)


def _read_single(file: BinaryIO, selector: str, is_rhs: bool) -> Arrays:
    """Return the arrays of `file`, which is not a tar archive."""
    head = _read_head(file)
    if head.startswith(b"\x93NUMPY"):
        return numpy_arrays.read_npy(file)
    if head.startswith(b"PK\x03\x04"):
        return numpy_arrays.read_npz(file)
    if head[124:128] in MATLAB_7_3_VERSION or head.startswith(b"MATLAB 7.3"):
        return matlab_hdf5.read_arrays(file)
    if head[124:128] in MATLAB_5_VERSION or head.startswith(b"MATLAB 5.0"):
        return matlab.read_arrays(file)
    if petsc_binary.detect_index_type(head):
        return petsc_binary.read_arrays(file, selector, is_rhs)
    if b"\0" in head:
        raise ValueError(
            "it is not Matrix Market, Harwell-Boeing, MATLAB, PETSc, NumPy or a table of numbers. "
            "If it is text, save it as UTF-8"
        )
    text = io.TextIOWrapper(io.BytesIO(head), "utf-8-sig", "replace").read()
    for signature, read_text in TEXT_READERS:
        if signature.search(text):
            return read_text(file)
    return tables.read_arrays(file, selector, is_rhs)


def _read_head(file: BinaryIO) -> bytes:
    head = file.read(HEAD_SIZE)
    file.seek(0)
    return head
