"""The allocator, which turns each interval's readings into server counts."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsa import Action, Agent, Catalogue, PolicyFile, Scorer, discover
from sparsa_allocation.control.arbiter import PoolArbiter, maximise_total_value
from sparsa_allocation.control.guards import Allocation
from sparsa_allocation.control.policy_lookup import find_policy
from sparsa_allocation.core.application import MAX_GAP_INTERVALS, Application
from sparsa_allocation.core.flowchart import DEFAULT_POLICY, FLOWCHART, SERVERS_ACTION
from sparsa_allocation.inputs.fleet import Fleet, read_fleet
from sparsa_allocation.inputs.readings import format_ignored_keys, validate_readings, validate_time

EARLY_READING_TOLERANCE = 0.25
"""The fraction of an interval by which a reading may be early and still start the next interval."""


@dataclass(frozen=True)
class Decision:
    """The result of `Allocator.decide`.

    Attributes
    ----------
    servers : dict of str to int
        The desired server count of each application. An application whose count has never been
        read is omitted, because any value would be a guess.
    reasons : dict of str to str
        An explanation of each application's count.
    missing : tuple of str
        The applications that keep their count because their reading is missing.
    """

    servers: dict[str, int]
    reasons: dict[str, str]
    missing: tuple[str, ...]


class Allocator:
    """Decides the server count of each application. Call `decide` once per interval.

    Parameters
    ----------
    fleet : Fleet, str or path-like
        The fleet, or the path of its TOML file.
    policy : str, path-like, PolicyFile or Valuer, default "headroom"
        A registered name, a policy file or its path, or a value function.
    guarded : bool, default True
        Apply the safety guards. If False, only the pool size and each application's minimum and
        maximum constrain the policy, which is useful for evaluating a policy on its own.
    catalogue : Catalogue, optional
        The components in which names are looked up. The default is all installed plugins.

    Raises
    ------
    ValueError
        If `policy` is not found, or was trained with other SLA parameters.
    """

    def __init__(
        self,
        fleet: Fleet | str | os.PathLike[str],
        policy: Scorer | PolicyFile | str | os.PathLike[str] = DEFAULT_POLICY,
        *,
        guarded: bool = True,
        catalogue: Catalogue | None = None,
    ) -> None:
        self.fleet = fleet if isinstance(fleet, Fleet) else read_fleet(fleet)
        catalogue = discover() if catalogue is None else catalogue
        scorer = find_policy(policy, catalogue)
        # The arbiter requires that option n requests n servers, so this is the only action.
        action = replace(SERVERS_ACTION, grid={"count": range(self.fleet.pool + 1)})
        components = [component for component in catalogue if not isinstance(component, Action)]
        self._agent = Agent(scorer, Catalogue([*components, action]), FLOWCHART)
        self._explain = getattr(scorer, "explain", None)
        self._is_guarded = guarded
        self._applications = [Application(self.fleet, name) for name in self.fleet.apps]
        self._interval_start: float | None = None
        self._last_input: object = None
        self._last_decision: Decision | None = None
        if self._explain:
            # A policy rejects an incompatible fleet by raising ValueError here.
            for application in self._applications:
                self._explain(application.observation)

    def decide(self, apps: Mapping[str, Any], time: float | None = None) -> Decision:
        """Decide the server counts from one interval's readings.

        Parameters
        ----------
        apps : mapping of str to mapping
            The reading of each application: `rate` and `ready`, and optionally `latency`,
            `unserved` and `pending`. None and NaN mean unknown.
        time : float, optional
            Seconds or milliseconds on the clock of the training log. It gives the time of day, and
            reveals gaps and repeated readings. Without it, each call is one interval.

        Returns
        -------
        Decision
            The server counts and their reasons.

        Raises
        ------
        ValueError
            If a reading or `time` is invalid. The allocator's state is then unchanged.
        """
        readings, time = validate_readings(apps, self.fleet), validate_time(time)
        if time is not None and self._last_decision and self._last_input == (time, readings):
            return self._last_decision
        elapsed_intervals = self._advance_clock(time)
        timestamp = {} if time is None else {"time": time}
        for application in self._applications:
            application.observe(readings.get(application.name, {}) | timestamp, elapsed_intervals)
        decision = self._allocate_pool()
        for name, reading in apps.items():
            if ignored_keys := format_ignored_keys(reading):
                decision.reasons[name] += f"; ignored {ignored_keys}"
        self._last_input, self._last_decision = (time, readings), decision
        return decision

    def _advance_clock(self, time: float | None) -> int:
        """Return the number of intervals that began between the previous reading and `time`."""
        start, self._interval_start = self._interval_start, time
        if time is None or start is None:
            return 1
        intervals = (time - start) / self.fleet.interval
        if intervals < -1:
            return MAX_GAP_INTERVALS + 2  # The clock was set back, which invalidates the history.
        elapsed_intervals = max(math.floor(intervals + EARLY_READING_TOLERANCE), 0)
        if elapsed_intervals:
            start = max(time, start + elapsed_intervals * self.fleet.interval)
        self._interval_start = start
        return elapsed_intervals

    def _allocate_pool(self) -> Decision:
        """Hold the applications without a reading, and divide the rest of the pool."""
        observed = [application for application in self._applications if application.has_reading]
        missing = [application for application in self._applications if not application.has_reading]
        observed_minimum = sum(application.app.min_servers for application in observed)
        available_servers = self.fleet.pool - self._hold_counts(missing, observed_minimum)
        reserved_servers = self._count_reserved_servers(observed, available_servers)
        reasons = {application.name: describe_missing(application) for application in missing}
        reasons |= {application.name: self._describe(application) for application in observed}
        arbiter = PoolArbiter(observed, available_servers, reserved_servers, self._is_guarded)
        self._agent.choose_together(observed, arbiter)
        for allocation in arbiter.allocations:
            reasons[allocation.application.name] += describe_limits(allocation, reserved_servers)
        return Decision(
            servers={
                application.name: application.server_count
                for application in self._applications
                if application.server_count is not None
            },
            reasons={name: reasons[name] for name in self.fleet.apps},
            missing=tuple(application.name for application in missing),
        )

    def _hold_counts(self, missing: list[Application], reserved_servers: int) -> int:
        """Keep the counts of `missing` as nearly as the limits allow, and return their total."""
        counts = np.arange(self.fleet.pool + 1.0)
        scores = [-((counts - (application.server_count or 0)) ** 2) for application in missing]
        allocations = maximise_total_value(missing, scores, self.fleet.pool - reserved_servers)
        for allocation in allocations:
            if allocation.application.server_count is not None:
                allocation.application.request(allocation.count)
        return sum(allocation.count for allocation in allocations)

    def _count_reserved_servers(self, observed: list[Application], available_servers: int) -> int:
        """Return the servers to reserve for applications never read, beyond their minimums.

        They may own any server that `observed` do not. One that is still unread after the warm-up
        may not be running at all, so only an equal share of the pool is then reserved for it.
        """
        unread = [
            application for application in self._applications if application.server_count is None
        ]
        if not unread:
            return 0
        is_warming_up = all(application.is_warming_up for application in observed)
        max_count = self.fleet.pool // (1 if is_warming_up else len(self._applications))
        claimed_count = sum(
            max(min(application.max_servers, max_count) - application.app.min_servers, 0)
            for application in unread
        )
        free_count = available_servers - sum(
            max(application.server_count or 0, application.app.min_servers)
            for application in observed
        )
        return max(min(claimed_count, free_count), 0)

    def _describe(self, application: Application) -> str:
        """Return the reading of `application` as text, with the policy's explanation."""
        reading = application.reading
        text = f"{reading['rate']:.4g} requests/s on {reading['ready']:.0f} servers"
        return f"{text}; {self._explain(application.observation)}" if self._explain else text


def describe_missing(application: Application) -> str:
    """Return the reason for an application whose reading lacks `rate` or `ready`."""
    keys = [key for key in ("rate", "ready") if math.isnan(application.reading[key])]
    outcome = "no count is known to hold" if application.server_count is None else "holding"
    return f"missing reading of {' and '.join(keys)}: {outcome}"


def describe_limits(allocation: Allocation, reserved_servers: int) -> str:
    """Return the end of a reason: the guards that raised the count, and any shortage of servers."""
    notes = list(allocation.guard_reasons)
    if allocation.count < allocation.preferred_count:
        cause = "the pool is full"
        if reserved_servers:
            cause = f"{reserved_servers} are kept for applications not yet read"
        notes.append(f"wants {allocation.preferred_count}, but {cause}")
    return "".join(f"; {note}" for note in notes)
