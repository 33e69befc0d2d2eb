"""Rebuild the shipped policy, and refuse it if it fails validation. See docs/training.md.

The same command resumes an interrupted run. WORK_DIRECTORY keeps the experience log, the generated
models and one policy for each fold of the families.
"""

import argparse
import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.setdefault("SPARSA_DISABLE", "pardiso,cholmod,umfpack,petsc")

import numpy as np
from scaling import build_poisson

import sparsa
from sparsa.evaluation.replay import replay_policy
from sparsa_linear import solve
from sparsa_linear.components import LINEAR, LINEAR_HUGE, LINEAR_LARGE, LINEAR_MEDIUM
from sparsa_linear.driver.agents import get_default_policy_path

MODEL_COUNT = 48
SMALL_LIMIT, MEDIUM_LIMIT = 22_000, 3e5
FAMILY_FOLD_COUNT = 4
FIELD_KEYWORDS = {
    "flow": ("fluid", "cfd", "stokes", "ocean"),
    "structures": ("structural", "elasticity", "materials", "eigenvalue"),
    "optimisation": ("optim", "kkt", "lp_", "control"),
    "networks": ("circuit", "chemical", "power", "graph"),
}
"""The words in a matrix's `kind` that assign it to a field."""
MAX_COST_RATIOS = {"families": 1.5, "field": 1.6}
"""On the geometric mean of the policy's time over the best route's, for left-out matrices.

The limits are just above the shipped policy's ratios, so they refuse a regression.
"""
LARGEST_GRID_WIDTH, MAX_LARGEST_TIME_RATIO = 170, 1.5


def list_stages(matrices: Path, models: Path) -> dict[str, dict]:
    """Return the arguments of `train` for each stage. They begin with the smallest sizes."""
    variants = f"variants:{matrices}"
    mixture = [matrices, variants, models, "small:390", "generated:312", "irregular:200"]
    return {
        "small": {"examples": mixture, "max_size": SMALL_LIMIT, "jobs": 2, "effort": 7},
        "medium": {
            "examples": mixture,
            "flowchart": LINEAR_MEDIUM,
            "min_size": SMALL_LIMIT,
            "max_size": MEDIUM_LIMIT,
            "effort": 22,
        },
        "large": {
            "examples": [matrices, models, "generated:260", "irregular:120"],
            "flowchart": LINEAR_LARGE,
            "min_size": MEDIUM_LIMIT,
            "effort": 14,
        },
        "huge": {"examples": ["huge:8"], "flowchart": LINEAR_HUGE, "effort": 5},
        # This guide knows every action, so the whole budget goes to the seed routes.
        "real matrices again": {
            "examples": [matrices],
            "flowchart": LINEAR_MEDIUM,
            "min_size": SMALL_LIMIT / 4,
            "max_size": 2 * MEDIUM_LIMIT,
            "effort": 22,
            "revisit": True,
        },
    }


def explore_stages(matrices: Path, work_directory: Path) -> Path:
    """Run each unfinished stage, guided by the policy of the one before. Return the policy."""
    output, models = work_directory / "default.npz", work_directory / "models"
    if len([*models.glob("*.mat")]) < MODEL_COUNT:
        script = Path(__file__).with_name("training_models.py")
        subprocess.run([sys.executable, script, models, str(MODEL_COUNT)], check=True)
    for name, arguments in list_stages(matrices, models).items():
        if not (marker := work_directory / f"{name}.done").exists():
            guide = output if output.exists() else None
            # A new process is small, so the children that it forks have few pages to copy.
            with ProcessPoolExecutor(1) as pool:
                run = pool.submit(sparsa.train, output=output, guide=guide, hold_out=0, **arguments)
            print(f"{name}: {run.result()}".splitlines()[0], flush=True)
            marker.touch()
    return output


