"""The records that `solve` returns and passes to its callback."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sparsa_linear.kernels.csr import FloatArray


class Attempt(NamedTuple):
    """One route that a solve tried.

    Attributes
    ----------
    route : str
        The steps that were taken.
    failure : str or None
        The cause of the failure, or None if this attempt gave the solution.
    residuals : list of float
        The relative residuals: the method's estimate after each iteration, and the true residual
        at each verification.
    """

    route: str
    failure: str | None
    residuals: list[float]


class Progress(NamedTuple):
    """The argument of a callback, sent at the start of each step and after each iteration.

    Attributes
    ----------
    stage : str
        The stage of the flowchart, such as "precondition".
    step : str
        The action with its parameters.
    iterations : int
        The number of iterations so far.
    residual : float
        The method's estimate of ‖b − Ax‖ / ‖b‖. NaN before the first iteration.
    """

    stage: str
    step: str
    iterations: int
    residual: float


@dataclass(slots=True, eq=False)
class Result:
    """The solution of a linear system, with its status and accuracy.

    Attributes
    ----------
    x : ndarray
        The solution, shaped like b. If `converged` is false, the best candidate that was found.
    converged : bool
        Whether `status` begins with "solved", which it does only if every column is solved.
    status : str
        The outcome, with the cause of any failure.
    residual : float
        The true ‖b − Ax‖ / ‖b‖ of the worst column.
    error_estimate : float
        An estimate of ‖x − x*‖ / ‖x‖, or infinity if there is none.
    route : str
        The route that produced `x`.
    seconds : float
        The elapsed time of the call.
    attempts : list of Attempt
        Every route that was tried, in order.
    usable : bool
        Whether the solve converged, or only rounding error keeps the residual above `rtol`.
    reuse : str
        How a `Solver` reused its cached set-up, such as "keep" or "refresh".
    """

    x: FloatArray
    converged: bool
    status: str
    residual: float
    error_estimate: float
    route: str
    seconds: float
    attempts: list[Attempt] = field(default_factory=list)
    usable: bool = True
    reuse: str = ""

    def __repr__(self) -> str:
        lines = [
            f"status    {self.status}",
            f"route     {self.route or '(none needed)'}",
            *([f"reuse     {self.reuse}"] if self.reuse else []),
            f"time      {format_duration(self.seconds)}",
            f"residual  {self.residual:.1e}",
            f"error     {self.error_estimate:.1e} (estimated)",
        ]
        failed = [attempt for attempt in self.attempts if attempt.failure]
        return "\n".join(lines + [f"failed    {a.route or '(start)'}: {a.failure}" for a in failed])


def format_duration(seconds: float) -> str:
    """Format `seconds` in s, ms or µs."""
    for unit, unit_seconds in ("s", 1.0), ("ms", 1e-3):
        if seconds >= 0.9995 * unit_seconds:
            return f"{seconds / unit_seconds:.{3 if seconds < 999 else 6}g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
