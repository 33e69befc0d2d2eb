"""`sparsa warm`."""

import time

import click
from rich.console import Console
from rich.progress import track

from sparsa.cli.output import json_option, print_json
from sparsa_linear.training.precompile import list_sample_routes, run_sample_routes


@click.command()
@json_option
def warm(as_json: bool) -> None:
    """Compile every kernel ahead of time, for real and complex input."""
    start = time.perf_counter()
    jobs = [
        (routes, is_complex) for is_complex in (False, True) for _, routes in list_sample_routes()
    ]
    # In one process: Numba's cache can lose an entry when two write it at once.
    for job in track(jobs, "Compiling", console=Console(stderr=True), transient=True):
        run_sample_routes(*job)
    seconds = time.perf_counter() - start
    if as_json:
        print_json({"seconds": seconds})
    else:
        click.echo(f"Every kernel for linear systems is compiled ({seconds:.0f} s).")
