"""`sparsa flowchart`."""

import click

from sparsa.authoring.diagram import format_mermaid, format_text
from sparsa.core.action_space import ActionSpace
from sparsa.core.resolution import get_flowchart_for_role, resolve_flowchart
from sparsa_registry import discover


@click.command()
@click.argument("name", required=False)
@click.option("--mermaid", is_flag=True, help="Write a Mermaid diagram instead of text.")
def flowchart(name: str | None, mermaid: bool) -> None:
    """Draw a flowchart with the installed actions. A number in brackets counts their options.

    NAME is a flowchart's, or your own as file.py:NAME. By default it is the shipped policy's.
    """
    catalogue = discover()
    record = resolve_flowchart(name or get_flowchart_for_role("default", catalogue), catalogue)
    click.echo((format_mermaid if mermaid else format_text)(ActionSpace(record, catalogue)))
