"""Division of the pool among applications, by the values that their policy gives each count."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sparsa import share
from sparsa_allocation.control.guards import Allocation, apply_guards
from sparsa_allocation.core.application import Application
from sparsa_allocation.core.arrays import FloatArray


@dataclass
class PoolArbiter:
    """The arbiter of one call to `Agent.choose_together`."""

    applications: Sequence[Application]
    available_servers: int
    reserved_servers: int
    """The part of `available_servers` that only the guards may allocate."""
    is_guarded: bool
    allocations: list[Allocation] = field(default_factory=list, init=False)
    """The result of the call, from which the reasons of the decision are written."""

    def __call__(self, scores: Sequence[FloatArray]) -> list[int]:
        """Return each application's count, given `scores[i][n]`, the value of n servers to i."""
        unreserved_servers = self.available_servers - self.reserved_servers
        self.allocations = maximise_total_value(self.applications, scores, unreserved_servers)
        if self.is_guarded:
            self.allocations = apply_guards(self.allocations, self.available_servers)
        return [allocation.count for allocation in self.allocations]


def maximise_total_value(
    applications: Sequence[Application], scores: Sequence[FloatArray], available_servers: int
) -> list[Allocation]:
    """Return the allocations within `available_servers` that maximise the sum of `scores`."""
    values = [mask_scores(*pair) for pair in zip(applications, scores, strict=True)]
    counts = share(values, available_servers)
    return [
        Allocation(application, count, preferred_count=int(row.argmax()))
        for application, count, row in zip(applications, counts, values, strict=True)
    ]


def mask_scores(application: Application, scores: FloatArray) -> FloatArray:
    """Return `scores` up to the maximum count of `application`, with -inf below its minimum."""
    min_count, max_count = application.app.min_servers, application.max_servers
    values = np.full(max_count + 1, -np.inf)
    values[min_count:] = scores[min_count : max_count + 1]
    if not np.isfinite(values.max()):
        # The policy gave no usable value, so prefer the current count.
        counts = np.arange(min_count, max_count + 1)
        values[min_count:] = -np.abs(counts - (application.server_count or 0))
    return values
