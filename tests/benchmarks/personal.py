"""How much of the gap to the best route does training close, on members that it did not see?

    python tests/benchmarks/personal.py [FAMILY] [--minutes 5]

FAMILY is a directory of matrices, or one of FAMILIES. Without it, a short survey finds the family
that the shipped policy handles worst. Leave the machine otherwise idle.

The best route on a member is the quickest that a long search finds, or that either policy takes.
All three are timed as whole calls of `solve`. The gap is in the logarithm of the time.
"""

import argparse
import math
import shutil
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import sparsa
from sparsa.core.routes import format_route
from sparsa.measurement.limits import MeasurementLimits
from sparsa.measurement.route_timer import sum_seconds
from sparsa.training.exploration import explore_routes
from sparsa.training.seed_routes import RouteWinRates
from sparsa_linear import read, solve
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.training import instances
from sparsa_linear.training.generators.mixture import GENERATORS, KINDS


def build_shifted(entry_count, rng):
    """Return a 3-D Helmholtz operator with a few negative eigenvalues."""
    m = round((entry_count / 7) ** (1 / 3))
    return build_stencil_matrix(m, 0.0, 0.0, 0.0) - rng.uniform(40, 120) / m**2 * sp.eye_array(m**3)


def build_kronecker(entry_count, rng):
    """Return dense blocks on a 2-D grid, as from a stochastic Galerkin method."""
    block = rng.standard_normal((6, 6))
    grid = build_stencil_matrix(round((entry_count / 180) ** 0.5), 0.0, 0.0)
    return sp.kron(grid, block @ block.T + 0.1 * np.eye(6))


def build_queues(entry_count, rng):
    """Return the discounted generator of three queues in a Markov chain."""
    m = round((entry_count / 7) ** (1 / 3))
    return build_stencil_matrix(m, *rng.uniform(5, 50, 3)).T + 1e-3 * sp.eye_array(m**3)


def build_small_world(entry_count, rng):
    """Return a ring's Laplacian, with a few random short cuts."""
    n = int(entry_count / 3.2)
    edges = np.hstack(
        [[np.arange(n), np.roll(np.arange(n), 1)], rng.integers(n, size=(2, n // 10))]
    )
    adjacency = sp.coo_array((10 ** rng.uniform(-2, 2, edges.shape[1]), tuple(edges)), (n, n))
    return sp.csgraph.laplacian((adjacency + adjacency.T).tocsr()) + 1e-4 * sp.eye_array(n)


FAMILIES = {
    "shifted": build_shifted,
    "kronecker": build_kronecker,
    "queues": build_queues,
    "small_world": build_small_world,
}
FAMILIES |= {kind: GENERATORS[kind] for kind in KINDS}
SEARCH_LIMITS = MeasurementLimits(exploration_budget_factor=150)
SURVEY_LIMITS = MeasurementLimits(exploration_budget_factor=25)


def generate_family(family, directory, seeds, entry_count):
    directory.mkdir(parents=True)
    for seed in seeds:
        rng = np.random.default_rng(10**6 + seed)
        A = FAMILIES[family](entry_count * rng.uniform(0.5, 1.5), rng)
        sp.save_npz(directory / f"{seed}.npz", sp.csr_array(A), compressed=False)
    return directory


def time_solve(A, b, **options):
    times = []
    while len(times) < 2 or (len(times) < 7 and sum(times) < 1):
        result = solve(A, b, time_limit=20, memory_limit=4 << 30, **options)
        times.append(result.seconds if result.usable else 20)
    return min(times)


def measure_family(directory, policies, limits):
    """Return, for each matrix, the seconds of each of `policies` and then of the best route."""
    agent, rows = sparsa.Agent(sparsa.load_policy("default")), []
    options = {option.key: option for option in agent.action_space.options}
    for path in sorted(directory.iterdir()):
        A = sp.csr_array(read(path)[0])
        b = A @ np.random.default_rng(0).uniform(0.5, 1.5, A.shape[0])
        load = partial(
            instances.load_instance, path.name, partial(sp.csr_array, A), agent.flowchart, True
        )
        trajectories = explore_routes(
            agent, sparsa.Instance(path.name, A.nnz, load), [], limits, RouteWinRates()
        )
        solved = sorted(
            (t for t in trajectories if not t.failure), key=lambda t: sum_seconds(t.steps)
        )
        routes = [format_route(agent.action_space, map(options.get, t.path)) for t in solved[:6]]
        times = [time_solve(A, b, policy=policy) for policy in policies]
        rows.append([*times, min(times + [time_solve(A, b, route=route) for route in routes])])
    return rows


def compute_slowdown(rows, column):
    return statistics.geometric_mean(row[column] / row[-1] for row in rows)


def find_worst_family(work_directory, entry_count):
    slowdowns = {}
    for family in FAMILIES:
        members = generate_family(
            family, work_directory / "survey" / family, range(-2, 0), entry_count
        )
        slowdowns[family] = compute_slowdown(measure_family(members, ["default"], SURVEY_LIMITS), 0)
        print(f"{family}: {slowdowns[family]:.2f} times the best route's time", flush=True)
    return max(slowdowns, key=slowdowns.get)


def split_family(family, work_directory, arguments):
    """Return a directory of training matrices and one of held-out matrices."""
    if family in FAMILIES:
        seeds, test_count = range(arguments.members), arguments.unseen
        subsets = ("train", seeds[test_count:]), ("unseen", seeds[:test_count])
        return [
            generate_family(family, work_directory / name, subset, arguments.entries)
            for name, subset in subsets
        ]
    paths = np.random.default_rng(0).permutation(sorted(Path(family).iterdir()))
    for k, path in enumerate(paths):
        directory = work_directory / (
            "unseen" if k < min(arguments.unseen, len(paths) // 3) else "train"
        )
        directory.mkdir(exist_ok=True)
        shutil.copy(path, directory)
    return work_directory / "train", work_directory / "unseen"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("family", nargs="?", help=f"A directory, or one of: {', '.join(FAMILIES)}")
    parser.add_argument("--minutes", type=float, default=5, help="The total training time")
    parser.add_argument("--members", type=int, default=70)
    parser.add_argument("--unseen", type=int, default=10)
    parser.add_argument(
        "--entries", type=float, default=60_000, help="The entries of a typical member"
    )
    arguments = parser.parse_args()
    if arguments.family not in (None, *FAMILIES) and not Path(arguments.family).is_dir():
        parser.error(f"{arguments.family} is neither a directory nor a family")
    with tempfile.TemporaryDirectory() as name:
        work_directory, policy = Path(name), Path(name) / "trained.npz"
        family = arguments.family or find_worst_family(work_directory, arguments.entries)
        training_directory, test_directory = split_family(family, work_directory, arguments)
        start = time.perf_counter()
        # The rest of the time is left for the last fit.
        sparsa.train(
            training_directory,
            policy,
            start="default",
            minutes=0.85 * arguments.minutes,
            hold_out=0,
        )
        training_seconds = time.perf_counter() - start
        rows = measure_family(test_directory, ["default", policy], SEARCH_LIMITS)
    default_slowdown, trained_slowdown = compute_slowdown(rows, 0), compute_slowdown(rows, 1)
    print(f"{family}: {training_seconds:.0f} s of training, {len(rows)} unseen members")
    print(
        f"time over the best route's: shipped {default_slowdown:.2f}, trained "
        f"{trained_slowdown:.2f}"
    )
    if default_slowdown > 1:
        print(f"gap closed: {1 - math.log(trained_slowdown) / math.log(default_slowdown):.0%}")


if __name__ == "__main__":
    main()
