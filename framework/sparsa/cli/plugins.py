"""`sparsa plugins`."""

from pathlib import Path

import click

from sparsa.cli.output import json_option, print_json, print_table
from sparsa_registry import Component, discover


@click.group()
def plugins() -> None:
    """List, write and check plugins."""


@plugins.command("list")
@json_option
def list_components(as_json: bool) -> None:
    """List every component, what is hidden, and what failed to load."""
    catalogue = discover()
    catalogue.hide_unloadable()

    def describe_component(component: Component) -> dict[str, str]:
        return {
            "kind": component.kind,
            "name": component.name,
            "stage": getattr(component, "stage", ""),
            "version": component.version,
            "distribution": component.distribution,
            "summary": component.summary,
        }

    components = [describe_component(c) for c in sorted(catalogue, key=lambda c: c.kind)]
    hidden = [describe_component(c) | {"reason": reason} for c, reason in catalogue.hidden.items()]
    if as_json:
        print_json(
            {
                "components": components,
                "hidden": hidden,
                "problems": [*map(str, catalogue.load_errors)],
            }
        )
        return
    print_table(list(components[0]), (row.values() for row in components))
    for row in hidden:
        click.echo(f"Hidden: {row['kind']} {row['name']}: {row['reason']}")
    for load_error in catalogue.load_errors:
        click.echo(f"Failed to load: {load_error}")


@plugins.command()
@click.argument("output_directory", metavar="sparsa-NAME", type=click.Path(path_type=Path))
@click.option("--kind", help="The flowchart that it adds to. By default, the shipped policy's.")
def new(output_directory: Path, kind: str | None) -> None:
    """Write a plugin that installs, works and has tests."""
    from sparsa.authoring.scaffold import write_plugin

    for path in write_plugin(output_directory, kind, discover()):
        click.echo(f"Wrote {path}")
    click.echo(f"{output_directory / 'README.md'} says what to do next.")


@plugins.command()
@click.argument("distribution")
@json_option
@click.pass_context
def check(context: click.Context, distribution: str, as_json: bool) -> None:
    """Check an installed plugin against its contracts. The exit status is 1 on a violation."""
    from sparsa.authoring.contracts import check_distribution

    report = check_distribution(distribution, discover())
    if as_json:
        print_json(
            {"checked": report.checked, "breaches": report.violations, "skipped": report.skipped}
        )
    else:
        for kind, lines in ("Skipped", report.skipped), ("Breach", report.violations):
            for line in lines:
                click.echo(f"{kind}: {line}")
        click.echo(
            f"Components checked: {len(report.checked)}. Breaches: {len(report.violations)}."
        )
    context.exit(1 if report.violations else 0)
