"""Compare the time that `recommend` predicts with that of `solve`. Usage: prediction.py SUITE...

The suites and SPARSA_FOLDS are those of the race.
"""

import os
import sys
from pathlib import Path

import numpy as np
from contenders import load_fold_policy
from race import list_systems, load_system

from sparsa_linear import recommend, solve
from sparsa_linear.training.precompile import precompile_kernels

MAX_REPEATED_SECONDS = 0.1


def measure_ratio(path: Path) -> float:
    """Return the predicted time over the measured one."""
    A, b, _ = load_system(path, "known")
    folds_path = os.environ.get("SPARSA_FOLDS")
    policy = load_fold_policy(Path(folds_path), path.stem) if folds_path else None
    times = [solve(A, b, policy=policy).seconds]
    while len(times) < 5 and sum(times) < MAX_REPEATED_SECONDS:
        times.append(solve(A, b, policy=policy).seconds)
    return recommend(A, 1, policy=policy)[0].seconds / np.median(times)


if __name__ == "__main__":
    for is_complex in False, True:
        precompile_kernels(is_complex)
    ratios = np.array([measure_ratio(p) for suite in sys.argv[1:] for p in list_systems(suite)])
    print(f"{np.mean(abs(np.log2(ratios)) <= 1):.0%} of {len(ratios)} are within a factor of two.")
    print("Predicted over measured, least, median and most:", np.quantile(ratios, [0, 0.5, 1]))
