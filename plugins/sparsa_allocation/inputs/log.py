"""Reading and writing of the log: a CSV file with one row for each application and interval."""

import difflib
import os
import unicodedata
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from sparsa import replacing
from sparsa_allocation.inputs.csv_table import ACCEPTED_COLUMNS, LOG_COLUMNS, read_cells
from sparsa_allocation.inputs.fleet import Fleet
from sparsa_allocation.inputs.spelling import find_misspelling, format_value, suggest_name
from sparsa_allocation.inputs.text_file import read_text
from sparsa_allocation.inputs.units import MAX_EPOCH_SECONDS, MAX_VALUE, parse_duration

MAX_FILE_MIB = 256
REQUIRED_COLUMNS = ("time", "app", "rate", "latency", "ready")
MISSING_VALUE_TOKENS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
NUMBER_HINT = "Give a number of zero or more, with no thousands separator, or leave it empty."
HINTS = {
    "time": "Give seconds since 1970, or an ISO date such as 2026-03-01T12:00:00Z.",
    "latency": 'Give seconds, a unit such as "250ms", or leave it empty.',
    "unserved": "Give a fraction from 0 to 1, or leave it empty.",
}


def read_log(
    path: str | os.PathLike[str],
    fleet: Fleet,
    *,
    trace: bool = False,
    warn: Callable[[str], object] = warnings.warn,
) -> pd.DataFrame:
    """Read the log of an autoscaler from a CSV file.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    fleet : Fleet
        Only the rows of its applications are read.
    trace : bool, default False
        Also accept a demand trace: a `rate` or `requests` column at any spacing, without `latency`.
    warn : callable, default warnings.warn
        Receives the text of each warning.

    Returns
    -------
    pandas.DataFrame
        The rows in order of time, with NaN for unknown values. Of rows with the same time and
        application, the last is kept.

    Raises
    ------
    ValueError
        If the file is invalid. The message names the line or the column.
    """
    try:
        cells, units = read_cells(read_text(path, MAX_FILE_MIB))
        if trace and "app" not in cells and len(fleet.apps) == 1:
            cells["app"] = next(iter(fleet.apps))
        is_trace = trace and "latency" not in cells
        demand_column = "requests" if "requests" in cells else "rate"
        check_columns(list(cells), ("time", "app", demand_column) if is_trace else REQUIRED_COLUMNS)
        log = drop_duplicate_rows(parse_values(select_fleet_rows(cells, fleet, warn), units), warn)
        spacings = log.groupby("app")["time"].diff().groupby(log["app"]).quantile(0.25)
        if not is_trace:
            check_spacings(spacings, log["app"].value_counts(), fleet.interval)
            check_latencies(log, fleet, warn)
        if "rate" not in log:
            log["rate"] = log["requests"] / log["app"].map(spacings)
        return log.reindex(columns=LOG_COLUMNS).reset_index(drop=True)
    except ValueError as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None


def write_log(log: pd.DataFrame, path: Path) -> None:
    """Write `log` to `path` atomically, in the format that `read_log` reads."""
    with replacing(path) as file:
        log.to_csv(file, index=False, float_format="%.15g")


def check_columns(headings: list[str], required: tuple[str, ...]) -> None:
    """Raise ValueError if a column is duplicated, misspelt, or required and absent."""
    unknown_names = [heading for heading in headings if heading not in ACCEPTED_COLUMNS]
    for name in ACCEPTED_COLUMNS:
        if headings.count(name) > 1:
            raise ValueError(f"there are two columns named {name}. Delete one.")
        misspelt_heading = find_misspelling(name, unknown_names)
        if name not in headings and (
            name in required or (misspelt_heading and name in LOG_COLUMNS)
        ):
            hint = (
                f'Is "{misspelt_heading[:40]}" meant to be it?'
                if misspelt_heading
                else f"It needs {', '.join(required)}."
            )
            raise ValueError(f"there is no column named {name}. {hint}")


def select_fleet_rows(
    cells: pd.DataFrame, fleet: Fleet, warn: Callable[[str], object]
) -> pd.DataFrame:
    """Return the rows of `cells` that belong to the applications of `fleet`.

    Other rows are skipped with a warning. A probable misspelling is an error, because it would lose
    all rows of an application.
    """
    names = cells["app"].unique().tolist()
    names_by_normalised = {normalise_name(name): name for name in fleet.apps}
    resolved_names = {
        n: n if n in fleet.apps else names_by_normalised.get(normalise_name(n), n) for n in names
    }
    cells = cells.assign(app=cells["app"].map(resolved_names))
    if "" in names:
        line_number = cells.index[cells["app"] == ""][0]
        raise ValueError(f"line {line_number}: app is empty. Name one, or delete the line.")
    unknown_names = sorted(set(resolved_names.values()) - set(fleet.apps))
    for name in fleet.apps:
        if name not in resolved_names.values() and difflib.get_close_matches(
            name, unknown_names, cutoff=0.8
        ):
            raise ValueError(f"there is no row for {name}. {suggest_name(name, unknown_names)}")
    fleet_rows = cells[cells["app"].isin(list(fleet.apps))]
    if fleet_rows.empty:
        raise ValueError(f"there are no rows for {' or '.join(list(fleet.apps)[:5])}.")
    if unknown_names:
        examples = ", ".join(map(format_value, unknown_names[:5]))
        warn(f"Skipped {len(cells) - len(fleet_rows)} rows of other applications: {examples}.")
    return fleet_rows


