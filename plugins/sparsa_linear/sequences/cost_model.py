"""The running cost model of one sequence: what its solves have cost, and what the next will."""

import math
import sys
from typing import NamedTuple

from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.sequences.cached_setup import CachedSetup
from sparsa_linear.sequences.route_statistics import (
    MAX_CALIBRATION_RISE,
    RouteCosts,
    RouteStatistics,
    Work,
    estimate_work,
)

INITIAL_SENSITIVITY = 20.0
"""The steps that a stale M is first assumed to add, for each unit of `estimate_drift_penalty`."""
SENSITIVITY_DECAY = 0.03
"""Each new M moves the sensitivity this far back, so that one poor result does not last."""
SWITCHING_MARGIN = 1.05
WARMUP_SOLVE_COUNT = 3
"""The solves before a route's timings count in full. Its first may have loaded kernels."""
FAILURE_COST_FACTOR = 4

FIRST_HORIZON, LAST_HORIZON = 16, 64
"""In right-hand sides. The policy of `solve` was trained on no more than the last."""
HORIZON_GROWTH = 4
REMAINING_COST_FACTOR = 6
"""A run is assumed to go on for this many times its cost so far."""
LIFETIME_DRIFT = 0.3
"""The approximate drift of the values after which M must be rebuilt."""
ANALYSIS_LIFETIME_FACTOR = 2.5
"""The analysis outlives M, so a set-up is worth this many lifetimes."""

EXACT_STEPS, STALE_STEPS = 1.5, 4.0
"""The steps of a solve with complete factors of A, and with those of a nearby matrix."""
MIN_FILL_RATIO = 2
"""Factors are first assumed to hold this many times the entries of A."""

EXPLORATION_FRACTION = 0.1
TRIAL_BUDGET_GROWTH = 3
MAX_TRIED_PRECONDITIONERS = 5
MAX_ROUTE_COUNT = 8
KERNEL_LOAD_SECONDS = 0.02


class Timing(NamedTuple):
    """The measurements of one solve."""

    setup_seconds: float
    """The time before the iteration, if a route was followed from its start."""
    build_seconds: float
    """The time to build M, if it was built."""
    iteration_seconds: float
    step_count: int


def estimate_drift_penalty(drift: float) -> float:
    """Return a fit to the steps for ten digits, where each step multiplies the error by `drift`."""
    return 0.05 + drift**0.25


