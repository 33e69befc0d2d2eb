"""`SPARSA_RECORD=directory` saves a sample of the solved matrices, for `sparsa train`."""

import os
import warnings
from collections import Counter
from pathlib import Path

import scipy.sparse as sp

from sparsa import replacing
from sparsa_linear.operators.csr_matrix import Matrix

MAX_FILE_COUNT = 100
MAX_TOTAL_BYTES = 2**30
SAMPLING_RATIO = 4

_solve_counts: Counter[tuple[str, int, int]] = Counter()
"""The number of solves for each directory and size class."""


def record_matrix(A: Matrix) -> None:
    """Save `A` at solves 1, 4, 16 and so on of its size class, to span a run of any length."""
    if not (directory := os.environ.get("SPARSA_RECORD")) or "matrix_free" in A.facts:
        return
    size_class = directory, A.n.bit_length(), A.csr.data.nbytes.bit_length()
    _solve_counts[size_class] = count = _solve_counts[size_class] + 1
    while count % SAMPLING_RATIO == 0:
        count //= SAMPLING_RATIO
    if count == 1:
        try:
            _write_matrix(A, Path(directory))
        except OSError as error:
            # A failure to record must not fail the solve.
            message = (
                f"SPARSA_RECORD: cannot write to {directory}: {error.strerror}. "
                "Set another directory."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def _write_matrix(A: Matrix, directory: Path) -> None:
    """Save `A` in `directory` if the limits allow. The digest in its name prevents duplicates."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"system-{A.n}-{A.compute_digest()}.npz"
    sizes = [file.stat().st_size for file in directory.glob("system-*.npz")]
    free_bytes = MAX_TOTAL_BYTES - sum(sizes) - sum(array.nbytes for array in A.csr)
    if len(sizes) < MAX_FILE_COUNT and free_bytes > 0 and not path.exists():
        with replacing(path) as file:
            sp.save_npz(file, A.to_scipy(), compressed=False)
