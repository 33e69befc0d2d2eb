"""Rendering of a comparison as a self-contained HTML page."""

from importlib import resources
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from sparsa.display.figures import encode_data_url
from sparsa_allocation.compare.comparison import Comparison, compute_costs, find_violations

MAX_PLOT_POINTS = 300
MAX_PLOTTED_APPS = 12


def render_page(comparison: Comparison) -> str:
    """Return the HTML of `comparison`, with charts of the applications that cost most."""
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    fleet, baseline = comparison.fleet, next(iter(comparison.runs.values()))
    costliest_apps = (
        compute_costs(fleet, baseline)
        .groupby(baseline["app"])
        .sum()
        .nlargest(MAX_PLOTTED_APPS)
        .index
    )
    return jinja2.Template(source, autoescape=True).render(
        **comparison.build_report(),
        interval=fleet.interval,
        apps=len(fleet.apps),
        charts={name: render_chart(comparison, name) for name in costliest_apps},
    )


def render_chart(comparison: Comparison, app: str) -> str:
    """Return a data URL of the demand, servers, latency, violations and cost of `app` over time."""
    fleet = comparison.fleet
    figure = Figure(figsize=(10, 9), layout="constrained")
    demand, servers, latency, violations, cost = panels = figure.subplots(5, sharex=True)
    start_time = min(run["time"].min() for run in comparison.runs.values())
    for run_index, run in enumerate(comparison.runs.values()):
        run = run[run["app"] == app].reset_index(drop=True)
        table = pd.DataFrame(
            {
                "hours": (run["time"] - start_time) / 3600,
                "rate": run["rate"],
                "servers": run["ready"] + run["pending"],
                "latency": run["latency"],
                "breaches": find_violations(fleet, run).cumsum(),
                "cost": compute_costs(fleet, run).cumsum(),
            }
        ).groupby(run.index // (len(run) // MAX_PLOT_POINTS + 1))
        means, peaks = table.mean(), table.max()
        style: dict[str, Any] = {
            "linewidth": 1.1,
            "color": f"C{run_index - 1}" if run_index else "black",
        }
        if run_index == 0:
            demand.plot(means["hours"], means["rate"], **style)
        servers.plot(means["hours"], means["servers"], **style)
        for axes, column in (latency, "latency"), (violations, "breaches"), (cost, "cost"):
            axes.plot(means["hours"], peaks[column], **style)
    latency.axhline(fleet.apps[app].latency_target, color="grey", linestyle="--")
    latency.set_ylim(0, 4 * fleet.apps[app].latency_target)
    labels = "Requests/s", "Servers", "Worst latency (s)", "Cumulative breaches", "Cumulative cost"
    for axes, label in zip(panels, labels, strict=True):
        axes.set_ylabel(label)
        axes.spines[["top", "right"]].set_visible(False)
    cost.set_xlabel("Hours")
    legend = figure.legend(
        servers.lines, list(comparison.runs), loc="outside upper center", ncols=6
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return encode_data_url(figure)
