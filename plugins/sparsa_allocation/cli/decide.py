"""The `decide` command."""

import json
import sys
from pathlib import Path

import click

from sparsa_allocation.cli.options import (
    fleet_argument,
    policy_option,
)


@click.command("decide")
@fleet_argument
@policy_option
def run_decide(fleet_file: Path, policy: str) -> None:
    """Read JSON lines of readings, and write a JSON line of server counts for each."""
    from sparsa_allocation.control.allocator import Allocator
    from sparsa_allocation.control.json_lines import process_requests

    allocator = Allocator(fleet_file, policy)
    for answer in process_requests(allocator, sys.stdin.buffer):
        click.echo(json.dumps(answer))
