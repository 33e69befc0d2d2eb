"""`sparsa evaluate` and `sparsa experiment`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from sparsa.cli.options import (
    FILE,
    add_measurement_options,
    collect_with_progress,
    sources_argument,
)
from sparsa.cli.output import json_option, print_json, print_table
from sparsa.core.action_space import ActionSpace
from sparsa.core.agent import Agent
from sparsa.core.input_paths import locate_code, locate_examples, locate_policy
from sparsa.core.policies import load_policy
from sparsa.core.resolution import get_flowchart_for_role, resolve_flowchart, resolve_learner
from sparsa.evaluation import protocol, report
from sparsa.evaluation.exhaustive import ExhaustiveRunner
from sparsa.evaluation.scoring import (
    MAX_RESTARTS,
    ExhaustiveResults,
    evaluate_policies,
    find_best_single_route,
    summarise_results,
)
from sparsa.measurement.instance import find_instances
from sparsa.measurement.limits import MeasurementLimits
from sparsa_registry import discover
from sparsa_registry.atomic import check_writable, replacing
from sparsa_registry.store import default_policy

report_option = click.option(
    "--report", "report_path", type=FILE, help="Write an HTML page with figures."
)
COLUMNS = {
    "first_try": ("first try", "{:.1%}"),
    "with_restarts": ("with restarts", "{:.1%}"),
    "median_ratio": ("time over the best", "{:.2f}"),
    "median_route_ratio": ("the route alone", "{:.2f}"),
}


@click.command(context_settings={"show_default": True})
@click.option(
    "--policy",
    default=default_policy,
    show_default=False,
    help="The name of a policy, or a policy file.",
)
@click.option(
    "--flowchart", "flowchart_name", help="The policy's own, if it is not installed: file.py:NAME."
)
@report_option
@json_option
@sources_argument
@add_measurement_options
def evaluate(
    sources: tuple[str, ...],
    policy: str,
    flowchart_name: str | None,
    report_path: Path | None,
    as_json: bool,
    max_size: float | None,
    limits: MeasurementLimits,
    cache: Path,
    jobs: int,
) -> None:
    """Compare a policy with every route of its flowchart, on the examples in DIRECTORY."""
    check_report_output(report_path, sources, locate_policy(policy), locate_code(flowchart_name))
    catalogue = discover()
    scorer = load_policy(policy)
    flowchart = resolve_flowchart(flowchart_name or scorer.flowchart, catalogue)
    agent = Agent(scorer, catalogue, flowchart)
    instances = find_instances(flowchart, sources, max_size, is_evaluation=True)
    runs = zip(
        instances,
        ExhaustiveRunner(flowchart, catalogue, cache, limits).run_all(instances, jobs),
        strict=True,
    )
    exhaustive_results = collect_with_progress(
        "Every route",
        len(instances),
        (ExhaustiveResults.from_traces(*run, agent.action_space) for run in runs),
    )
    policy_results = collect_with_progress(
        "The policy",
        len(instances),
        (evaluate_policies([agent], instance, limits, MAX_RESTARTS) for instance in instances),
    )
    summary = {flowchart.instance_noun: len(instances)}
    summary |= summarise_results(exhaustive_results, [result for (result,) in policy_results])
    single_route = find_best_single_route(exhaustive_results)
    rows = {policy: summary, f"best single route: {single_route['route']}": single_route}
    write_report(
        report_path,
        f"{policy} against every route of {flowchart.name}",
        rows,
        exhaustive_results,
        {policy: policy_results},
        flowchart.instance_noun,
    )
    if as_json:
        print_json(
            {
                "policy": policy,
                "flowchart": flowchart.name,
                **summary,
                "best_single_route": single_route,
            }
        )
    else:
        print_counts(summary, flowchart.instance_noun)
        print_rows(rows)


@click.command(context_settings={"show_default": True})
@click.option(
    "--flowchart", "flowchart_name", help="A name or file.py:NAME. By default, the paper's."
)
@click.option(
    "--learner",
    "learners",
    multiple=True,
    default=["tile-coding", "forest"],
    help="Repeat it to compare several.",
)
@click.option("--repeats", type=click.IntRange(1), default=10, help="Trials of each learner.")
@report_option
@json_option
@sources_argument
@add_measurement_options
def experiment(
    sources: tuple[str, ...],
    flowchart_name: str | None,
    learners: tuple[str, ...],
    repeats: int,
    report_path: Path | None,
    as_json: bool,
    max_size: float | None,
    limits: MeasurementLimits,
    cache: Path,
    jobs: int,
) -> None:
    """Kuefler and Chen's protocol: train on a random tenth of DIRECTORY, test on it and on all."""
    check_report_output(report_path, sources, *map(locate_code, (flowchart_name, *learners)))
    catalogue = discover()
    flowchart = resolve_flowchart(
        flowchart_name or get_flowchart_for_role("experiment", catalogue), catalogue
    )
    for learner in learners:
        resolve_learner(learner, flowchart.name, catalogue)
    instances = find_instances(flowchart, sources, max_size, is_evaluation=True)
    action_space = ActionSpace(flowchart, catalogue)
    traces = collect_with_progress(
        "Every route",
        len(instances),
        ExhaustiveRunner(flowchart, catalogue, cache, limits).run_all(instances, jobs),
    )
    exhaustive_results = [
        ExhaustiveResults.from_traces(*run, action_space)
        for run in zip(instances, traces, strict=True)
    ]
    plan = [
        (learner, chosen)
        for learner in learners
        for chosen in protocol.draw_training_sets(exhaustive_results, repeats)
    ]
    trials = collect_with_progress(
        "Training",
        len(plan),
        (protocol.train_trial(*task, traces, flowchart, catalogue) for task in plan),
    )
    del traces  # Otherwise each fork would copy the page tables of the traces.
    agents = [trial.agent for trial in trials]
    policy_results = collect_with_progress(
        "Testing",
        len(instances),
        (evaluate_policies(agents, instance, limits, 0) for instance in instances),
    )
    results = protocol.summarise_trials(trials, exhaustive_results, policy_results)
    rows = {
        f"{learner}, on {instance_set}": row
        for learner, results_by_set in results.items()
        for instance_set, row in results_by_set.items()
    }
    by_learner = {
        name: [row[k * repeats : (k + 1) * repeats] for row in policy_results]
        for k, name in enumerate(learners)
    }
    write_report(
        report_path,
        f"Trained on a tenth, {repeats} times",
        rows,
        exhaustive_results,
        by_learner,
        flowchart.instance_noun,
    )
    counts = {
        flowchart.instance_noun: len(exhaustive_results),
        "solvable": sum(bool(exhaustive.seconds) for exhaustive in exhaustive_results),
    }
    if as_json:
        print_json(counts | {"learners": results})
    else:
        print_counts(counts, flowchart.instance_noun)
        print_rows(rows)


