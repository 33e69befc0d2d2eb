"""Read PETSc's binary format: consecutive big-endian objects, each preceded by a class id."""

from typing import Any, BinaryIO

import numpy as np

from sparsa_linear.files.assembly import Arrays, build_csc, name_by_position
from sparsa_linear.files.scalar_types import is_probably_complex64
from sparsa_linear.files.sizes import check_memory, check_shape, get_file_size

CLASS_IDS = MATRIX, VECTOR, INDEX_SET = 1211216, 1211214, 1211218
DENSE_MARKER = -1  # Stored in place of the entry count.
# The file does not record its scalar type, so a selector may state it.
SCALAR_TYPES = {"float32": ">f4", "float64": ">f8", "complex64": ">c8", "complex128": ">c16"}


def detect_index_type(head: bytes) -> str | None:
    """Return the index dtype of the object at the start of `head`, or None if there is none."""
    return next((f">i{size}" for size in (4, 8) if int.from_bytes(head[:size]) in CLASS_IDS), None)


def read_arrays(file: BinaryIO, selector: str, is_rhs: bool) -> Arrays:
    """Return the objects of `file` as A, A2, b, b2 and so on. `selector` may be a scalar type."""
    check_memory(get_file_size(file), "the content")
    reader = _BinaryReader(file.read(), SCALAR_TYPES.get(selector))
    matrices: list[Any] = []
    vectors: list[Any] = []
    while reader.offset < len(reader.data):
        class_id, row_count = reader.read_indices(2, "header").tolist()
        if class_id not in CLASS_IDS:
            raise reader.build_error(f"it is corrupt: no header ends at byte {reader.offset:,}")
        check_shape((row_count,))
        if class_id == MATRIX:
            matrices.append(_read_matrix(reader, row_count))
        elif class_id == VECTOR:
            # A complex b that is truncated at its midpoint has the size of a real one.
            is_complex = not vectors and any(A.dtype.kind == "c" for A in matrices)
            vectors.append(reader.read_scalars(row_count, "vector", is_complex))
        else:
            reader.read_indices(row_count, "index set")
    if is_probably_complex64(reader.inferred_doubles):
        raise ValueError(
            "its values look like single-precision complex numbers, but PETSc does not record the "
            "scalar type. Add :complex64 or :float64 to the file's name"
        )
    arrays = name_by_position(matrices, vectors)
    if arrays and selector in SCALAR_TYPES:
        arrays[selector] = (vectors + matrices if is_rhs else matrices + vectors)[0]
    return arrays


class _BinaryReader:
    """Reads consecutive arrays from the bytes of a file."""

    def __init__(self, data: bytes, scalar_type: str | None) -> None:
        self.data, self.offset, self.scalar_type = data, 0, scalar_type
        self.index_type = np.dtype(detect_index_type(data))
        self.inferred_doubles: list[Any] = []
        """The arrays that were read as float64 without a stated scalar type."""

    def read_indices(self, count: int, section: str) -> Any:
        return self._read_array(count, self.index_type, section)

    def read_scalars(self, count: int, section: str, is_complex: bool = False) -> Any:
        """Read `count` scalars. Real ones end at the end of the file, or at the next object."""
        if self.scalar_type:
            return self._read_array(count, np.dtype(self.scalar_type), section)
        end = self.offset + 8 * count
        is_boundary = end == len(self.data) or detect_index_type(self.data[end : end + 8])
        if is_complex or not is_boundary:
            return self._read_array(count, np.dtype(">c16"), section)
        values = self._read_array(count, np.dtype(">f8"), section)
        self.inferred_doubles.append(values)
        return values

    def build_error(self, cause: str) -> ValueError:
        hint = ". If PETSc was built in single precision, add :float32 to the file's name"
        return ValueError(cause if self.scalar_type else cause + hint)

    def _read_array(self, count: int, dtype: np.dtype[Any], section: str) -> Any:
        start = self.offset
        self.offset += count * dtype.itemsize
        if self.offset > len(self.data):
            raise self.build_error(f"it is truncated at byte {len(self.data):,}, in the {section}")
        return np.frombuffer(self.data, dtype, count, start).astype(dtype.newbyteorder("="))


def _read_matrix(reader: _BinaryReader, m: int) -> Any:
    """Read a matrix of `m` rows, starting after its row count."""
    n, entry_count = reader.read_indices(2, "header").tolist()
    check_shape((m, n), m * n if entry_count == DENSE_MARKER else entry_count)
    if entry_count == DENSE_MARKER:
        return reader.read_scalars(m * n, "values").reshape(m, n)
    indptr = np.append(0, reader.read_indices(m, "row lengths").cumsum())
    columns = reader.read_indices(entry_count, "column indices")
    return build_csc(indptr, columns, reader.read_scalars(entry_count, "values"), (n, m)).T
