"""The user's stored policies, and which of them is the default."""

import os
import re
from pathlib import Path

from sparsa_registry.atomic import check_writable, replacing

DEFAULT_POLICY_NAME = "default"
"""The name that stands for the default until the user selects another. A plugin registers it."""
NAME_PATTERN = re.compile(r"\w[\w-]{0,99}", re.ASCII)


def get_policy_directory() -> Path:
    """Return the directory of the stored policies."""
    from platformdirs import user_data_path  # `import sparsa` must stay cheap.

    data_directory = os.environ.get("SPARSA_DATA") or user_data_path("sparsa", appauthor=False)
    return Path(data_directory) / "policies"


def list_policy_names() -> list[str]:
    """Return the names of the stored policies, sorted."""
    return sorted(
        path.stem
        for path in get_policy_directory().glob("*.npz")
        if NAME_PATTERN.fullmatch(path.stem)
    )


def get_policy_path(name: str) -> Path:
    """Return the file that stores the policy `name`, whether or not it exists."""
    if not NAME_PATTERN.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a stored policy. Use letters, digits, _ and -.")
    return get_policy_directory() / f"{name}.npz"


def add_policy(name: str, source: Path) -> None:
    """Store a copy of the policy file `source` as `name`."""
    _write_file(get_policy_path(name), source.read_bytes(), source)


def remove_policy(name: str) -> None:
    """Delete the stored policy `name`, and reset the selection if it was selected."""
    if name not in list_policy_names():
        raise ValueError(f"There is no stored policy named {name!r}. See `sparsa policies list`.")
    if name == get_selected_name():
        select_policy(DEFAULT_POLICY_NAME)
    get_policy_path(name).unlink()


def select_policy(name: str) -> None:
    """Record `name` as the user's default policy."""
    _write_file(get_policy_directory() / "in-use", name.encode())


def get_selected_name() -> str:
    """Return the name that `select_policy` recorded, or `DEFAULT_POLICY_NAME`."""
    try:
        return (get_policy_directory() / "in-use").read_text(
            "utf-8", "replace"
        ).strip() or DEFAULT_POLICY_NAME
    except OSError:  # A service may have no readable home directory.
        return DEFAULT_POLICY_NAME


def default_policy() -> str:
    """Return the policy to use when the caller gives none.

    Returns
    -------
    str
        The value of `SPARSA_POLICY`, or else the name selected by `sparsa policies use`, or else
        "default".
    """
    return os.environ.get("SPARSA_POLICY") or get_selected_name()


def _write_file(path: Path, content: bytes, *inputs: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path, *inputs)
    with replacing(path) as file:
        file.write(content)
