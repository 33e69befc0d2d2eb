"""Read MAT-file version 7.3, which is HDF5, without opening any external file."""

import math
from typing import Any, BinaryIO

import numpy as np

from sparsa_linear.files.assembly import Arrays, build_csc
from sparsa_linear.files.errors import wrap_reader_errors
from sparsa_linear.files.sizes import check_memory, get_file_size

NUMERIC_CLASSES = {"double", "single", "logical"} | {
    f"{prefix}int{bits}" for prefix in ("", "u") for bits in (8, 16, 32, 64)
}


def read_arrays(file: BinaryIO) -> Arrays:
    """Return the numeric variables and struct fields of `file`."""
    try:
        import h5py
    except ModuleNotFoundError as error:
        raise ValueError(
            "it is a MATLAB 7.3 file, which needs h5py. "
            "Run `pip install h5py`, or save the file again in MATLAB with `save -v7`"
        ) from error

    section = f"the HDF5 content, which ends at byte {get_file_size(file):,},"
    with wrap_reader_errors(section):
        root = h5py.File(file, "r")
    with root:
        with wrap_reader_errors(section):
            # `visititems` follows only hard links, so it never opens another file.
            nodes: dict[str, Any] = {}
            root.visititems(nodes.__setitem__)
            variables = {name: node for name, node in nodes.items() if _is_numeric(name, node)}
            row_counts = {name: node.attrs.get("MATLAB_sparse") for name, node in variables.items()}
            datasets = {
                name: node
                for name, node in nodes.items()
                if isinstance(node, h5py.Dataset)
                and (name in variables or name.rpartition("/")[0] in variables)
            }
            external = [name for name, data in datasets.items() if data.external or data.is_virtual]
            byte_count = sum(
                max(data.dtype.itemsize, 8) * max(data.size, math.prod(data.chunks or ()))
                for data in datasets.values()
            )
        if external:
            raise ValueError(f"{external[0]} is stored in an external file, which is never opened")
        check_memory(byte_count, "the variables")
        with wrap_reader_errors(section):
            values = {name: _read_dataset(dataset) for name, dataset in datasets.items()}
    return {
        # MATLAB is column-major, so HDF5 holds the transpose of a dense array.
        name.replace("/", "."): (
            values[name].T if name in values else _build_sparse(name, row_count, values)
        )
        for name, row_count in row_counts.items()
    }


def _is_numeric(name: str, node: Any) -> bool:
    """Return whether `node` is a non-empty numeric variable outside MATLAB's internal groups."""
    matlab_class = node.attrs.get("MATLAB_class", "")
    matlab_class = matlab_class.decode() if isinstance(matlab_class, bytes) else matlab_class
    return (
        matlab_class in NUMERIC_CLASSES
        and not name.startswith("#")
        and not node.attrs.get("MATLAB_empty")
    )


def _read_dataset(dataset: Any) -> Any:
    values = np.asarray(dataset[()])
    if values.dtype.names == ("real", "imag"):
        return values["real"] + 1j * values["imag"]
    if values.dtype.kind not in "biufc":
        raise ValueError(f"{dataset.name} is not numeric")
    return values


def _build_sparse(name: str, row_count: Any, values: Arrays) -> Any:
    """Return the sparse variable `name` from its datasets. A zero matrix has only `jc`."""
    if f"{name}/jc" not in values or not isinstance(row_count, np.integer):
        raise ValueError(f"the sparse matrix {name} lacks its size or its pointers")
    indptr, indices, data = (
        np.ravel(values.get(f"{name}/{dataset}", [])) for dataset in ("jc", "ir", "data")
    )
    return build_csc(indptr, indices, data, (int(row_count), len(indptr) - 1))
