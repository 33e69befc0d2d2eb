"""The cost of a route: its counted work, calibrated by the clock."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sparsa_linear.operators.csr_matrix import Matrix

MAX_CALIBRATION_RISE, MAX_CALIBRATION_FALL = 4.0, 1 / 16
"""From one timing. A long one may include the loading of a kernel, or a busy machine."""
MIN_TIMING_WEIGHT = 0.2
MEAN_WINDOW = 32


class Work(NamedTuple):
    """Approximate seconds on one core."""

    setup: float
    """Everything before the iteration, with nothing reused."""
    build: float
    """Building M for new values."""
    step: float
    """One product with A and one with M⁻¹."""


def estimate_work(A: Matrix, entry_count: float, is_exact: bool, is_transformed: bool) -> Work:
    """Return the work for a preconditioner that stores `entry_count` numbers."""
    width = A.dtype.itemsize / 8
    pass_work, entries = width * A.pass_work, width * entry_count
    build = 2e-5 + 1.2e-8 * (pass_work + entries)
    if is_exact:
        # A factor with e entries takes a few times e² / n operations.
        build += 3e-10 * entries * entries / A.n
    setup = 5e-5 + build + (6e-8 * pass_work if is_transformed else 0.0)
    return Work(setup, build, 1e-5 + 1.5e-9 * (pass_work + entries))


@dataclass(slots=True)
class Calibration:
    """Measured seconds over estimated ones."""

    factor: float = 1.0
    timing_count: int = 0

    def add_timing(self, ratio: float) -> None:
        self.timing_count += 1
        change = min(max(ratio / self.factor, MAX_CALIBRATION_FALL), MAX_CALIBRATION_RISE)
        # Noise only adds time, so a short timing gets more weight.
        weight = min((3 if change < 1 else 1) / self.timing_count, 1)
        self.factor *= change ** max(weight, MIN_TIMING_WEIGHT)


@dataclass(slots=True)
class RouteCosts:
    """The costs of one route on one class of matrix."""

    setup_seconds: float = 0.0
    mean_solve_seconds: float = 0.0
    """Over recent solves, with their share of refreshes."""
    solve_count: int = 0
    mean_steps: float = 0.0
    mean_builds: float = 0.0
    """These two are counts, so a new calibration corrects `mean_solve_seconds` at once."""
    setup_calibration: Calibration = field(default_factory=Calibration)
    build_calibration: Calibration = field(default_factory=Calibration)
    step_calibration: Calibration = field(default_factory=Calibration)

    def add_solve(
        self, steps: float, step_seconds: float, builds: float, build_seconds: float
    ) -> None:
        self.solve_count += 1
        weight = 1 / min(self.solve_count, MEAN_WINDOW)
        self.mean_steps += weight * (steps - self.mean_steps)
        self.mean_builds += weight * (builds - self.mean_builds)
        self.mean_solve_seconds = self.mean_steps * step_seconds + self.mean_builds * build_seconds


@dataclass(slots=True)
class RouteStatistics:
    """What has been measured on one class of matrix."""

    routes: dict[str, RouteCosts] = field(default_factory=dict)
    tried_preconditioners: list[str] = field(default_factory=list)
    """The names of the actions whose trial was not cut short."""
