"""Units of time, and the numeric limits that all inputs share."""

import re

SECONDS_PER_UNIT: dict[str, float] = {
    unit: factor
    for units, factor in [
        ("us µs μs", 1e-6),
        ("ms msec millisecond milliseconds", 1e-3),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
    ]
    for unit in units.split()
}
MAX_DURATION_LENGTH = 100
DURATION_TERM = re.compile(
    rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(sorted(SECONDS_PER_UNIT, key=len, reverse=True))})\s*"
)
MAX_VALUE = 1e15
MAX_EPOCH_SECONDS = 1e11
"""A larger timestamp would be after the year 5000, so it is read as milliseconds."""


def parse_duration(text: str) -> float:
    """Convert `text`, a bare number or a duration such as `250ms` or `1m30s`, to seconds.

    Any other text raises ValueError.
    """
    text = text.strip().lower()
    if not 0 < len(text) <= MAX_DURATION_LENGTH or DURATION_TERM.sub("", text):
        return float(text)
    return sum(
        float(amount) * SECONDS_PER_UNIT[unit] for amount, unit in DURATION_TERM.findall(text)
    )
