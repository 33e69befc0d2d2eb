"""The arguments, options and diagnostic output that several commands share."""

from pathlib import Path

import click

from sparsa_allocation.core.flowchart import DEFAULT_POLICY

FILE_PATH = click.Path(dir_okay=False, path_type=Path)
fleet_argument = click.argument("fleet_file", metavar="FLEET", type=FILE_PATH)
policy_option = click.option(
    "--policy",
    default=DEFAULT_POLICY,
    show_default=True,
    help="A policy's name, or a trained file.",
)
prometheus_option = click.option(
    "--prometheus", metavar="URL", help="Overrides the fleet's Prometheus URL."
)


def print_note(message: str) -> None:
    """Print `message` to standard error."""
    click.echo(message, err=True)
