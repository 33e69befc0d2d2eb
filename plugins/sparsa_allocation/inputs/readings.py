"""Validation of one interval's readings, which happens before they change any state."""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

from sparsa_allocation.inputs.columns import READING_COLUMNS
from sparsa_allocation.inputs.fleet import Fleet
from sparsa_allocation.inputs.spelling import find_misspelling, format_value, suggest_name
from sparsa_allocation.inputs.units import MAX_EPOCH_SECONDS, MAX_VALUE

ACCEPTED_KEYS = (*READING_COLUMNS, "app", "desired")
"""The log's other columns are accepted too, so that a row of the log is a valid reading."""


def is_valid_number(value: Any) -> bool:
    """Return whether `value` is a real number from 0 to `MAX_VALUE`, and not a boolean."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and 0 <= value <= MAX_VALUE


def validate_time(time: Any) -> float | None:
    """Return `time` in seconds, converting from milliseconds if necessary."""
    if time is None:
        return None
    if not is_valid_number(time):
        raise ValueError(f"time is {format_value(time)}. Give seconds.")
    return time if time < MAX_EPOCH_SECONDS else time / 1000


def validate_readings(apps: Any, fleet: Fleet) -> dict[str, dict[str, float]]:
    """Return the values of each reading in `apps` as floats, without those that are None or NaN."""
    if not isinstance(apps, Mapping):
        raise ValueError("apps must map each application's name to its reading.")
    readings: dict[str, dict[str, float]] = {}
    for name, reading in apps.items():
        if name not in fleet.apps:
            hint = suggest_name(str(name), fleet.apps)
            raise ValueError(f"{format_value(name)} is not in the fleet. {hint}")
        if not isinstance(reading, Mapping | None):
            raise ValueError(f"apps.{name} must map names such as rate to numbers.")
        check_spelling(reading or {}, ACCEPTED_KEYS, f"apps.{name}")
        raw_values = {key: (reading or {}).get(key) for key in READING_COLUMNS}
        values = {
            key: value for key, value in raw_values.items() if value is not None and value == value
        }
        for key, value in values.items():
            if not is_valid_number(value) or (key == "unserved" and value > 1):
                expected = (
                    "a fraction from 0 to 1" if key == "unserved" else "a number of zero or more"
                )
                raise ValueError(
                    f"apps.{name}.{key} is {format_value(value)}. Give {expected}, or null."
                )
        readings[name] = {key: float(value) for key, value in values.items()}
    return readings


def check_spelling(mapping: Mapping[Any, Any], valid_keys: Collection[str], location: str) -> None:
    """Raise ValueError if a key of `mapping` resembles an entry of `valid_keys` that is absent.

    Other unknown keys are allowed. `location` names `mapping` in the message.
    """
    unknown_names = [str(key) for key in mapping if key not in valid_keys]
    for key in valid_keys:
        if key not in mapping and (misspelt_key := find_misspelling(key, unknown_names)):
            raise ValueError(
                f"{location} has the unknown key {format_value(misspelt_key)}. Did you mean {key}?"
            )


def format_ignored_keys(reading: Mapping[Any, Any] | None) -> str:
    """Return the unknown keys of `reading` as comma-separated text, empty if there are none."""
    unknown_names = [key for key in reading or () if key not in ACCEPTED_KEYS]
    return format_value(unknown_names)[1:-1]
