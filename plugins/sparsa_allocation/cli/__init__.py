"""The `sparsa allocation` commands. Each imports its dependencies on use, so that help is fast."""

import click

from sparsa_allocation.cli.compare import run_compare
from sparsa_allocation.cli.decide import run_decide
from sparsa_allocation.cli.live import run_import, run_serve
from sparsa_allocation.cli.study import run_study
from sparsa_allocation.cli.train import run_train


@click.group(commands=[run_train, run_decide, run_compare, run_import, run_serve, run_study])
def allocation() -> None:
    """Share a pool of servers among applications."""