def read_folds(matrices: Path) -> dict[str, set[str]]:
    """Return the names of the matrices in each fold of families, and in each field."""
    folds: dict[str, set[str]] = {}
    for path in matrices.rglob("index.tsv"):
        for row in csv.DictReader(path.read_text().splitlines(), delimiter="\t"):
            fold_index = zlib.crc32(row["family"].encode()) % FAMILY_FOLD_COUNT
            folds.setdefault(f"families-{fold_index}", set()).add(row["name"])
            for field, keywords in FIELD_KEYWORDS.items():
                if any(word in f"{row['kind']} {row['family']}".lower() for word in keywords):
                    folds.setdefault(f"field-{field}", set()).add(row["name"])
                    break
    return dict(sorted(folds.items()))


def validate_fold(log_path: Path, names: set[str], output: Path) -> list[float]:
    """Fit without the matrices `names` and their variants, and return the cost ratio of each."""
    traces = sparsa.ExperienceLog(log_path).read_experience(LINEAR.name).traces
    left_out = {t.instance for t in traces if t.instance.partition(".npz#")[0] in names}
    if not output.exists() or output.stat().st_mtime < log_path.stat().st_mtime:
        sparsa.fit([t for t in traces if t.instance not in left_out], LINEAR).save(output)
    originals = [t for t in traces if t.instance in left_out and "~" not in t.instance]
    agent = sparsa.Agent(sparsa.load_policy(output))
    return [replay.cost_ratio for replay in replay_policy(agent, originals)]


def validate_folds(matrices: Path, policy_path: Path) -> list[str]:
    """Print the cost ratios with families and with fields left out, and return the failures."""
    folds, log_path = read_folds(matrices), policy_path.with_suffix(".jsonl")
    outputs = {name: policy_path.with_name(f"{name}.npz") for name in folds}
    with ProcessPoolExecutor(2) as pool:
        futures = {n: pool.submit(validate_fold, log_path, folds[n], outputs[n]) for n in folds}
    fold_policies = {m: f"{n}.npz" for n in folds if n.startswith("families") for m in folds[n]}
    policy_path.with_name("folds.json").write_text(json.dumps(fold_policies))
    failures = []
    for group, max_ratio in MAX_COST_RATIOS.items():
        ratios = [r for n in folds if n.startswith(group) for r in futures[n].result()]
        mean = statistics.geometric_mean(ratios)
        summary = (
            f"{mean:.2f}, worst twentieth {np.quantile(ratios, 0.95):.2f}, worst {max(ratios):.1f}"
        )
        print(
            f"Over the best route, on {len(ratios)} matrices with the {group} left out: {summary}"
        )
        failures += [f"the ratio by {group} is {mean:.2f}"] if mean > max_ratio else []
    return failures


def validate_largest_size(policy_path: Path) -> list[str]:
    """Compare the policy with multigrid on a grid that is larger than any in training."""
    A = build_poisson(LARGEST_GRID_WIDTH)
    b = np.ones(A.shape[0])
    reference = min(solve(A, b, route="multigrid(strength=0.4) > cg").seconds for _ in range(2))
    result = solve(A, b, policy=policy_path, time_limit=MAX_LARGEST_TIME_RATIO * reference)
    print(
        f"{len(b):,} unknowns: {result.route}, {result.seconds / reference:.2f} of multigrid's time"
    )
    return [] if result.converged else [f"{result.route} is too slow for {len(b):,} unknowns"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path, help="real matrices, with an index.tsv of families")
    parser.add_argument("work_directory", type=Path)
    args = parser.parse_args()
    policy_path = explore_stages(args.matrices, args.work_directory)
    if failures := validate_folds(args.matrices, policy_path) + validate_largest_size(policy_path):
        sys.exit(f"The policy was not installed: {'; '.join(failures)}.")
    shutil.copyfile(policy_path, get_default_policy_path())
    print(f"Installed as {get_default_policy_path()}.")


if __name__ == "__main__":
    main()
