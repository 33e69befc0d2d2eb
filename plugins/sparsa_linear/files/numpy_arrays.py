"""Read NumPy's .npy and .npz, and SciPy's sparse .npz, without unpickling."""

import math
import zipfile
from typing import IO, BinaryIO

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from sparsa_linear.files.assembly import Arrays
from sparsa_linear.files.errors import wrap_reader_errors
from sparsa_linear.files.sizes import check_memory, check_shape, get_file_size


def read_npy(file: BinaryIO) -> Arrays:
    """Return the array of `file` as A."""
    _validate_header(file, get_file_size(file), "the array")
    file.seek(0)
    with wrap_reader_errors("the array"):
        return _filter_numeric({"A": np.load(file, allow_pickle=False)})


def read_npz(file: BinaryIO) -> Arrays:
    """Return the numeric arrays of `file`, or its sparse matrix as A."""
    with wrap_reader_errors(f"the archive, which ends at byte {get_file_size(file):,},"):
        archive = zipfile.ZipFile(file)
    members = archive.infolist()
    if not all(member.filename.endswith(".npy") for member in members):
        raise ValueError("it is a zip archive, but not NumPy's. Extract it, or save it as CSV")
    check_memory(sum(member.file_size for member in members), "the decompressed arrays")
    for member in members:
        # NumPy uses no other method, and `zipfile` decompresses the others without a size limit.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} uses a compression method that NumPy does not")
        with wrap_reader_errors(member.filename):
            stream = archive.open(member)
        _validate_header(stream, member.file_size, member.filename)
    file.seek(0)
    if "format.npy" not in archive.namelist():
        with wrap_reader_errors("an array"), np.load(file, allow_pickle=False) as arrays:
            return _filter_numeric(dict(arrays))
    with wrap_reader_errors("the sparse matrix"):
        A = sp.load_npz(file)
    check_shape(A.shape)
    if A.format == "bsr":
        with wrap_reader_errors("the sparse matrix"):
            A.check_format(full_check=True)
        if (np.diff(A.indptr) < 0).any():
            raise ValueError("its pointers do not increase")
    return _filter_numeric({"A": sp.coo_array(A) if A.format == "coo" else A})


def _validate_header(stream: IO[bytes], stream_size: int, name: str) -> None:
    """Check the size that the header of `stream` declares, which NumPy allocates before reading."""
    with wrap_reader_errors(f"the header of {name}"):
        is_version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError(
            f"{name} holds pickled objects, which are never loaded. "
            "Save a sparse matrix with scipy.sparse.save_npz"
        )
    data_size = math.prod(shape) * dtype.itemsize
    if (expected_size := stream.tell() + data_size) > stream_size:
        raise ValueError(f"{name} is truncated at byte {stream_size:,} of {expected_size:,}")
    check_memory(max(data_size, 8 * math.prod(shape)), name)


def _filter_numeric(arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if array.dtype.kind in "biufc"}
