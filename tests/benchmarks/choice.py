"""How far the policy is from its portfolio's best route, beside simpler ways to choose.

The portfolio is the flowchart's seed routes and the policy's own route. Each is timed as a whole
call of `solve`, and is cut off at a multiple of the policy's time, which is then what it counts as.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
import timeit
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from race import list_systems, load_system

from sparsa import Agent, load_policy
from sparsa.core.routes import format_route
from sparsa.measurement.sandbox import DeadlineExtension, Sandbox, WorkerLostError
from sparsa.training.seed_routes import list_seed_routes
from sparsa_linear import solve
from sparsa_linear.operators.csr_matrix import build_matrix
from sparsa_linear.training.precompile import precompile_kernels

MEMORY_CAP_BYTES = 4 << 30
TIMEOUT_SECONDS = 20
GRACE_SECONDS = 0.05
FINALIST_COUNT = 4
MIN_ROUND_COUNT, MAX_ROUND_COUNT = 3, 15
RETIMING_SECONDS = 0.3


def time_route(A, b, send, request):
    """Send the time of the requested route. Repeat it only if it is close to the policy's.

    The first run includes the page faults that follow the fork.
    """
    route, policy_seconds, timeout = request
    times = []
    while len(times) < 3 and (
        not times or (sum(times) < 0.5 and min(times) < 2 * policy_seconds + 3e-3)
    ):
        start = time.perf_counter()
        result = solve(A, b, route=route, time_limit=timeout, memory_limit=MEMORY_CAP_BYTES)
        times.append(time.perf_counter() - start)
        if not result.converged:
            return
        send((min(times), result.route))
        send(DeadlineExtension(times[-1] + GRACE_SECONDS))


def time_in_sandbox(sandbox, route, policy_seconds, timeout):
    """Return the time and the route taken, from a child process that can be stopped."""
    best = math.inf, route
    with suppress(WorkerLostError):
        for reply in sandbox.submit(
            (route, policy_seconds, timeout + 0.01), timeout + GRACE_SECONDS
        ):
            best = reply
    return best


def select_route_by_rule(M):
    """Return a direct route, unless the matrix `M` is large and resembles diffusion."""
    if M.n > 20_000 and "one_signed_diagonal" in M.facts:
        return "multigrid > cg" if "hermitian" in M.facts else "ilu0 > bicgstab"
    order = "amd" if M.facts & {"symmetric", "nonzero_diagonal"} else "mc64 > amd"
    return f"{order} > supernodal > refine"


def retime_routes(A, b, routes):
    """Return the median time of each of `routes`, over interleaved rounds.

    The minimum of many noisy times is biased low, so the fastest routes are timed again.
    """
    times, start = {route: [] for route in routes}, time.perf_counter()
    for round_index in range(MAX_ROUND_COUNT):
        if round_index >= MIN_ROUND_COUNT and time.perf_counter() - start > RETIMING_SECONDS:
            break
        for route in routes:
            call = partial(solve, A, b, route=route, memory_limit=MEMORY_CAP_BYTES)
            times[route].append(timeit.timeit(call, number=1))
    return {route: statistics.median(samples) for route, samples in times.items()}


def measure_system(agent, path, cutoff_factor):
    """Return the seconds of each strategy on the system at `path`, and the policy's route."""
    A, b, _ = load_system(path, "known")
    M = build_matrix(A)
    format_steps = partial(format_route, agent.action_space)
    routes = {
        format_steps(route[:-1]): format_steps(route) for route in list_seed_routes(agent, M.facts)
    }
    with closing(Sandbox(partial(time_route, A, b), MEMORY_CAP_BYTES)) as sandbox:
        policy_seconds, policy_route = time_in_sandbox(
            sandbox, None, TIMEOUT_SECONDS, TIMEOUT_SECONDS
        )
        if policy_seconds == math.inf:
            sys.exit(f"The policy does not solve {path.stem}, so no figure would be fair.")
        routes["rule"] = format_steps(agent.parse_route(select_route_by_rule(M)))
        distinct = dict.fromkeys([*routes.values(), policy_route])
        rough_times = {
            route: time_in_sandbox(sandbox, route, policy_seconds, cutoff_factor * policy_seconds)[
                0
            ]
            for route in distinct
        }
    finalists = [
        r
        for r in sorted(rough_times, key=rough_times.get)[:FINALIST_COUNT]
        if rough_times[r] < math.inf
    ]
    final_times = retime_routes(A, b, [None, *finalists])
    # A route that was not timed again cannot rank above those that were.
    times = {
        route: max(route_seconds, min(final_times.values()))
        for route, route_seconds in rough_times.items()
    } | final_times
    routes |= {"taken": policy_route, "policy": None}
    return {name: times[route] for name, route in routes.items()}, policy_route


def compute_slowdowns(rows, cutoff_factor):
    """Return the geometric mean of each strategy's time over the best time."""

    def compute_slowdown(row, name):
        return min(row.get(name, math.inf), cutoff_factor * row["policy"]) / min(row.values())

    names = set().union(*rows)
    return {
        name: statistics.geometric_mean(compute_slowdown(row, name) for row in rows)
        for name in names
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", help="as for the race")
    parser.add_argument("--cut-off", type=float, default=3)
    parser.add_argument("--out", type=Path, default=Path(os.devnull), help="JSON lines, appended")
    args = parser.parse_args()
    if empty := [suite for suite in args.suites if not list_systems(suite)]:
        parser.error(f"no systems in {empty[0]}")
    agent = Agent(load_policy("default"))
    for is_complex in False, True:
        precompile_kernels(is_complex)
    print("| Suite | Systems | The policy | A fixed rule | The best single route | Which is |")
    print("|---" * 6 + "|")
    with args.out.open("a", buffering=1) as out:
        for suite in args.suites:
            rows = []
            for path in list_systems(suite):
                row, policy_route = measure_system(agent, path, args.cut_off)
                print(
                    json.dumps({"system": path.stem, "taken": policy_route, "seconds": row}),
                    file=out,
                )
                rows.append(row)
            slowdowns = compute_slowdowns(rows, args.cut_off)
            policy, rule = slowdowns.pop("policy"), slowdowns.pop("rule")
            del slowdowns["taken"]
            best_route = min(slowdowns, key=slowdowns.get)
            cells = f"{policy:.2f} | {rule:.2f} | {slowdowns[best_route]:.2f} | `{best_route}`"
            print(f"| {Path(suite).name} | {len(rows)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
