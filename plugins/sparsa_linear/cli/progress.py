"""Report compilation and the progress of a solve on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click
from numba.core import event

from sparsa_linear.driver.result import Progress

SPINNER_DELAY_SECONDS = 0.5
LOG_INTERVAL_SECONDS = 5.0


class CompilationListener(event.Listener):
    """Prints one notice if Numba compiles a kernel that its cache lacks."""

    has_compiled = False

    def on_start(self, _: object) -> None:
        if not self.has_compiled:
            self.has_compiled = True
            click.echo(
                "Compiling kernels, which takes some seconds and happens only on first use. "
                "`sparsa warm` does them all at once.",
                err=True,
            )

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def report_compilation() -> Iterator[CompilationListener]:
    with event.install_listener("numba:compile", listener := CompilationListener()):
        yield listener


@contextmanager
def report_progress() -> Iterator[Callable[[Progress], None]]:
    """Yield a callback for `solve` that shows a spinner on a terminal, or else periodic lines."""
    start_time = last_report_time = time.perf_counter()
    spinner: Any = None

    def show_progress(progress: Progress) -> None:
        nonlocal last_report_time, spinner
        current_time, is_terminal = time.perf_counter(), sys.stderr.isatty()
        if current_time - (start_time if is_terminal else last_report_time) < (
            SPINNER_DELAY_SECONDS if is_terminal else LOG_INTERVAL_SECONDS
        ):
            return
        last_report_time, text = current_time, f"{progress.stage}: {progress.step}"
        if progress.iterations:
            text += f", iteration {progress.iterations}, residual {progress.residual:.1e}"
        if not is_terminal:
            click.echo(f"{current_time - start_time:.0f} s, {text}", err=True)
        elif spinner:
            spinner.update(text)
        else:
            from rich.console import Console

            spinner = stack.enter_context(Console(stderr=True).status(text))

    with ExitStack() as stack:
        yield show_progress