def check_report_output(
    report_path: Path | None, sources: Sequence[str], *inputs: Path | None
) -> None:
    """Raise `ValueError` if `report_path` is one of `inputs`, or an example in one of `sources`."""
    if report_path and not report.is_report_file(report_path):
        inputs += tuple(map(locate_examples, sources))
    check_writable(report_path, *inputs)


def write_report(
    report_path: Path | None,
    title: str,
    rows: Mapping[str, Any],
    exhaustive_results: Sequence[ExhaustiveResults],
    policy_results: report.ResultsByPolicy,
    instance_noun: str,
) -> None:
    if report_path:
        with replacing(report_path) as file:
            file.write(
                report.render_report(
                    title, rows, exhaustive_results, policy_results, instance_noun
                ).encode()
            )


def print_counts(counts: Mapping[str, Any], noun: str) -> None:
    click.echo(f"{counts[noun]} {noun}, of which some route solves {counts['solvable']}.")


def print_rows(rows: Mapping[str, Mapping[str, Any]]) -> None:
    def format_cells(row: Mapping[str, Any]) -> list[str]:
        values = [(row.get(name, math.nan), style) for name, (_, style) in COLUMNS.items()]
        return [style.format(value) if math.isfinite(value) else "–" for value, style in values]

    headings = ["", *(heading for heading, _ in COLUMNS.values())]
    print_table(headings, ([name, *format_cells(row)] for name, row in rows.items()))
