"""The bar charts of the study."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sparsa import replacing
from sparsa_allocation.study.experiment import Case, CaseResult


def draw_figures(figures: dict[str, dict[Case, CaseResult]], path: Path) -> None:
    """Draw one panel for each entry of `figures`, and write the image to `path`."""
    figure = Figure(figsize=(13, 4), layout="constrained")
    widths = [len(results) for results in figures.values()]
    panels = figure.subplots(1, len(figures), sharey=True, width_ratios=widths)
    for axes, (title, results) in zip(panels, figures.items(), strict=True):
        positions = np.arange(len(results))
        for offset, label, colour, estimates in [
            (-0.2, "Initial policy", "#9aa5b1", [result.initial for result in results.values()]),
            (0.2, "Hybrid RL", "#1f6fb2", [result.hybrid for result in results.values()]),
        ]:
            means, margins = zip(*estimates, strict=True)
            axes.bar(
                positions + offset, means, 0.4, yerr=margins, capsize=3, color=colour, label=label
            )
        has_several_delays = len({case.delay for case in results}) > 1
        labels = [
            f"{case.policy}\n{case.loop}, {case.delay:g} s" if has_several_delays else case.policy
            for case in results
        ]
        axes.set_xticks(positions, labels)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Payment per interval, with 95% CI")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:] or "png")
