"""Locate the files that a command's arguments refer to, for `check_writable`."""

import os
from pathlib import Path

from sparsa.core.policies import resolve_policy_name
from sparsa_registry import Catalogue, discover


def locate_policy(policy: object, catalogue: Catalogue | None = None) -> Path | None:
    """Find the file of a policy.

    Parameters
    ----------
    policy : object
        A path, a stored name or a registered name.
    catalogue : Catalogue | None
        The source of registered policies. By default, `discover()`.

    Returns
    -------
    Path | None
        The file, or None if `policy` is unknown or has no file.
    """
    if isinstance(policy, str):
        try:
            policy = resolve_policy_name(policy, discover() if catalogue is None else catalogue)
        except ValueError:  # The command reports an unknown name when it loads the policy.
            return None
    return Path(policy) if isinstance(policy, str | os.PathLike) else None


def locate_code(reference: object) -> Path | None:
    """Find the source file of a code reference.

    Parameters
    ----------
    reference : object
        `file.py:NAME`, or `module:NAME` for a module in the working directory.

    Returns
    -------
    Path | None
        The file, or None if `reference` is not a code reference.
    """
    if not isinstance(reference, str) or ":" not in reference:
        return None
    source = reference.rpartition(":")[0]
    return Path(source if source.endswith(".py") else source.replace(".", "/") + ".py")


def locate_examples(source: object) -> Path | None:
    """Return the directory of a `source` such as `DIRECTORY` or `PREFIX:DIRECTORY`."""
    if not isinstance(source, str | os.PathLike):
        return None
    text = os.fspath(source)
    while text and not os.path.exists(text):
        text = text.partition(":")[2]
    return Path(text) if text else None
