"""`sparsa train`."""

from pathlib import Path
from typing import Any

import click

from sparsa.cli.options import (
    FILE,
    POSITIVE,
    add_measurement_options,
    collect_with_progress,
    create_size_option,
)
from sparsa.cli.output import json_option, print_json, print_table
from sparsa.evaluation.exhaustive import ExhaustiveRunner
from sparsa.measurement.instance import find_instances
from sparsa.measurement.limits import MeasurementLimits
from sparsa.training import train as training
from sparsa.training.fitting import fit
from sparsa.training.output import check_policy_output
from sparsa_registry import discover

EXPLORATION_OPTIONS = "minutes", "scheduler", "guide", "revisit", "merge", "patience", "min_size"


@click.command(context_settings={"show_default": True})
@click.argument("sources", metavar="[DIRECTORY]...", nargs=-1)
@click.option("-o", "--output", required=True, type=FILE, help="The policy file to write.")
@click.option("--from", "start", metavar="POLICY", help="Warm-start from this policy.")
@click.option("--minutes", type=POSITIVE, help="Explore for this long. By default, one pass.")
@click.option("--reward", help="A name, blend(gibibytes=2), or file.py:FUNCTION.")
@click.option("--learner", help="A name, or file.py:FUNCTION.")
@click.option("--flowchart", help="A name, or your own as file.py:NAME.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the episodes on this Dask cluster.")
@click.option(
    "--hold-out",
    type=click.FloatRange(0, 1, max_open=True),
    default=training.DEFAULT_HOLD_OUT,
    help="The fraction of the examples to reserve for the comparison, up to 40 of them.",
)
@click.option("--merge", type=FILE, multiple=True, help="Learn from this log too. Repeatable.")
@click.option(
    "--effort",
    type=POSITIVE,
    default=MeasurementLimits.exploration_budget_factor,
    help="The exploration budget of an example, as a multiple of its fastest route's time.",
)
@click.option(
    "--patience",
    type=click.FloatRange(1),
    help="The timeout of a route, as a multiple of the fastest route's time.",
)
@create_size_option("min", type=click.FloatRange(0), default=0, help="Skip smaller examples.")
@click.option("--guide", metavar="POLICY", help="The behaviour policy for exploration, or `none`.")
@click.option("--revisit", is_flag=True, help="Explore the examples in the log further.")
@click.option("--exhaustive", is_flag=True, help="Learn from every route, as `evaluate` runs them.")
@json_option
@add_measurement_options
def train(
    sources: tuple[str, ...],
    output: Path,
    exhaustive: bool,
    as_json: bool,
    max_size: float | None,
    limits: MeasurementLimits,
    cache: Path,
    **options: Any,
) -> None:
    """Learn a policy from the examples in DIRECTORY, and compare it with the old one.

    Measurements are logged beside the output, and the same command resumes from that log. Without a
    DIRECTORY, it only refits the log, for example to another reward.
    """
    if exhaustive:
        result = train_exhaustively(sources, output, max_size, limits, cache, options)
    else:
        options |= {"time_limit": limits.timeout_seconds, "memory_limit": limits.memory_bytes}
        result = training.train(sources, output, max_size=max_size, **options)
    importance = result.policy.model.get("importance", {})
    if as_json:
        report = {"policy": str(output), "log": str(result.log), "unreached": result.unreached}
        report |= result.policy.provenance
        print_json(report | ({"importance": importance} if importance else {}))
        return
    if importance:
        selected_names = result.policy.model["kept"]
        rows = [
            (name.partition("@")[0], f"{fraction:.1%}", "yes" if name in selected_names else "no")
            for name, fraction in importance.items()
        ]
        print_table(["feature", "importance", "kept"], rows)
    click.echo(f"Wrote {output}. {result}")


def train_exhaustively(
    sources: tuple[str, ...],
    output: Path,
    max_size: float | None,
    limits: MeasurementLimits,
    cache: Path,
    options: dict[str, Any],
) -> training.Training:
    if conflicts := [name.replace("_", "-") for name in EXPLORATION_OPTIONS if options[name]]:
        raise ValueError(f"--exhaustive runs every route, so --{conflicts[0]} does not apply.")
    if not sources:
        raise ValueError("--exhaustive needs a DIRECTORY of examples.")
    catalogue, start = discover(), options["start"]
    code_references = [options[name] for name in ("flowchart", "reward", "learner")]
    check_policy_output(
        output, catalogue, sources=sources, code_references=code_references, start=start
    )
    flowchart = training.configure_flowchart(
        options["flowchart"], start, options["reward"], options["learner"], catalogue
    )
    start_policy = training.load_start_policy(start, flowchart, catalogue)
    instances = find_instances(flowchart, sources, max_size, is_evaluation=True)
    runs = ExhaustiveRunner(flowchart, catalogue, cache, limits).run_all(instances, options["jobs"])
    traces = [
        trace
        for instance_traces in collect_with_progress("Every route", len(instances), runs)
        for trace in instance_traces
    ]
    policy = training.add_provenance(
        fit(traces, flowchart, catalogue, start_policy),
        {"data": training.get_source_names(sources)},
    )
    policy.save(output)
    return training.Training(policy, cache, None, 0)
