"""Output for commands: tables for people, and JSON for programs. Plugins may import this."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
"""A click decorator that adds `--json`, as the parameter `as_json`."""


def print_json(report: Any) -> None:
    """Print a report as indented JSON, with null for NaN and infinity.

    Parameters
    ----------
    report : Any
        Nested dicts, lists and scalars.
    """
    click.echo(json.dumps(replace_non_finite(report), indent=2))


def replace_non_finite(value: Any) -> Any:
    """Return `value` with None for each NaN or infinity, which JSON cannot represent."""
    if isinstance(value, dict):
        return {key: replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a table. If the output is not a terminal, each row stays on one line.

    Parameters
    ----------
    headings : Sequence[str]
        The column headings.
    rows : Iterable[Iterable[object]]
        The cells of each row, which are converted with `str`.
    """
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # A row stays on one line for grep.
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
