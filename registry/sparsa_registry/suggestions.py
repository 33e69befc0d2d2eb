"""The hint that follows an unknown name in an error message."""

import difflib
from collections.abc import Callable, Collection


def suggest_name(
    name: str,
    valid_names: Collection[str],
    *,
    fallback: str | None = None,
    format_name: Callable[[str], str] = repr,
    max_listed: int | None = None,
) -> str:
    """Suggest the valid name that is closest to an unknown one.

    Parameters
    ----------
    name : str
        The unknown name.
    valid_names : Collection[str]
        The names that would have been accepted.
    fallback : str, optional
        The result if no name is close. By default, the result then lists `valid_names`.
    format_name : Callable[[str], str]
        Formats the suggested name.
    max_listed : int, optional
        The maximum number of names to list.

    Returns
    -------
    str
        A sentence such as "Did you mean 'gmres'?" or "Choose from: cg, gmres."
    """
    if matches := difflib.get_close_matches(name, valid_names, n=1):
        return f"Did you mean {format_name(matches[0])}?"
    listed_names = list(valid_names)[:max_listed]
    ending = ", …" if len(listed_names) < len(valid_names) else "."
    return fallback or f"Choose from: {', '.join(listed_names)}{ending}"
