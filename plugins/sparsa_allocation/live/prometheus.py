"""A client that fetches readings from the Prometheus HTTP API."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

import aiohttp
import pandas as pd
from yarl import URL

from sparsa_allocation.inputs.csv_table import LOG_COLUMNS
from sparsa_allocation.inputs.fleet import Fleet

REQUIRED_COLUMNS = ("rate", "latency", "ready")
MAX_POINTS_PER_REQUEST = 10_000
"""Prometheus rejects a range of more than 11,000 points."""
MAX_CONNECTIONS = 8
MAX_ROWS = 5_000_000
IMPORT_TIMEOUT_SECONDS = 130
"""Slightly above Prometheus' own query timeout, so that its error message arrives."""


class PrometheusClient:
    """An asynchronous context manager that runs the queries of a fleet."""

    def __init__(self, fleet: Fleet, timeout: float) -> None:
        self.url = URL(fleet.prometheus or "")
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ValueError(
                'Set prometheus in the fleet, or pass --prometheus: such as "http://localhost:9090".'
            )
        for name, app in fleet.apps.items():
            for column in REQUIRED_COLUMNS:
                if column not in app.queries:
                    raise ValueError(f"apps.{name}.queries.{column} is missing from the fleet.")
        self.fleet, self.timeout = fleet, timeout

    async def __aenter__(self) -> "PrometheusClient":
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=MAX_CONNECTIONS),
            timeout=aiohttp.ClientTimeout(total=self.timeout),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def fetch_samples(
        self, app: str, column: str, start: float, interval_count: int
    ) -> list[float]:
        """Return a value for each interval from `start`. Missing and infinite values become NaN."""
        key, step = f"apps.{app}.queries.{column}", self.fleet.interval
        values = [math.nan] * interval_count
        for first_index in range(0, interval_count, MAX_POINTS_PER_REQUEST):
            last_index = min(first_index + MAX_POINTS_PER_REQUEST, interval_count) - 1
            times = {
                "start": start + first_index * step,
                "end": start + last_index * step,
                "step": step,
            }
            form = {name: f"{seconds:.3f}" for name, seconds in times.items()}
            result = await self._query_range(
                key, form | {"query": self.fleet.apps[app].queries[column]}
            )
            # Series may follow one another, as when a label changes, but must not overlap.
            points = [point for series in result for point in series.get("values", ())]
            if len({time for time, _ in points}) < len(points):
                raise ValueError(f"{key} gives {len(result)} series at once. Wrap it in sum().")
            for time, text in points:
                if math.isfinite(value := float(text)):
                    values[round((time - start) / step)] = value
        return values

    async def _query_range(self, key: str, form: dict[str, str]) -> list[dict[str, Any]]:
        """Post the range query `form` and return its series. `key` names the query in errors."""
        redacted_url = self.url.origin()  # Any other part of the URL may hold a token.
        try:
            async with self._session.post(self.url / "api/v1/query_range", data=form) as response:
                body = await response.json()
        except aiohttp.ContentTypeError as error:
            raise OSError(
                f"{redacted_url} responded with status {error.status}, and no JSON."
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = type(error).__name__  # Most of aiohttp's messages repeat the whole URL.
            if isinstance(error, TimeoutError):
                cause = f"no response in {self.timeout:g} s"
            elif isinstance(error, aiohttp.ClientConnectorError):
                cause = str(error)
            raise OSError(f"Cannot read Prometheus at {redacted_url}: {cause}") from None
        match body:
            case {"status": "success", "data": {"result": list(result)}}:
                return result
            case {"error": error}:
                raise ValueError(f"Prometheus refused {key}: {error}")
        raise OSError(f"{redacted_url} did not return a Prometheus API response.")

    async def fetch_readings(self, time: float) -> tuple[dict[str, dict[str, float]], list[str]]:
        """Return each application's reading at `time`, and the error messages.

        The value of a failed query is NaN.
        """
        apps = self.fleet.apps
        keys = [
            (name, column)
            for name, app in apps.items()
            for column in app.queries
            if column != "desired"
        ]
        queries = (self.fetch_samples(name, column, time, 1) for name, column in keys)
        results = await asyncio.gather(*queries, return_exceptions=True)
        readings: dict[str, dict[str, float]] = {name: {"pending": 0.0} for name in apps}
        errors = []
        for (name, column), result in zip(keys, results, strict=True):
            if isinstance(result, BaseException):
                errors.append(str(result))
                result = [math.nan]
            readings[name][column] = clamp_value(column, result[0])
        return readings, list(dict.fromkeys(errors))


def clamp_value(column: str, value: float) -> float:
    """Clamp `value` to the range of `column`, or return NaN if it is invalid.

    Differences and ratios of series that are scraped at different times can briefly leave the
    range.
    """
    if value < 0:
        return 0.0 if column in ("pending", "unserved") else math.nan
    return 1.0 if column == "unserved" and value > 1 else value


async def import_log(
    fleet: Fleet, start: float, end: float, warn: Callable[[str], object]
) -> pd.DataFrame:
    """Return the log of `fleet` from `start` to `end`, both in seconds since 1970."""
    if not abs(end - start) / fleet.interval * len(fleet.apps) <= MAX_ROWS:
        raise ValueError(f"That range is over the limit of {MAX_ROWS:,} rows. Move --start.")
    start = math.ceil(start / fleet.interval) * fleet.interval
    interval_count = math.floor((end - start) / fleet.interval) + 1
    if interval_count < 2:
        raise ValueError("--start must be at least two intervals before --end.")
    tables = []
    async with PrometheusClient(fleet, IMPORT_TIMEOUT_SECONDS) as prometheus:
        for name, app in fleet.apps.items():
            table = pd.DataFrame(
                {"time": [start + i * fleet.interval for i in range(interval_count)]}
            )
            for column in app.queries:
                values = await prometheus.fetch_samples(name, column, start, interval_count)
                table[column] = [clamp_value(column, value) for value in values]
                if table[column].isna().all():
                    message = f"apps.{name}.queries.{column} has no data in that time range."
                    if column in REQUIRED_COLUMNS:
                        raise ValueError(message)
                    warn(message)
            tables.append(table.assign(app=name).dropna(subset=list(REQUIRED_COLUMNS), how="all"))
    return pd.concat(tables).sort_values(["time", "app"]).reindex(columns=LOG_COLUMNS)
