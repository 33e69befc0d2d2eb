"""Policy files: NumPy's `.npz` with a JSON header, and never a pickle."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsa_registry.atomic import replacing
from sparsa_registry.formats import StoredFormat

FORMAT = StoredFormat(
    "sparsa-policy",
    1,
    "policy",
    "is damaged, or is not a sparsa policy file. Copy or train it again.",
)
# zipfile reads a flipped bit as encryption or an unknown method, and raises a RuntimeError.
PARSE_ERRORS = (
    *(ValueError, KeyError, TypeError, AttributeError, EOFError, OSError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)


@dataclass(frozen=True, eq=False)
class PolicyFile:
    """A trained policy, as it is stored.

    Parameters
    ----------
    flowchart : str
        The name of the flowchart that it was trained for.
    learner : str
        The name of the learner that restores it.
    model : Mapping[str, Any]
        The learner's JSON values.
    arrays : Mapping[str, NDArray[Any]]
        The learner's NumPy arrays.
    provenance : Mapping[str, Any]
        JSON values that describe the training: date, versions, machine, reward and data.
    """

    flowchart: str
    learner: str
    model: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy atomically.

        Parameters
        ----------
        path : str | os.PathLike[str]
            The output file, normally with the suffix `.npz`.
        """
        header = FORMAT.create_header() | {
            "flowchart": self.flowchart,
            "learner": self.learner,
            "model": self.model,
            "provenance": self.provenance,
        }
        with replacing(Path(path)) as file:
            np.savez_compressed(file, header=json.dumps(header), allow_pickle=False, **self.arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "PolicyFile":
        """Read a policy file, without unpickling anything.

        Parameters
        ----------
        path : str | os.PathLike[str]
            The file to read.

        Returns
        -------
        PolicyFile
            The file's content.

        Raises
        ------
        ValueError
            If the file is damaged, has another format, or has a newer version.
        """
        content = io.BytesIO(Path(path).read_bytes())
        try:
            with np.lib.npyio.NpzFile(content) as archive:
                arrays = dict(archive)
            header = json.loads(str(arrays.pop("header")))
        except PARSE_ERRORS as error:
            raise FORMAT.create_damage_error(path) from error
        FORMAT.check_header(header, path)
        try:
            return cls(
                header["flowchart"],
                header["learner"],
                header["model"],
                arrays,
                header.get("provenance", {}),
            )
        except KeyError as error:
            raise FORMAT.create_damage_error(path) from error
