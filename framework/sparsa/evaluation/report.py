"""An evaluation report as one self-contained HTML page."""

import math
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsa.display.figures import encode_data_url
from sparsa.evaluation.scoring import (
    ExhaustiveResults,
    PolicyResult,
    compute_time_ratio,
    find_best_single_route,
)

ResultsByPolicy = Mapping[str, Sequence[Sequence[PolicyResult]]]
"""The results, indexed by policy name, then instance, then trial."""


def is_report_file(path: Path) -> bool:
    """Return whether the file `path` starts with the lines that precede every report's title."""
    if not path.is_file():
        return False
    template = read_template()
    prefix = template[template.index("<!doctype") : template.index("{{ title }}")].encode()
    with path.open("rb") as file:
        return file.read(len(prefix)) == prefix


def read_template() -> str:
    return resources.files(__package__).joinpath("report.html").read_text("utf-8")


def render_report(
    title: str,
    rows: Mapping[str, Mapping[str, Any]],
    exhaustive_results: Sequence[ExhaustiveResults],
    policy_results: ResultsByPolicy,
    instance_noun: str,
) -> str:
    instances = [
        {
            "exhaustive": exhaustive,
            "fastest": min(exhaustive.seconds, key=exhaustive.seconds.__getitem__, default="none"),
            "policy_results": [by_instance[k] for by_instance in policy_results.values()],
        }
        for k, exhaustive in enumerate(exhaustive_results)
    ]
    return jinja2.Template(read_template(), autoescape=True).render(
        title=title,
        rows=rows,
        policies=list(policy_results),
        instances=instances,
        instance_noun=instance_noun,
        route_count=max(exhaustive.route_count for exhaustive in exhaustive_results),
        figure=encode_data_url(draw_figure(exhaustive_results, policy_results, instance_noun)),
        compute_time_ratio=compute_time_ratio,
        isfinite=math.isfinite,
    )


def draw_figure(
    exhaustive_results: Sequence[ExhaustiveResults],
    policy_results: ResultsByPolicy,
    instance_noun: str,
) -> Figure:
    """Draw Figs. 3 and 4 of Kuefler and Chen's paper, and a performance profile."""
    figure = Figure(figsize=(13, 4), layout="constrained")
    route_axes, first_try_axes, profile_axes = panels = figure.subplots(1, 3)
    route_count = max(exhaustive.route_count for exhaustive in exhaustive_results)
    route_axes.hist(
        [len(exhaustive.seconds) for exhaustive in exhaustive_results],
        bins=10,
        range=(0, route_count),
        color="grey",
        rwidth=0.9,
    )
    route_axes.set(
        title="Number of successful routes (Fig. 3)",
        xlabel=f"Routes, of {route_count}",
        ylabel=instance_noun.capitalize(),
    )

    solvable = [k for k, exhaustive in enumerate(exhaustive_results) if exhaustive.seconds]
    counts = [
        [sum(result.attempt_count == 1 for result in by_instance[k]) for k in solvable]
        for by_instance in policy_results.values()
    ]
    trial_count = max(len(by_instance[0]) for by_instance in policy_results.values())
    first_try_axes.hist(counts, np.arange(trial_count + 2) - 0.5, rwidth=0.9)
    first_try_axes.set(
        title="Solved at the first try (Fig. 4)",
        xlabel=f"Trials, of {trial_count}",
        ylabel=instance_noun.capitalize(),
        xticks=range(trial_count + 1),
    )

    for name, by_instance in policy_results.items():
        draw_profile(
            profile_axes,
            name,
            [
                compute_time_ratio(exhaustive_results[k], result)
                for k in solvable
                for result in by_instance[k]
            ],
        )
    route = find_best_single_route(exhaustive_results)["route"]
    single_route_ratios = [
        exhaustive_results[k].seconds.get(route, math.inf) / exhaustive_results[k].best_seconds
        for k in solvable
    ]
    draw_profile(
        profile_axes, "best single route", single_route_ratios, color="black", linestyle="--"
    )
    profile_axes.set(
        title="Performance profile",
        xlabel="Time over the best route's",
        ylabel=f"Fraction of {instance_noun}",
        xlim=(1, 16),
        ylim=(0, 1),
    )
    profile_axes.set_xscale("log")
    profile_axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
    profile_axes.minorticks_off()
    for text in profile_axes.legend(loc="lower right").get_texts():
        text.set_parse_math(False)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def draw_profile(axes: Axes, label: str, ratios: list[float], **style: Any) -> None:
    ordered = np.sort(np.minimum(ratios, 1e3))
    axes.step(
        ordered, np.arange(1, len(ordered) + 1) / len(ordered), where="post", label=label, **style
    )
