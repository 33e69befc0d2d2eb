"""Whole programs in each host, with the host's default solver and with sparsa.

    SPARSA_DISABLE=pardiso,cholmod,umfpack,petsc python tests/benchmarks/hosts.py

Run it in the environment of .ci/install-hosts, after `sparsa warm`. The programs are those of
docs/examples/hosts. "Whole" is a fresh process from start to exit. "Running" is the best of further
runs of the small program in that process.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "docs/examples/hosts"
# The file, the small and the large size, the dimensions, and further arguments.
PROGRAMS = {
    "scikit-fem": ("skfem", 8, 28, 3, ""),
    "solve_ivp, BDF": ("scipy", 20, 300, 2, ""),
    "solve_ivp, Radau": ("scipy", 20, 220, 2, "method='Radau'"),
    "FiPy": ("fipy", 20, 300, 2, ""),
    "SfePy": ("sfepy", 6, 26, 3, ""),
    "petsc4py": ("petsc", 20, 300, 2, ""),
}
SCRIPT = """
import runpy, time
run = runpy.run_path({path!r})["run"]
for _ in range({run_count}):
    start = time.perf_counter()
    run({with_sparsa}, {size}, {extra_arguments})
    print(time.perf_counter() - start)
"""


def time_program(
    file: str, with_sparsa: bool, size: int, extra_arguments: str, run_count: int
) -> tuple[float, float]:
    """Return the process's seconds without its repeat runs, and the fastest repeat run."""
    path = str(EXAMPLES / f"with_{file}.py")
    script = SCRIPT.format(
        path=path,
        run_count=run_count,
        with_sparsa=with_sparsa,
        size=size,
        extra_arguments=extra_arguments,
    )
    # FiPy's default is SciPy's LU wherever PETSc is not installed.
    environment = {"FIPY_SOLVERS": "scipy"} | dict(os.environ)
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    seconds = time.perf_counter() - start
    repeat_seconds = [float(line) for line in output.splitlines()[-run_count:]][1:]
    return seconds - sum(repeat_seconds), min(repeat_seconds, default=0.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="of the large programs' unknowns")
    parser.add_argument("--only", default="", help="the hosts whose names contain this")
    arguments = parser.parse_args()
    programs = {name: row for name, row in PROGRAMS.items() if arguments.only in name}

    print("| Large program | Cells | Default, s | sparsa, s | Gain |\n|---" + "|--:" * 4 + "|")
    for name, (file, _, large_size, dimensions, extra_arguments) in programs.items():
        size = round(large_size * arguments.scale ** (1 / dimensions))
        default_times, sparsa_times = (
            time_program(file, with_sparsa, size, extra_arguments, 1)[0]
            for with_sparsa in (False, True)
        )
        cells = size**dimensions
        print(
            f"| {name} | {cells:,} | {default_times:.1f} | {sparsa_times:.1f} | "
            f"{default_times / sparsa_times:.1f}× |"
        )

    print("\n| Small program | Cells | Running, default, ms | Running, sparsa, ms | Ratio ", end="")
    print("| More to start, s |\n|---" + "|--:" * 5 + "|")
    for name, (file, size, _, dimensions, extra_arguments) in programs.items():
        default_times, sparsa_times = (
            time_program(file, with_sparsa, size, extra_arguments, 6)
            for with_sparsa in (False, True)
        )
        startup_seconds = (sparsa_times[0] - sparsa_times[1]) - (
            default_times[0] - default_times[1]
        )
        print(
            f"| {name} | {size**dimensions:,} | {1e3 * default_times[1]:.1f} | "
            f"{1e3 * sparsa_times[1]:.1f} "
            f"| {sparsa_times[1] / default_times[1]:.2f} | {startup_seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
