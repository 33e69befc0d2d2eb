"""The `study` command."""

from pathlib import Path

import click

from sparsa import check_writable
from sparsa.cli.output import json_option, print_json, print_table
from sparsa_allocation.cli.options import FILE_PATH, print_note


@click.command("study")
@click.option("--seeds", type=click.IntRange(2), default=5, show_default=True)
@click.option(
    "--intervals", type=click.IntRange(20), default=2000, help="The length of each training log."
)
@click.option("-o", "--output", type=FILE_PATH, default="study.png", show_default=True)
@json_option
def run_study(seeds: int, intervals: int, output: Path, as_json: bool) -> None:
    """Redraw Figs. 2, 3 and 5 of Tesauro et al. (2006) from a simulated data centre."""
    from sparsa_allocation.study import experiment, figures

    check_writable(output)
    if output.suffix not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{output} must end in .png, .svg or .pdf.")
    results = experiment.run_study(
        seeds,
        intervals,
        lambda case: print_note(f"{case.policy}: {case.loop} loop, delay {case.delay:g} s"),
    )
    figures.draw_figures(results, output)
    cases = {case: result for figure in results.values() for case, result in figure.items()}
    if as_json:
        rows = [case.to_dict() | result.to_dict() for case, result in cases.items()]
        print_json({"figure": str(output), "cases": rows})
        return
    headings = "loop", "delay", "policy", "initial", "hybrid", "gain", "hybrid is"
    cells = (
        [*case, result.initial, result.hybrid, result.gain, result.verdict]
        for case, result in cases.items()
    )
    print_table(headings, cells)
    click.echo(f"Wrote {output}.")
