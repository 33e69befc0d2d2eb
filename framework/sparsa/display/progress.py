"""A progress bar on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

PRINT_INTERVAL_SECONDS = 30


@contextmanager
def show_progress(
    label: str, total: int, is_visible: bool = True
) -> Iterator[Callable[[object], None]]:
    """Yield a function to call after each item. Without a terminal, print periodic lines."""
    console, last_print_time = Console(stderr=True, quiet=not is_visible), time.monotonic()
    # A refresh thread would disturb the timings, and would not survive a fork.
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    bar = Progress(*columns, console=console, auto_refresh=False, disable=not is_visible)
    task = bar.add_task(label, total=total)

    def advance(_: object) -> None:
        nonlocal last_print_time
        bar.update(task, advance=1, refresh=True)
        if (
            not (console.is_terminal or console.is_jupyter)
            and time.monotonic() > last_print_time + PRINT_INTERVAL_SECONDS
        ):
            console.print(bar.get_renderable())
            last_print_time = time.monotonic()

    with bar:
        yield advance
