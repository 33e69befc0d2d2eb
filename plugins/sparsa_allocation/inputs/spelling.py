"""Detection of misspelt names, and abbreviation of input values for error messages."""

import difflib
import reprlib
from collections.abc import Collection
from functools import partial

import sparsa

format_value = reprlib.repr
suggest_name = partial(sparsa.suggest_name, format_name=str, max_listed=12)


def find_misspelling(name: str, unknown_names: Collection[str]) -> str | None:
    """Return the first of `unknown_names` that resembles `name` or starts with it, if any."""
    for unknown_name in unknown_names:
        word = unknown_name.strip().lower()[:100]
        if word.startswith(name) or difflib.SequenceMatcher(None, name, word).ratio() >= 0.7:
            return unknown_name
    return None
