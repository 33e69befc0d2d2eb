"""Select the matrix and the right-hand side among the arrays of a file."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsa_linear.files.assembly import Arrays, build_csc
from sparsa_linear.files.compression import decompress_file
from sparsa_linear.files.detection import read_arrays
from sparsa_linear.files.gallery import build_example
from sparsa_linear.files.sizes import check_memory, check_shape

Source = str | os.PathLike[str]
RHS_NAMES = "b", "rhs", "B", "RHS", "f", "F"
MAX_LISTED_NAMES = 20


def read(path: Source, rhs: Source | None = None) -> tuple[Any, Any]:
    """Read a linear system. The format is detected from the content.

    Parameters
    ----------
    path : str or path-like
        The matrix file. `"model.mat:K"` selects one of several arrays, and `"gallery:NAME"` is a
        built-in example.
    rhs : str or path-like, optional
        The file to read b from. By default, b is the right-hand side stored with the matrix.

    Returns
    -------
    A : scipy.sparse.sparray
        The matrix, as float64 or complex128.
    b : numpy.ndarray or None
        A vector, or one column for each right-hand side. None if the file has none.

    Raises
    ------
    ValueError
        If a file is invalid, ambiguous or too large.
    """
    if os.fspath(path).startswith("gallery:"):
        A, b = build_example(os.fspath(path).removeprefix("gallery:")), None
    else:
        with _open_arrays(path, is_rhs=False) as (arrays, file_path, name):
            name = name or _require_unique(_list_matrix_names(arrays), "the matrix", file_path)
            A = _convert_matrix(arrays[name])
            rhs_name = None if rhs else _find_matching_rhs(name, arrays, A.shape[0])
            b = _convert_rhs(arrays[rhs_name], A.shape[0]) if rhs_name else None
    return A, _read_rhs(rhs, A.shape[0]) if rhs else b


def read_matrices(path: Path) -> dict[str, Any]:
    """Return every matrix in `path`, keyed by the source that `read` accepts for it."""
    with _open_arrays(path, is_rhs=False) as (arrays, file_path, _):
        names = _list_matrix_names(arrays)
        return {
            f"{file_path}:{name}" if len(names) > 1 else file_path: _convert_matrix(arrays[name])
            for name in names
            if arrays[name].ndim == 2
        }


def split_source(source: Source) -> tuple[str, str]:
    """Return the path and the selector of a `source` such as `model.mat:K`."""
    text = os.fspath(source)
    path, _, selector = text.rpartition(":")
    return (path, selector) if not os.path.exists(text) and os.path.isfile(path) else (text, "")


def _read_rhs(source: Source, row_count: int) -> Any:
    with _open_arrays(source, is_rhs=True) as (arrays, path, name):
        if not name:
            named = [name for name in arrays if name in ("b", "Problem.b")]
            compatible = [name for name in arrays if _has_rhs_shape(arrays[name], row_count)]
            name = _require_unique(named or compatible or [*arrays], "the right-hand side", path)
        return _convert_rhs(arrays[name], row_count)


@contextmanager
def _open_arrays(source: Source, is_rhs: bool) -> Iterator[tuple[Arrays, str, str]]:
    """Yield the arrays, the path and the selector of `source`, and add the path to any error."""
    path, selector = split_source(source)
    with Path(path).open("rb") as file:
        try:
            arrays = read_arrays(decompress_file(file), selector, is_rhs)
            if not arrays:
                raise ValueError("it holds no numeric array")
            if selector and selector not in arrays:
                raise ValueError(f"it holds no {selector!r}. Choose from: {_format_names(arrays)}")
            yield arrays, path, selector
        except ValueError as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise ValueError(f"Cannot read {path}: {cause}.") from error
        except MemoryError as error:
            raise ValueError(f"Cannot read {path}: it needs more memory than is free.") from error


def _list_matrix_names(arrays: Arrays) -> list[str]:
    """Return the names of the square `arrays`, or else of the 2-D ones, or else of all."""
    if "Problem.A" in arrays:  # SuiteSparse stores auxiliary matrices beside it.
        return ["Problem.A"]
    names = [name for name in arrays if name != "b"] or ["b"]
    matrices = [name for name in names if arrays[name].ndim == 2 and min(arrays[name].shape) > 1]
    square_matrices = [name for name in matrices if len(set(arrays[name].shape)) == 1]
    return square_matrices or matrices or names


def _find_matching_rhs(matrix_name: str, arrays: Arrays, row_count: int) -> str | None:
    """Return the name of the array beside `matrix_name` that is named as a right-hand side."""
    struct_name, dot, _ = matrix_name.rpartition(".")
    for field in RHS_NAMES:
        name = struct_name + dot + field
        is_candidate = name in arrays and name != matrix_name
        if is_candidate and (field == "b" or _has_rhs_shape(arrays[name], row_count)):
            return name
    return None


def _has_rhs_shape(array: Any, row_count: int) -> bool:
    """Return whether `array` is a row of `row_count` values, or as many rows and not square."""
    return array.shape == (1, row_count) or (
        array.shape[:1] == (row_count,) and array.shape != (row_count, row_count)
    )


def _require_unique(names: list[str], role: str, path: str) -> str:
    """Return the only one of `names`, or raise `ValueError` that says how to select one."""
    if len(names) > 1:
        raise ValueError(
            f"any of {_format_names(names)} could be {role}. Pass one, as in {path}:{names[0]}"
        )
    return names[0]


def _format_names(names: Collection[str]) -> str:
    ellipsis = ", …" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(list(names)[:MAX_LISTED_NAMES]) + ellipsis


def _convert_to_double(array: Any) -> Any:
    """Return `array` as a validated 2-D array of float64 or complex128."""
    if array.ndim > 2:
        raise ValueError(f"the array has {array.ndim} dimensions, but a matrix has two")
    if array.ndim < 2:
        array = array.reshape(-1, 1)
    check_shape(array.shape)
    if getattr(array, "format", None) in ("csr", "csc"):
        # Compiled code dereferences these indices without bounds checks.
        shape = array.shape if array.format == "csc" else array.shape[::-1]
        build_csc(array.indptr, array.indices, array.data, shape)
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False)


def _convert_matrix(array: Any) -> Any:
    """Return `array` as CSR. COO is kept, since sorting would slow large Matrix Market files."""
    A = _convert_to_double(array)
    if getattr(A, "format", None) != "coo":
        A = sp.csr_array(A)
        A.sum_duplicates()
    if np.count_nonzero(A.data) < len(A.data):
        A.eliminate_zeros()
    return A


def _convert_rhs(array: Any, row_count: int) -> Any:
    """Return `array` as a dense vector, or with a column for each right-hand side."""
    b = _convert_to_double(array)
    if sp.issparse(b):
        check_memory(b.dtype.itemsize * b.shape[0] * b.shape[1], "the right-hand side")
        b = b.toarray()
    return b.ravel() if b.shape[1] == 1 or b.shape == (1, row_count) else b
