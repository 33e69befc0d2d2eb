"""The fleet: the server pool, the applications and their SLA parameters, read from TOML."""

import contextlib
import math
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any

from sparsa_allocation.inputs.spelling import format_value, suggest_name
from sparsa_allocation.inputs.text_file import read_text
from sparsa_allocation.inputs.units import MAX_VALUE, parse_duration

MAX_FILE_MIB = 16
MAX_POOL_SIZE = 100_000
MAX_VALUE_TABLE_SIZE = 20_000_000
"""Applications times servers. A decision computes a value for each such pair."""
MIN_INTERVAL_SECONDS = 0.001
MAX_STARTUP_INTERVALS = 10_000
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
DURATION_KEYS = ("interval", "latency_target", "startup")
INTEGER_KEYS = ("pool", "min_servers", "max_servers")
POSITIVE_KEYS = ("interval", "latency_target", "pool", "capacity", "server_cost", "max_servers")
QUERY_KEYS = ("rate", "latency", "unserved", "ready", "pending", "desired")


@dataclass(frozen=True, kw_only=True)
class App:
    """The settings of one application.

    Parameters
    ----------
    latency_target : float
        The latency in seconds at which half of `penalty` is due.
    penalty : float
        The cost of one interval with latency well above the target.
    outage_penalty : float, optional
        The additional cost of one interval in which no request is served. The default is five times
        `penalty`.
    startup : float, default 0
        The seconds that a new server takes to become ready.
    min_servers : int, default 1
        The lower bound on the server count.
    max_servers : int, optional
        The upper bound on the server count. The default is the pool size.
    capacity : float, optional
        The requests per second that saturate one server, for policies that fit no model. The
        default is an estimate from the readings.
    queries : mapping of str to str, optional
        The PromQL query for each column of the log.
    """

    latency_target: float
    penalty: float
    outage_penalty: float | None = None
    startup: float = 0.0
    min_servers: int = 1
    max_servers: int | None = None
    capacity: float | None = None
    queries: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """A pool of servers and the applications that share it.

    Parameters
    ----------
    interval : float
        The seconds between readings.
    pool : int
        The maximum total number of servers.
    server_cost : float, default 1
        The cost of one ready or starting server for one interval.
    apps : mapping of str to App
        The applications, by name.
    prometheus : str, optional
        The URL of the Prometheus server. It may hold a secret, so `repr` omits it.

    Raises
    ------
    ValueError
        If the settings contradict each other or exceed a size limit.
    """

    interval: float
    pool: int
    server_cost: float = 1.0
    apps: Mapping[str, App]
    prometheus: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.apps:
            raise ValueError("apps is empty. Add a table such as [apps.shop].")
        if self.pool > MAX_POOL_SIZE:
            raise ValueError(f"pool is {self.pool}, and the limit is {MAX_POOL_SIZE}.")
        if self.pool * len(self.apps) > MAX_VALUE_TABLE_SIZE:
            raise ValueError(
                f"pool × applications is over the limit of {MAX_VALUE_TABLE_SIZE:,}. "
                "Split the fleet."
            )
        if self.interval < MIN_INTERVAL_SECONDS:
            raise ValueError(f"interval is {self.interval:g} s, and the minimum is 1 ms.")
        for name, app in self.apps.items():
            # The log reader strips cells, and error messages must fit on one line.
            if not name or name != name.strip() or CONTROL_CHARACTERS.search(name):
                raise ValueError(
                    f"apps has the name {format_value(name)}. "
                    "Give one with no control characters, and no space at either end."
                )
            if app.startup > MAX_STARTUP_INTERVALS * self.interval:
                raise ValueError(
                    f"apps.{name}.startup is {app.startup:g} s, "
                    f"and the limit is {MAX_STARTUP_INTERVALS:,} intervals."
                )
            if app.max_servers is not None and app.max_servers < app.min_servers:
                raise ValueError(
                    f"apps.{name}.max_servers is {app.max_servers}, "
                    f"below its min_servers of {app.min_servers}."
                )
        if (total_minimum := sum(app.min_servers for app in self.apps.values())) > self.pool:
            raise ValueError(f"pool is {self.pool}, but the min_servers add up to {total_minimum}.")

    def get_max_servers(self, name: str) -> int:
        """Return the largest server count that application `name` may have."""
        return min(self.pool, self.apps[name].max_servers or self.pool)

    def get_sla_parameters(self, name: str) -> dict[str, float]:
        """Return the settings of application `name` that a reward receives with each reading."""
        app = self.apps[name]
        return {
            "interval": self.interval,
            "server_cost": self.server_cost,
            "latency_target": app.latency_target,
            "penalty": app.penalty,
            "outage_penalty": 5 * app.penalty if app.outage_penalty is None else app.outage_penalty,
            "startup": app.startup,
        }


