"""Conversion of older experience logs to the current format."""

from collections.abc import Iterable, Iterator
from typing import Any


def migrate_format_1(lines: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield `lines` with those of format 1 converted to format 2.

    Format 1 has no `batch`: a line belongs to the header before it, which lists all the `names`.
    It has no `done` lines either, since it holds only instances that were fully explored.
    """
    name_count = 0
    for line in lines:
        if "batch" in line:
            yield line
        elif "format" in line:
            name_count = len(line.get("names", ()))
            yield line | {"batch": None}
        else:
            yield {"machine": "", "listed": name_count, "names": [], "batch": None} | line
            yield {"done": line["instance"], "actions": [], "batch": None}