class CostModel:
    """Costs are in seconds. Unless `uses_clock`, they are counted work, and repeat exactly."""

    def __init__(self, statistics: RouteStatistics, uses_clock: bool) -> None:
        self.statistics, self.uses_clock = statistics, uses_clock
        self.route: RouteCosts | None = None
        self.work = Work(0.0, 0.0, 0.0)
        self.build_seconds, self.step_seconds = 0.0, 1.0
        self.fresh_steps, self.first_steps = 0.0, math.inf
        """The steps of a solve with an up-to-date M: recently, and when the route was new."""
        self.sensitivity = INITIAL_SENSITIVITY
        self.cycle_steps, self.cycle_solve_count = 0.0, 1
        """Since M was last built."""
        self.solve_count = self.route_solve_count = self.change_count = 0
        self.total_seconds = self.lifetime_count = 0.0
        """The cost of all solves, and how many preconditioners their drift would have used up."""
        self.next_horizon = FIRST_HORIZON
        self.fill_entries = 0.0
        """The entries that complete factors are known to need. Infinite once that is settled."""
        self.past_trial_seconds = self.trial_seconds = 0.0
        """What past trials cost beyond the route that they replaced, and the present one so far."""
        self.min_trial_seconds = 0.0
        """After a failed trial, the next waits until its budget reaches this."""
        self.trial_baseline: float | None = None
        """The mean cost of a solve on the route that the present trial replaced."""

    @property
    def setup_seconds(self) -> float:
        return self.route.setup_seconds if self.route else 0.0

    @property
    def cold_seconds(self) -> float:
        """The cost of a solve with nothing reused."""
        return self.setup_seconds + self.first_steps * self.step_seconds

    @property
    def exploration_seconds(self) -> float:
        return self.past_trial_seconds + max(self.trial_seconds, 0.0)

    def predict_costs(self, drift: float) -> list[float]:
        """Return the features that `components.FORECAST_COLUMNS` names."""
        step = self.step_seconds
        stale_steps = self.fresh_steps + self.sensitivity * estimate_drift_penalty(drift)
        return [
            *(self.fresh_steps * step, stale_steps * step, self.build_seconds, self.setup_seconds),
            *(self.first_steps * step, self.cycle_steps * step, self.cycle_solve_count),
            self.find_cheapest_alternative()[0],
        ]

    def find_cheapest_alternative(self) -> tuple[float, str]:
        """Return the cost and text of the cheapest other route, if it would beat the present one.

        The run is assumed to go on for as long as the present route has lasted.
        """
        best, present, age = (math.inf, ""), self.route, self.route_solve_count
        is_new = present and present.solve_count < WARMUP_SOLVE_COUNT
        margin = SWITCHING_MARGIN * (MAX_CALIBRATION_RISE if is_new else 1)
        for text, route in self.statistics.routes.items():
            if route is not present:
                cost = margin * route.mean_solve_seconds + (route.setup_seconds / age if age else 0)
                if present is None or cost < present.mean_solve_seconds:
                    best = min(best, (cost, text))
        return best

    def estimate_remaining_solves(self) -> float:
        """Return the rest of the run, in units of `cold_seconds`."""
        return min(REMAINING_COST_FACTOR * self.total_seconds / self.cold_seconds, LAST_HORIZON)

    def estimate_setup_lifetime(self) -> float:
        """Return how many of those solves a set-up that is built now will serve."""
        lifetime = ANALYSIS_LIFETIME_FACTOR * self.solve_count / (self.lifetime_count or 1e-30)
        return min(self.estimate_remaining_solves(), lifetime)

    def estimate_factorisation_gain(self, A: Matrix, entry_count: float) -> float:
        """Return the seconds that complete factors of `entry_count` entries would save in all.

        The policy of `solve` cannot tell, since it knows no initial guess. A good one saves a
        factorisation half of its steps, but an iteration most of them.
        """
        work = estimate_work(A, max(entry_count, MIN_FILL_RATIO * A.nnz), True, True)
        # Finding the fill takes an ordering, which must be cheap beside the run so far.
        if not self.total_seconds > REMAINING_COST_FACTOR * (work.setup - work.build):
            return 0.0
        steps = EXACT_STEPS + (STALE_STEPS - EXACT_STEPS) * self.change_count / self.solve_count
        saving = self.fresh_steps * self.step_seconds - steps * work.step
        lifetime = self.solve_count / (self.lifetime_count or 1e-30)
        gain = saving * min(REMAINING_COST_FACTOR * self.solve_count, lifetime) - work.build
        return gain if gain > 0 else 0.0

    def find_max_fill(self, A: Matrix) -> float:
        """Return about the most entries with which complete factors would still gain."""
        entry_count = max(self.fill_entries, MIN_FILL_RATIO * A.nnz)
        while self.estimate_factorisation_gain(A, 1.2 * entry_count):
            entry_count *= 1.2
        return 1.2 * entry_count

    def get_exploration_budget(self) -> float:
        """Return the seconds for a trial. As much again is kept for leaving it, if it loses."""
        tried_count = len(self.statistics.tried_preconditioners)
        if not self.uses_clock or tried_count >= MAX_TRIED_PRECONDITIONERS:
            return 0.0
        remaining_seconds = EXPLORATION_FRACTION * self.total_seconds - self.exploration_seconds
        budget = remaining_seconds / 2 - self.setup_seconds
        min_budget = max((KERNEL_LOAD_SECONDS + 3 * self.cold_seconds) / 2, self.min_trial_seconds)
        return budget if budget > min_budget else 0.0

    def get_max_steps(self, is_stale: bool) -> int:
        """Return the steps beyond which a new set-up is cheaper than going on."""
        if is_stale:
            return 4 + int(1.5 * (self.setup_seconds / self.step_seconds + self.fresh_steps))
        return 100 + int(4 * self.cold_seconds / self.step_seconds)

    def advance_horizon(self) -> None:
        while self.next_horizon <= self.estimate_remaining_solves():
            self.next_horizon *= HORIZON_GROWTH

    def record_fill(self, entry_count: float) -> None:
        self.fill_entries = entry_count

    def record_tried(self, preconditioner_name: str) -> None:
        if preconditioner_name not in self.statistics.tried_preconditioners:
            self.statistics.tried_preconditioners.append(preconditioner_name)

    def end_trial(self, baseline: float | None = None) -> None:
        """With a `baseline`, the route that was just adopted begins a trial against that cost."""
        self.past_trial_seconds, self.trial_seconds = self.exploration_seconds, 0.0
        self.trial_baseline = baseline

    def record_exploration(self, seconds: float, failed_budget: float | None) -> None:
        """Add the `seconds` of a trial's first solve. A failed trial passes its budget."""
        self.past_trial_seconds += seconds
        if failed_budget is not None:
            self.min_trial_seconds = TRIAL_BUDGET_GROWTH * failed_budget

    def record_stale_failure(self, drift: float) -> None:
        self.sensitivity = 2 * self.get_max_steps(is_stale=True) / estimate_drift_penalty(drift)

    def record_route_failure(self, route: str) -> None:
        costs = self.statistics.routes[route]
        seconds = FAILURE_COST_FACTOR * (costs.mean_solve_seconds + costs.setup_seconds)
        costs.mean_solve_seconds = min(seconds, sys.float_info.max)

    def record_solve(
        self, cached: CachedSetup, timing: Timing, drift: float, step_drift: float
    ) -> None:
        """A is `drift` from the matrix of M, and `step_drift` from that of the last solve."""
        previous_route = self.route
        if timing.build_seconds:
            self._record_build(cached, timing)
        route, work = self.route, self.work
        assert route is not None
        steps = timing.step_count + 1  # for verification and bookkeeping
        if self.uses_clock:
            route.step_calibration.add_timing(timing.iteration_seconds / (steps * work.step))
        self.step_seconds = work.step * route.step_calibration.factor

        if timing.setup_seconds:
            self.first_steps = self.fresh_steps = steps
        elif drift:
            penalty = max(steps - self.fresh_steps, 0.5) / estimate_drift_penalty(drift)
            self.sensitivity = math.sqrt(self.sensitivity * penalty)
        else:
            self.fresh_steps = (self.fresh_steps + steps) / 2
        preparation = self.build_seconds if timing.build_seconds else 0.0
        preparation = route.setup_seconds if timing.setup_seconds else preparation
        has_changed, is_same_route = step_drift > 0, route is previous_route
        # A route's first set-up is no part of its running cost.
        builds = preparation / self.build_seconds if is_same_route else 1.0 if has_changed else 0.0
        route.add_solve(steps, self.step_seconds, builds, self.build_seconds)
        if timing.setup_seconds:  # Only now has a new route the costs that a saved state needs.
            self.statistics.routes[cached.route] = route
        self.route_solve_count = self.route_solve_count + 1 if is_same_route else 1
        self.cycle_steps += steps
        self.cycle_solve_count += 1
        cost = preparation + steps * self.step_seconds
        self.total_seconds += cost
        self.solve_count += 1
        if has_changed:
            self.change_count += 1
            self.lifetime_count += min(step_drift / LIFETIME_DRIFT, 1)
        if self.trial_baseline is not None:
            self.trial_seconds += cost - self.trial_baseline
            if not is_same_route:
                self.end_trial()

    def _record_build(self, cached: CachedSetup, timing: Timing) -> None:
        setup, routes = cached.setup, self.statistics.routes
        work = estimate_work(setup.A, setup.M.entries, setup.M.exact, bool(setup.transforms))
        if timing.setup_seconds:
            if cached.route not in routes and len(routes) >= MAX_ROUTE_COUNT:
                del routes[max(routes, key=lambda text: routes[text].mean_solve_seconds)]
            self.route = routes.get(cached.route) or RouteCosts()
        route = self.route
        assert route is not None
        if self.uses_clock:
            route.build_calibration.add_timing(timing.build_seconds / work.build)
            if timing.setup_seconds:
                route.setup_calibration.add_timing(timing.setup_seconds / work.setup)
        self.work, self.build_seconds = work, work.build * route.build_calibration.factor
        route.setup_seconds = max(work.setup * route.setup_calibration.factor, self.build_seconds)
        self.cycle_steps, self.cycle_solve_count = 0.0, 0
        self.sensitivity *= (INITIAL_SENSITIVITY / self.sensitivity) ** SENSITIVITY_DECAY
