"""`sparsa solve`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from sparsa import default_policy, locate_policy
from sparsa.cli.output import json_option, print_json
from sparsa_linear.cli.progress import report_compilation, report_progress
from sparsa_linear.driver import entry
from sparsa_linear.files.reading import read, split_source
from sparsa_linear.files.writing import check_solution_output, write_solution
from sparsa_linear.operators import validation

REPORTED_FIELDS = "converged", "status", "route", "seconds", "residual", "error_estimate"


@click.command()
@click.argument("matrix")
@click.argument("rhs", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write x to a .npy, .mtx, .mat, .csv or .txt file.",
)
@click.option("--route", help='Follow this route, such as "rcm > ilu0 > gmres(restart=50)".')
@click.option("--policy", help="The name of a policy, or a policy file.")
@click.option("--rtol", default=1e-8, show_default=True, help="The bound on |b - Ax| / |b|.")
@click.option("--time-limit", type=float, help="In seconds.")
@click.option("--memory-limit", type=float, help="In GiB. By default, what is free.")
@json_option
@click.pass_context
def solve(
    context: click.Context,
    matrix: str,
    rhs: str | None,
    output: Path | None,
    route: str | None,
    policy: str | None,
    rtol: float,
    time_limit: float | None,
    memory_limit: float | None,
    as_json: bool,
) -> None:
    """Solve MATRIX · x = RHS, and check the answer.

    MATRIX is a file, one array in a file such as model.mat:K, or an example such as
    gallery:poisson3d. Without RHS, b is the one in MATRIX, or else A·1. The exit status is 0 if
    solved, 1 if not, and 2 on bad input.
    """
    if output:
        inputs = [Path(split_source(source)[0]) for source in (matrix, rhs) if source]
        check_solution_output(output, *inputs, locate_policy(policy or default_policy()))
    A, supplied_rhs = read(matrix, rhs)
    n = validation.check_square(A)
    b, source = _build_default_rhs(A, n) if supplied_rhs is None else (supplied_rhs, rhs or matrix)
    with report_compilation() as compilation, report_progress() as callback:
        result = entry.solve(
            A,
            b,
            rtol=rtol,
            route=route,
            policy=policy,
            time_limit=time_limit,
            memory_limit=memory_limit and memory_limit * 2**30,
            callback=callback,
        )
    if output and result.usable:
        write_solution(output, result.x)
    output_path = str(output) if output and result.usable else None

    if as_json:
        report = {name: getattr(result, name) for name in REPORTED_FIELDS}
        report |= {
            "n": n,
            "rhs": source,
            "output": output_path,
            "compiled": compilation.has_compiled,
        }
        print_json(report | {"attempts": [attempt._asdict() for attempt in result.attempts]})
    else:
        click.echo(f"system    {matrix}: {n:,} unknowns, {A.nnz:,} entries")
        click.echo(f"b         {source}{', since none was given' if supplied_rhs is None else ''}")
        click.echo(result)
        if output:
            click.echo(f"x         {output_path or 'not written'}")
    if result.usable and not result.converged:
        click.echo(f"Warning: the residual is above {rtol:g}, but no x does better.", err=True)
    context.exit(0 if result.usable else 1)


def _build_default_rhs(A: Any, n: int) -> tuple[Any, str]:
    """Return a right-hand side in the range of `A`, and its description."""
    ones = np.ones(n)
    b = A @ ones
    # Where rows sum to zero, A·1 is rounding error, which may be outside the range of A.
    if b.any() and (abs(b) <= 1e-13 * (abs(A) @ ones)).all():
        return A @ np.linspace(0, 1, n), "A·(a ramp from 0 to 1), as A·1 is zero"
    return b, "A·1"
