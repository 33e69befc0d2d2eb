"""The `compare` command."""

from pathlib import Path

import click

from sparsa import check_writable, replacing
from sparsa.cli.output import json_option, print_json, print_table
from sparsa_allocation.cli.options import FILE_PATH, print_note
from sparsa_allocation.core.flowchart import DEFAULT_POLICY, FLOWCHART
from sparsa_allocation.inputs.fleet import read_fleet


@click.command("compare")
@click.argument("fleet_file", metavar="[FLEET", type=FILE_PATH, required=False)
@click.argument("log_file", metavar="LOG]", type=FILE_PATH, required=False)
@click.option("--policy", "policies", multiple=True, help="Add a policy, a learner or a file.")
@click.option("-o", "--output", type=FILE_PATH, default="comparison.html", show_default=True)
@json_option
def run_compare(
    fleet_file: Path | None,
    log_file: Path | None,
    policies: tuple[str, ...],
    output: Path,
    as_json: bool,
) -> None:
    """Estimate what other policies would have cost on a log, a trace or a built-in example."""
    from sparsa import locate_code, locate_policy
    from sparsa_allocation.compare import comparison, example, page
    from sparsa_allocation.inputs.log import read_log

    policy_files = *map(locate_policy, policies), *map(locate_code, policies)
    check_writable(output, fleet_file, log_file, *policy_files)
    if fleet_file is None:
        print_note("No files given, so this is a synthetic example.")
        fleet, log = example.FLEET, example.generate_example_log()
    elif log_file is None:
        raise ValueError("Give a log or a trace after the fleet.")
    else:
        fleet = read_fleet(fleet_file)
        log = read_log(log_file, fleet, trace=True, warn=print_note)
    names = ["hpa", "knative", DEFAULT_POLICY, *(policies or [FLOWCHART.learner])]
    result = comparison.compare_policies(fleet, log, names)
    with replacing(output) as file:
        file.write(page.render_page(result).encode())
    report = result.build_report()
    if as_json:
        print_json(report | {"page": str(output)})
        return
    formats = {"cost": ".2f", "saving": ".1%", "servers": ".1f", "breaches": ".2%"}
    rows = report["policies"].items()
    cells = (
        [name, *(format(row[key], format_spec) for key, format_spec in formats.items())]
        for name, row in rows
    )
    print_table(["policy", *formats], cells)
    click.echo(report["caveat"])
    for name, fit in report["fit"].items():
        click.echo(
            f"{name}: the model's latency is typically off by {fit['latency_error']:.0%}, and its "
            f"cost is {fit['modelled_cost']:.2f} against a measured {fit['measured_cost']:.2f}."
        )
    click.echo(f"Wrote {output}.")
