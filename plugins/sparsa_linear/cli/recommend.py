"""`sparsa recommend`."""

import click

from sparsa.cli.output import json_option, print_json, print_table
from sparsa_linear.cli.progress import report_compilation
from sparsa_linear.driver import recommendation
from sparsa_linear.driver.result import format_duration
from sparsa_linear.files.reading import read


@click.command()
@click.argument("matrix")
@click.option("-k", default=3, show_default=True, help="The number of routes.")
@click.option("--policy", help="The name of a policy, or a policy file.")
@json_option
def recommend(matrix: str, k: int, policy: str | None, as_json: bool) -> None:
    """Rank the routes for MATRIX by their predicted time, without solving."""
    with report_compilation():
        recommendations = recommendation.recommend(read(matrix)[0], k, policy=policy)
    if as_json:
        print_json([recommendation._asdict() for recommendation in recommendations])
    else:
        print_table(
            ["predicted", "route"], ((format_duration(r.seconds), r.route) for r in recommendations)
        )
