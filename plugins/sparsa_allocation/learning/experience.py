"""Conversion of an autoscaler's log to the traces that learners fit."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from sparsa import Step, Trace
from sparsa_allocation.core.application import MAX_GAP_INTERVALS, Application
from sparsa_allocation.core.flowchart import CURRENT_FEATURE, STAGE
from sparsa_allocation.core.keys import get_option_key, list_column_keys
from sparsa_allocation.inputs.fleet import Fleet

if TYPE_CHECKING:
    from pandas import DataFrame

STEP_COLUMNS = list_column_keys(CURRENT_FEATURE)
COLUMN_KEYS = dict(zip(CURRENT_FEATURE.columns, STEP_COLUMNS, strict=True))
"""The key in `Step.columns` of each feature, by name."""
REQUESTED_COUNT = "desired"
"""The key in `Step.measures` of the server count that the step requested."""


def build_traces(fleet: Fleet, log: "DataFrame") -> list[Trace]:
    """Return the traces of every application of `fleet` that has rows in `log`."""
    return [
        trace
        for name, rows in log.sort_values("time").groupby("app")
        if name in fleet.apps
        for trace in build_app_traces(fleet, name, rows.to_dict("records"))
    ]


def build_app_traces(
    fleet: Fleet, name: str, rows: Iterable[Mapping[str, float]]
) -> Iterator[Trace]:
    """Yield a trace for each contiguous run of `rows` of application `name`.

    A step has one reading as its features, the requested count as its option, and the next reading
    as its measures.
    """
    application, steps = Application(fleet, name), list[Step]()
    previous_row: Mapping[str, float] | None = None
    for row in rows:
        if math.isnan(row["rate"] + row["ready"]):
            continue
        features = application.get_current_features()
        application.observe(row if row.get("pending", -1) >= 0 else {**row, "pending": 0})
        if previous_row is not None:
            elapsed_intervals = round((row["time"] - previous_row["time"]) / fleet.interval)
            if elapsed_intervals <= MAX_GAP_INTERVALS + 1:
                # If the request was not logged, the next reading shows the count.
                desired = previous_row.get("desired", math.nan)
                count = (application.server_count or 0) if math.isnan(desired) else round(desired)
                option_key = get_option_key(count)
                measures = application.measures() | {REQUESTED_COUNT: count}
                # A short gap is filled, so that the steps stay one interval apart.
                gap_measures = [measures | {"latency": math.nan}] * (elapsed_intervals - 1)
                steps += [
                    Step(STAGE, STAGE, STEP_COLUMNS, features.tolist(), (), option_key, outcome)
                    for outcome in [*gap_measures, measures]
                ]
            elif steps:
                yield Trace(name, tuple(steps))
                steps = []
        previous_row = row
    if steps:
        yield Trace(name, tuple(steps))
