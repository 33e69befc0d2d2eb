"""The options and the progress display that the measuring commands share."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from platformdirs import user_cache_path

from sparsa.display.progress import show_progress
from sparsa.measurement.limits import MeasurementLimits
from sparsa_registry import Flowchart, discover

POSITIVE = click.FloatRange(min=0, min_open=True)
FILE = click.Path(dir_okay=False, path_type=Path)


sources_argument = click.argument("sources", metavar="DIRECTORY...", nargs=-1, required=True)


def create_size_option(bound: str, **settings: Any) -> Callable[..., Any]:
    """Return the option `--<bound>-size`, with a further name for each flowchart's `size_noun`."""
    nouns = dict.fromkeys(["size", *(f.size_noun for f in discover().every(Flowchart))])
    return click.option(*(f"--{bound}-{noun}" for noun in nouns), f"{bound}_size", **settings)


def add_measurement_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options behind the parameters `max_size`, `cache`, `jobs` and `limits`."""

    @create_size_option("max", type=POSITIVE, help="Use only the examples below this size.")
    @click.option(
        "--time-limit",
        type=POSITIVE,
        default=MeasurementLimits.timeout_seconds,
        help="Seconds for each episode.",
    )
    @click.option(
        "--memory-limit",
        type=POSITIVE,
        default=MeasurementLimits.memory_bytes >> 30,
        help="GiB for each episode.",
    )
    @click.option(
        "--cache",
        type=click.Path(file_okay=False, path_type=Path),
        default=user_cache_path("sparsa") / "exhaustive",
        help="The directory that caches exhaustive runs.",
    )
    @click.option(
        "--jobs",
        type=click.IntRange(1),
        default=1,
        help="The number of examples to run in parallel, each on its own cores.",
    )
    @functools.wraps(command)
    def call_with_limits(time_limit: float, memory_limit: float, **options: Any) -> None:
        command(limits=MeasurementLimits(time_limit, int(memory_limit * 2**30)), **options)

    return call_with_limits


def collect_with_progress[T](label: str, total: int, items: Iterable[T]) -> list[T]:
    """Return `items` as a list, and show a progress bar while they are produced."""
    results = []
    with show_progress(label, total) as advance:
        for item in items:
            results.append(item)
            advance(item)
    return results
