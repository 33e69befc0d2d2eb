"""The format name and version that begin every stored file."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple


class StoredFormat(NamedTuple):
    """A file format whose header has the keys `format` and `version`.

    Parameters
    ----------
    name : str
        The value of `format`, such as "sparsa-policy".
    version : int
        The version that is written, which is also the newest that is read.
    label : str
        The name of the format in error messages, such as "policy".
    damage_message : str
        The text that follows the path in the error for an unreadable file.
    """

    name: str
    version: int
    label: str
    damage_message: str

    def create_header(self) -> dict[str, Any]:
        """Return the `format` and `version` entries of a new file."""
        return {"format": self.name, "version": self.version}

    def check_header(self, header: object, path: str | os.PathLike[str]) -> None:
        """Check that a parsed header has this format, in a supported version.

        Parameters
        ----------
        header : object
            The parsed JSON value.
        path : str or os.PathLike
            The file, for the error message.

        Raises
        ------
        ValueError
            If `header` is malformed, has another format, or has a newer version.
        """
        if not (
            isinstance(header, Mapping)
            and header.get("format") == self.name
            and isinstance(header.get("version"), int | float)
        ):
            raise self.create_damage_error(path)
        if header["version"] > self.version:
            raise ValueError(
                f"{path} has {self.label} format {header['version']}, and this sparsa reads up to "
                f"{self.version}. Upgrade sparsa."
            )

    def create_damage_error(self, path: str | os.PathLike[str]) -> ValueError:
        """Return the error to raise when the content of `path` cannot be parsed."""
        return ValueError(f"{path} {self.damage_message}")
