"""The CPU and memory limits of this process's Linux control groups, versions 1 and 2.

A container's limits are set there, and psutil and `os.cpu_count` report only the host's resources.
"""

import math
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

PROCESS_DIRECTORY = Path("/proc/self")
# For each version: the files of the limit and the usage, and the prefix of keys in memory.stat.
MEMORY_FILES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    2: ("memory.max", "memory.current", ""),
}
UNLIMITED_BYTES = 2**62  # Version 1 reports no limit as 2⁶³ rounded down to a page.


@cache
def read_cpu_quota() -> float:
    """Return the smallest CPU quota in whole CPUs, rounded up, or infinity if there is none."""
    cpu_count = math.inf
    for version, directory in list_cgroups("cpu"):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):  # The controller is disabled, or the quota is "max".
            fields = " ".join((directory / name).read_text() for name in names).split()
            quota, period = map(int, fields)
            if quota > 0:
                cpu_count = min(cpu_count, math.ceil(quota / period))
    return cpu_count


def read_available_memory() -> float:
    """Read the memory that the process's control groups leave available.

    Returns
    -------
    float
        The bytes left under the tightest limit, or infinity if there is no limit.
    """
    available = math.inf
    for version, directory in list_cgroups("memory"):
        limit_name, usage_name, prefix = MEMORY_FILES[version]
        with suppress(OSError, ValueError):  # The controller is disabled, or the limit is "max".
            limit = int((directory / limit_name).read_text())
            if limit < UNLIMITED_BYTES:
                usage = int((directory / usage_name).read_text())
                available = min(available, limit - usage + read_page_cache(directory, prefix))
    return max(available, 0)


def read_page_cache(directory: Path, prefix: str) -> int:
    """Return the bytes of cached files, which count as usage but are reclaimed on demand."""
    keys = f"{prefix}active_file", f"{prefix}inactive_file"
    with suppress(OSError):
        pairs = map(str.split, (directory / "memory.stat").read_text().splitlines())
        return sum(int(value) for key, value in pairs if key in keys)
    return 0


@cache
def list_cgroups(controller: str) -> list[tuple[int, Path]]:
    """Return the version and directory of the cgroup for `controller`, and of its ancestors."""
    try:
        memberships, mounts = (
            (PROCESS_DIRECTORY / name).read_text(errors="surrogateescape").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return []
    paths = {}
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers or controller in controllers.split(","):
            paths[1 if controllers else 2] = Path(path)
    cgroups = []
    for fields in (line.split(" ") for line in mounts):
        filesystem, options = fields[-3], fields[-1].split(",")
        version = {"cgroup": 1, "cgroup2": 2}.get(filesystem)
        if version not in paths or (version == 1 and controller not in options):
            continue
        # A container often mounts only its own subtree of the hierarchy.
        subtree, mount_point = map(unescape_path, fields[3:5])
        if paths[version].is_relative_to(subtree):
            relative = paths[version].relative_to(subtree)
            cgroups += [(version, mount_point / level) for level in (relative, *relative.parents)]
    return cgroups


def unescape_path(field: str) -> Path:
    """Return the path in a mountinfo `field`, which has octal escapes for whitespace."""
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field))
