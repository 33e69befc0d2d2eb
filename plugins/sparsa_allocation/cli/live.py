"""The commands that read Prometheus: `import` and `serve`."""

import importlib.util
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click

from sparsa import check_writable
from sparsa.cli.output import json_option, print_json
from sparsa_allocation.cli.options import (
    FILE_PATH,
    fleet_argument,
    policy_option,
    print_note,
    prometheus_option,
)
from sparsa_allocation.inputs.fleet import Fleet, read_fleet
from sparsa_allocation.inputs.units import MAX_EPOCH_SECONDS, parse_duration


def read_live_fleet(path: Path, prometheus: str | None) -> Fleet:
    """Read the fleet at `path`, with `prometheus` as its URL if that is given."""
    if not all(map(importlib.util.find_spec, ("aiohttp", "prometheus_client"))):
        raise ValueError("This command needs the serve extra: pip install 'sparsa[serve]'.")
    fleet = read_fleet(path)
    return replace(fleet, prometheus=prometheus or fleet.prometheus)


def parse_time(text: str, option: str) -> float:
    """Convert `text`, an ISO date, epoch time or age, to seconds since 1970.

    `option` names the command-line option in the error message.
    """
    try:
        if text[:1].isdigit() and text[-1].isalpha() and text[-1] not in "zZ":
            return time.time() - parse_duration(text)
        if text.replace(".", "", 1).isdigit():
            return float(text) / (1 if float(text) < MAX_EPOCH_SECONDS else 1000)
        date = datetime.fromisoformat(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except ValueError:
        raise ValueError(
            f'{option} is "{text}". Give an ISO date, seconds since 1970, or an age such as 9d.'
        ) from None


@click.command("import")
@fleet_argument
@click.option("--start", default="9d", show_default=True, help="An ISO date, epoch seconds or age.")
@click.option("--end", default="0s", help="In the format of --start. The default is now.")
@click.option("-o", "--output", type=FILE_PATH, required=True, help="The log to write.")
@prometheus_option
@json_option
def run_import(
    fleet_file: Path, start: str, end: str, output: Path, prometheus: str | None, as_json: bool
) -> None:
    """Build a log from Prometheus, with the fleet's queries."""
    check_writable(output, fleet_file)
    fleet = read_live_fleet(fleet_file, prometheus)
    import asyncio

    from sparsa_allocation.inputs.log import write_log
    from sparsa_allocation.live.prometheus import REQUIRED_COLUMNS, import_log

    log = asyncio.run(
        import_log(fleet, parse_time(start, "--start"), parse_time(end, "--end"), print_note)
    )
    write_log(log, output)
    incomplete_count = len(log) - len(log.dropna(subset=list(REQUIRED_COLUMNS)))
    if as_json:
        print_json({"log": str(output), "rows": len(log), "incomplete": incomplete_count})
    else:
        click.echo(
            f"Wrote {len(log)} rows to {output}, of which {incomplete_count} lack a reading."
        )


@click.command("serve")
@fleet_argument
@policy_option
@prometheus_option
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=9740, show_default=True)
def run_serve(fleet_file: Path, policy: str, prometheus: str | None, host: str, port: int) -> None:
    """Read Prometheus each interval, and publish the decision as JSON and as metrics."""
    fleet = read_live_fleet(fleet_file, prometheus)
    import asyncio

    from sparsa_allocation.control.allocator import Allocator
    from sparsa_allocation.live import server

    asyncio.run(server.serve(Allocator(fleet, policy), host, port, print_note))
