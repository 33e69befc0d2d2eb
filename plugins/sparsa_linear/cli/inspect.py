"""`sparsa inspect`."""

import click

from sparsa.cli.output import json_option, print_json, print_table
from sparsa_linear.cli.progress import report_compilation
from sparsa_linear.core import feature_names
from sparsa_linear.core.properties import DESCRIPTIONS
from sparsa_linear.files.reading import read
from sparsa_linear.operators.csr_matrix import build_matrix


@click.command()
@click.argument("matrix")
@json_option
def inspect(matrix: str, as_json: bool) -> None:
    """Describe MATRIX as the policy sees it."""
    with report_compilation():
        A = build_matrix(read(matrix)[0])
    values = dict(zip(feature_names.MATRIX_FEATURES, A.summary.features.tolist(), strict=True))
    values |= {
        name: float(f"{10 ** values[name]:.12g}") for name in feature_names.LOGARITHMIC_FEATURES
    }
    properties = [key for key in DESCRIPTIONS if key in A.facts]
    if as_json:
        print_json({"n": A.n, "nonzeros": A.nnz, "facts": properties, "features": values})
        return
    click.echo(f"{matrix}: {A.n:,} unknowns, {A.nnz:,} nonzeros")
    for key in properties:
        click.echo(f"- {DESCRIPTIONS[key]}")
    click.echo()
    rows = [
        (_format_feature(name, value), feature_names.MATRIX_FEATURES[name], name)
        for name, value in values.items()
    ]
    print_table(["value", "meaning", "feature"], rows)


def _format_feature(name: str, value: float) -> str:
    """Format `value` according to the type of the feature `name`."""
    if name in feature_names.BOOLEAN_FEATURES:
        return "yes" if value else "no"
    if name in feature_names.FRACTION_FEATURES:
        return f"{value:.0%}"
    return f"{value:,.0f}" if 100 <= value < 1e10 else f"{value:.3g}"
