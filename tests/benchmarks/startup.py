"""Time the first solve with an empty compile cache, and later ones in new processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

SOLVE_ARGUMENTS = ["-m", "sparsa", "solve"]


def time_process(arguments: list[str], cache_directory: str) -> float:
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    print(f"{'':28}{'first':>8}{'later':>8}{'over importing SciPy':>22}")
    for system in sys.argv[1:] or [
        "gallery:poisson2d:12",
        "gallery:poisson3d",
        "gallery:helmholtz",
    ]:
        with tempfile.TemporaryDirectory() as cache_directory:
            cold_seconds = time_process([*SOLVE_ARGUMENTS, system], cache_directory)
            commands = [*SOLVE_ARGUMENTS, system], ["-c", "import scipy.sparse.linalg"]
            runs = [
                [time_process(command, cache_directory) for command in commands] for _ in range(5)
            ]
        warm_seconds, import_seconds = map(statistics.median, zip(*runs, strict=True))
        print(
            f"{system[-27:]:28}{cold_seconds:7.1f}s{warm_seconds:7.2f}"
            f"s{warm_seconds / import_seconds:22.1f}"
        )


if __name__ == "__main__":
    main()
