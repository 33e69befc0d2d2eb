"""The `train` command."""

from pathlib import Path

import click

from sparsa import check_writable
from sparsa.cli.output import json_option, print_json
from sparsa_allocation.cli.options import FILE_PATH, fleet_argument, print_note
from sparsa_allocation.core.flowchart import FLOWCHART
from sparsa_allocation.inputs.fleet import read_fleet


@click.command("train")
@fleet_argument
@click.argument("log_file", metavar="LOG", type=FILE_PATH)
@click.option("-o", "--output", type=FILE_PATH, required=True, help="The policy file to write.")
@click.option("--reward", default=FLOWCHART.reward, help="A reward's name, or module:function.")
@click.option("--learner", default=FLOWCHART.learner, help="hybrid (default), forecast or sarsa.")
@json_option
def run_train(
    fleet_file: Path, log_file: Path, output: Path, reward: str, learner: str, as_json: bool
) -> None:
    """Learn a policy from the log of any autoscaler."""
    from sparsa import locate_code
    from sparsa_allocation.inputs import log
    from sparsa_allocation.learning import training

    check_writable(output, fleet_file, log_file, locate_code(reward), locate_code(learner))
    fleet = read_fleet(fleet_file)
    training_log = log.read_log(log_file, fleet, warn=print_note)
    policy = training.train(fleet, training_log, reward=reward, learner=learner)
    policy.save(output)
    models, row_counts = policy.model.get("apps", {}), training_log["app"].value_counts()
    for name in fleet.apps:
        if name not in models:
            cause = policy.model.get("skipped", {}).get(name, "no two readings are consecutive")
            print_note(f"The queueing model will decide for {name}, since {cause}.")
    apps = {
        name: {"rows": int(row_counts[name])} | model.get("service", {})
        for name, model in models.items()
    }
    if as_json:
        print_json({"policy": str(output), "apps": apps})
        return
    for name, app in apps.items():
        summary = f"{name}: {app['rows']} rows"
        if "noise" in app:
            summary += f"; a server saturates at {app['capacity']:.4g} requests/s"
            summary += f", latency fits within {app['noise']:.0%}"
        click.echo(summary)
    click.echo(f"Wrote {output}.")