def count_startup_intervals(startup: float, interval: float) -> int:
    """Return the number of intervals in which a new server is paid for but is not ready."""
    return math.ceil(startup / interval - 1e-9)


def read_fleet(path: str | os.PathLike[str]) -> Fleet:
    """Read a fleet from a TOML file.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    Fleet
        The validated settings, with durations in seconds.

    Raises
    ------
    ValueError
        If the file is invalid. The message names the key.
    """
    try:
        settings = parse_table(tomllib.loads(read_text(path, MAX_FILE_MIB)), Fleet, "")
        apps = settings["apps"].items()
        settings["apps"] = {
            name: App(**parse_table(app, App, f"apps.{name}.")) for name, app in apps
        }
        return Fleet(**settings)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {CONTROL_CHARACTERS.sub('?', str(error))}") from None


def parse_table(table: Any, record_type: type[App | Fleet], prefix: str) -> dict[str, Any]:
    """Return the validated arguments for `record_type` from a TOML table.

    `prefix` is the table's dotted path, for error messages.
    """
    table = normalise_keys(
        table, [record_field.name for record_field in fields(record_type)], prefix
    )
    for record_field in fields(record_type):
        if (
            record_field.name not in table
            and record_field.default is MISSING
            and record_field.default_factory is MISSING
        ):
            raise ValueError(f"{prefix}{record_field.name} is missing. Add it.")
    return {key: parse_setting(key, value, prefix + key) for key, value in table.items()}


def normalise_keys(table: Any, valid_keys: Collection[str], prefix: str) -> dict[str, Any]:
    """Return `table` with lower-case keys, each of which must be in `valid_keys`."""
    if not isinstance(table, dict):
        raise ValueError(f"{prefix.removesuffix('.')} must be a table.")
    for key in table:
        if key.lower() not in valid_keys:
            hint = suggest_name(key.lower(), valid_keys)
            if prefix and key.lower() in (record_field.name for record_field in fields(Fleet)):
                hint = "Move it above the first [table]."
            elif not prefix and key.lower() in (record_field.name for record_field in fields(App)):
                hint = "Move it under an application's table, such as [apps.shop]."
            raise ValueError(f"{prefix}{key[:40]} is not a setting. {hint}")
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError(f"a key {prefix}* is given twice, in different letter case.")
    return lowered


def parse_setting(key: str, value: Any, location: str) -> Any:
    """Validate and convert the `value` of setting `key`, whose dotted path is `location`."""
    if key == "apps":
        if not isinstance(value, dict):
            raise ValueError("apps must hold tables such as [apps.shop].")
        return value
    if key == "queries":
        queries = normalise_keys(value, QUERY_KEYS, f"{location}.")
        return {name: parse_string(query, f"{location}.{name}") for name, query in queries.items()}
    return (
        parse_string(value, location) if key == "prometheus" else parse_number(key, value, location)
    )


def parse_string(value: Any, location: str) -> str:
    """Return `value`, which must be a string that is not blank."""
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{location} is {format_value(value)}. Give text in quotes.")
    return value


def parse_number(key: str, value: Any, location: str) -> float:
    """Convert `value` to a number in the range and the unit that setting `key` requires."""
    number = math.nan
    with contextlib.suppress(ValueError):
        number = (parse_duration if key in DURATION_KEYS else float)(str(value))
    expected = "an integer" if key in INTEGER_KEYS else "a number"
    if key in DURATION_KEYS:
        expected = 'seconds, or a duration such as "250ms" or "2m",'
    bound = "above zero" if key in POSITIVE_KEYS else "of zero or more"
    if MAX_VALUE < number < math.inf:
        bound = f"up to {MAX_VALUE:g}"
    in_range = 0 < number <= MAX_VALUE or (number == 0 and key not in POSITIVE_KEYS)
    if not in_range or (key in INTEGER_KEYS and not number.is_integer()):
        raise ValueError(f"{location} is {format_value(value)}. Give {expected} {bound}.")
    return int(number) if key in INTEGER_KEYS else number