def drop_duplicate_rows(log: pd.DataFrame, warn: Callable[[str], object]) -> pd.DataFrame:
    """Return `log` in order of time, with the last row for each time and application.

    If many rows conflict, they are unlikely to be corrections, so ValueError is raised.
    """
    distinct = log.drop_duplicates(keep="last")
    is_superseded = distinct.duplicated(["app", "time"], keep="last")
    if is_superseded.any():
        message = (
            f"{is_superseded.sum()} rows, the first on line {is_superseded.idxmax()}, "
            "have the time and app of a later row but other values."
        )
        if is_superseded.sum() > max(len(distinct) / 4, 2):
            raise ValueError(
                f"{message} Give exact times, and one row for all of an app's servers."
            )
        warn(f"{message} The later rows are used.")
    return distinct[~is_superseded].sort_values(["time", "app"])


def check_spacings(spacings: pd.Series, row_counts: pd.Series, interval: float) -> None:
    """Raise ValueError if the time between an application's rows differs from `interval`.

    Applications with few rows are exempt, because scattered rows do not show the interval.
    """
    for name, spacing in spacings[row_counts >= min(row_counts.max(), 100)].items():
        if abs(spacing / interval - 1) > 0.25:
            raise ValueError(
                f"the rows of {name} are {spacing:g} s apart, but the fleet's interval is "
                f"{interval:g}. Make the two agree, with times in seconds or as ISO dates."
            )


def check_latencies(log: pd.DataFrame, fleet: Fleet, warn: Callable[[str], object]) -> None:
    """Warn if the latencies in `log` or the targets in `fleet` seem to be in milliseconds."""
    for name, latencies in log[log["latency"] > 0].groupby("app")["latency"]:
        target, minimum, median = (
            fleet.apps[name].latency_target,
            latencies.min(),
            latencies.median(),
        )
        if minimum > target:
            warn(
                f"No latency of {name} meets its target of {target:g} s: "
                f"the minimum is {minimum:g} s. "
                'If the column is in milliseconds, name it "latency (ms)".'
            )
        elif target > 500 * median:
            warn(
                f"The latency_target of {name} is {target:g} s, but its median latency is "
                f'{median:g} s. If the target is in milliseconds, write "{target:g}ms".'
            )


def normalise_name(name: str) -> str:
    """Return `name` in a form that ignores letter case and Unicode representation."""
    return unicodedata.normalize("NFKC", name).casefold()


def parse_values(cells: pd.DataFrame, units: dict[str, float]) -> pd.DataFrame:
    """Convert `cells` to numbers, multiplying bare numbers by their column's factor in `units`."""
    log = cells[["app"]].copy()
    texts = cells[[name for name in ACCEPTED_COLUMNS if name in cells and name != "app"]]
    for name, text in normalise_decimal_commas(texts).items():
        is_empty = text.str.lower().isin(MISSING_VALUE_TOKENS)
        numbers = pd.to_numeric(text.where(~is_empty), errors="coerce").astype(float) * units[name]
        if (is_formatted := numbers.isna() & ~is_empty).any():
            numbers[is_formatted] = parse_formatted_values(name, text[is_formatted])
        is_valid = (numbers >= 0) & (numbers <= (1 if name == "unserved" else MAX_VALUE))
        # A quantile beyond a histogram's last bucket is infinite, and is treated as unknown.
        is_valid |= (is_empty & (name != "time")) | (np.isposinf(numbers) & (name == "latency"))
        if not is_valid.all():
            line_number = is_valid.idxmin()
            hint = HINTS.get(name, NUMBER_HINT)
            raise ValueError(
                f'line {line_number}: {name} is "{cells.loc[line_number, name][:40]}". {hint}'
            )
        if name in REQUIRED_COLUMNS and name != "latency" and is_empty.all():
            raise ValueError(f"the column {name} is empty. Give a value in each row.")
        log[name] = numbers.where(np.isfinite(numbers))
    log["time"] = log["time"].where(log["time"] < MAX_EPOCH_SECONDS, log["time"] / 1000)
    return log


def normalise_decimal_commas(texts: pd.DataFrame) -> pd.DataFrame:
    """Replace decimal commas in `texts` with points.

    Commas are decimal if at least one cannot be a thousands separator and no value has a decimal
    point.
    """
    cells = texts.stack()
    commas = cells[cells.str.contains(",", regex=False)]
    if commas.str.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?").all():
        return texts
    if texts.drop(columns="time").stack().str.contains(".", regex=False).any():
        return texts
    return texts.apply(lambda column: column.str.replace(",", "."))


def parse_formatted_values(name: str, text: pd.Series) -> pd.Series:
    """Convert the dates, durations or percentages of column `name`. Other text becomes NaN."""
    if name == "time":
        dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    if name == "unserved":
        return pd.to_numeric(text.str.removesuffix("%").str.strip(), errors="coerce") / 100
    return text.map(parse_duration_or_nan) if name == "latency" else np.nan


def parse_duration_or_nan(text: str) -> float:
    """Return the duration `text` in seconds, or NaN if it is invalid."""
    try:
        return parse_duration(text)
    except ValueError:
        return np.nan
