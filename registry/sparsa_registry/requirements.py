"""Check the entries of a record's `requires` without importing them."""

import importlib.util
import re
from importlib import metadata


def describe_unmet_requirement(requirement: str) -> str | None:
    """Return None if `requirement` is met, and otherwise what to install.

    `requirement` is a top-level module, or a distribution with its minimum version, "name>=1.2".
    """
    name, separator, minimum_version = (part.strip() for part in requirement.partition(">="))
    if not separator:
        return None if importlib.util.find_spec(name) else requirement
    try:
        installed_version = metadata.version(name)
    except metadata.PackageNotFoundError:
        return requirement
    if parse_release(installed_version) < parse_release(minimum_version):
        return f"{requirement}, but {installed_version} is installed"
    return None


def parse_release(version: str) -> list[int]:
    """Return the leading numbers of `version` without trailing zeros: [1, 2] for "1.2.0rc1"."""
    numbers = [int(number) for number in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return numbers
