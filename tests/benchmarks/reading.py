"""Time `read` against SciPy's `mmread` on large, clean Matrix Market files."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

from sparsa_linear import read
from sparsa_linear.files.gallery import build_stencil_matrix

ROUND_COUNT = 7


def time_reader(reader: Callable[[Path], object], path: Path) -> tuple[float, float]:
    """Return the CPU and wall seconds that `reader` takes on `path`."""
    cpu, wall = time.process_time(), time.perf_counter()
    reader(path)
    return time.process_time() - cpu, time.perf_counter() - wall


def main(side: int = 70) -> None:
    grid = sp.coo_array(build_stencil_matrix(side, 0.0, 0.0, 0.0))
    random_matrix = sp.coo_array((np.random.default_rng(0).standard_normal(grid.nnz), grid.coords))
    cases = {
        "17 digits": (random_matrix, "general"),
        "small integers": (grid, "general"),
        "symmetric": (random_matrix, "symmetric"),
        "complex": (random_matrix * (1 + 0.3j), "general"),
    }
    print(f"{'values':16}{'MB':>5}{'mmread, CPU':>13}{'read over it: CPU':>19}{'wall':>6}")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "A.mtx")
        for name, (A, symmetry) in cases.items():
            scipy.io.mmwrite(path, A, symmetry=symmetry)
            runs = [
                [time_reader(f, path) for f in (read, scipy.io.mmread)] for _ in range(ROUND_COUNT)
            ]
            read_times, mmread_times = np.min(runs, axis=0)
            cpu, wall = read_times / mmread_times
            print(
                f"{name:16}{path.stat().st_size / 1e6:5.0f}{mmread_times[0]:12.3f}s{cpu:19.2f}"
                f"{wall:6.2f}"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
