"""The totals that `Solver.summary` reports."""

from collections import Counter
from dataclasses import dataclass, field

from sparsa_linear.driver.result import Result, format_duration

MAX_LISTED_ROUTES = 20


@dataclass(slots=True)
class SolverStatistics:
    solves: int = 0
    unconverged: int = 0
    seconds: float = 0.0
    exploring: float = 0.0
    """The part of the seconds that went into trials of routes, beyond what they saved."""
    reuse: Counter[str] = field(default_factory=Counter)
    """The count of solves by the action of the stage `reuse`."""
    routes: Counter[str] = field(default_factory=Counter)

    def add(self, result: Result, exploring: float) -> None:
        self.solves += 1
        if not result.converged:
            self.unconverged += 1
        self.seconds += result.seconds
        self.exploring += exploring
        self.reuse[result.reuse or "none"] += 1
        is_listed = result.route in self.routes or len(self.routes) < MAX_LISTED_ROUTES
        self.routes[(result.route or "(none needed)") if is_listed else "(others)"] += 1

    def __repr__(self) -> str:
        reuse = ", ".join(f"{name} {count:,}" for name, count in self.reuse.most_common())
        total, exploring = format_duration(self.seconds), format_duration(self.exploring)
        lines = [
            f"solves    {self.solves:,}, of which {self.unconverged:,} did not converge",
            f"time      {total}, of which {exploring} exploring",
            f"reuse     {reuse}",
        ]
        routes = self.routes.most_common()
        return "\n".join(lines + [f"route     {count:,} × {route}" for route, count in routes])
