"""Write a solution vector atomically, at full precision."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sparsa import check_writable, replacing


def _write_matrix_market(file: BinaryIO, x: Any) -> None:
    from scipy.io import mmwrite

    mmwrite(file, x if x.ndim == 2 else x[:, None], symmetry="general")


def _write_matlab(file: BinaryIO, x: Any) -> None:
    from scipy.io import savemat

    savemat(file, {"x": x}, oned_as="column")


WRITERS: dict[str, Callable[[BinaryIO, Any], None]] = {
    ".npy": np.save,
    ".mtx": _write_matrix_market,
    ".mat": _write_matlab,
    ".csv": lambda file, x: np.savetxt(file, x, "%s", ","),
    ".txt": lambda file, x: np.savetxt(file, x, "%s"),
}


def check_solution_output(path: Path, *inputs: Path | None) -> None:
    """Raise `ValueError` if `path` has an unknown extension, or is one of `inputs`."""
    if path.suffix.lower() not in WRITERS:
        raise ValueError(f"Cannot write {path}. Its name must end in {', '.join(WRITERS)}.")
    check_writable(path, *inputs)


def write_solution(path: Path, x: Any) -> None:
    """Write `x` to `path`, in the format of its extension."""
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](file, x)
