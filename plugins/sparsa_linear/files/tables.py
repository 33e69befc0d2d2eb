"""Interpret a text table as triplets, an Abaqus matrix, a dense matrix or right-hand sides."""

import re
from typing import Any, BinaryIO

import numpy as np

from sparsa_linear.files import abaqus, triplets
from sparsa_linear.files.assembly import Arrays, is_index_array
from sparsa_linear.files.lines import describe_line
from sparsa_linear.files.table_parser import Table, is_sequential, parse_table

REAL_NAME = re.compile(r"(?i)(.*[_ .])?re(al)?([_ (.].*)?")
LABEL_NAME = re.compile(rf"(?i)|index|idx|id|no\.?|label|(node|dof|row|i){triplets.INDEX_SUFFIX}")


def read_arrays(file: BinaryIO, selector: str, is_rhs: bool) -> Arrays:
    """Return the table of `file`. `selector` is a layout, or a column's name or number."""
    table = parse_table(file, is_rhs)
    layout = selector or ("dense" if is_rhs else _detect_matrix_layout(table))
    if layout in triplets.SELECTORS:
        return {selector or "A": triplets.build_matrix(table, selector)}
    values, names = table.values, table.column_names
    if table.has_short_first_row:
        raise ValueError(f"{describe_line(table.sample[0])}, but must be {values.shape[1]} numbers")
    if layout == "abaqus":
        return {selector or "A": abaqus.build_matrix(values)}
    if selector:
        columns = {str(k): column for k, column in enumerate(values.T, 1)}
        named_columns = {
            name: column for name, column in zip(names, values.T, strict=False) if name
        }
        return {"dense": values} | columns | named_columns
    if is_rhs and len(names) == 2:
        for real, imaginary in (0, 1), (1, 0):
            is_imaginary = triplets.IMAGINARY_NAME.fullmatch(names[imaginary])
            if is_imaginary and REAL_NAME.fullmatch(names[real]):
                return {"A": values[:, real] + 1j * values[:, imaginary]}
    if (is_rhs or names[:1] == [""]) and (label_column := _find_label_column(table)):
        example = 1 if label_column == values.shape[1] else values.shape[1]
        raise ValueError(
            f"column {label_column} may only label the rows. Add :{example} to the file's name to "
            f"take column {example} in the file's order, or :dense to take every column"
        )
    return {"A": values}


def _detect_matrix_layout(table: Table) -> str:
    """Return `dense`, `triplets` or `abaqus`, or raise `ValueError` if two of them are possible."""
    values = table.values[:, 1:] if table.column_names[:1] == [""] else table.values
    row_count, column_count = values.shape
    if abaqus.has_abaqus_layout(values):
        if all(abaqus.EXPORTED_LINE.fullmatch(text) for _, text in table.sample):
            return "abaqus"
        if row_count != column_count:
            raise ValueError(
                f"it may be a dense {row_count} × 5 matrix or an Abaqus export. "
                "Add :dense or :abaqus to the file's name"
            )
    if column_count not in (3, 4):
        return "dense"
    if row_count != column_count or table.has_short_first_row:
        return "triplets"
    if any(map(triplets.ROW_NAME.fullmatch, table.column_names)) and any(
        map(triplets.COLUMN_NAME.fullmatch, table.column_names)
    ):
        return "triplets"
    if not is_index_array(values[:, :2]):
        return "dense"
    raise ValueError(
        f"it may be a dense {row_count} × {row_count} matrix or {row_count} triplets. "
        "Add :dense or :triplets to the file's name"
    )


def _find_label_column(table: Table) -> int | None:
    """Return the one-based number of a column of `table` that may hold row labels, or None."""
    values = table.values
    if min(values.shape) < 2:
        return None
    for k, name in enumerate(table.column_names, 1):
        if LABEL_NAME.fullmatch(name):
            return k
    if _are_unique_indices(values[:, :1]):
        return 1
    # Pairs such as (node, degree of freedom) or (row, column) are labels too.
    if values.shape[1] > 2 and _are_unique_indices(values[:, :2]):
        return 1
    return values.shape[1] if len(values) > 2 and is_sequential(values[:, -1]) else None


def _are_unique_indices(columns: Any) -> bool:
    """Return whether the rows of `columns` are distinct tuples of non-negative integers."""
    return is_index_array(columns) and len(np.unique(columns.real, axis=0)) == len(columns)
