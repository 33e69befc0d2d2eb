"""`solve`: choose a route, follow it, and verify the answer."""

from collections.abc import Callable
from typing import Any

from sparsa import Catalogue
from sparsa_linear.driver.agents import PolicyChoice, get_agent
from sparsa_linear.driver.call import SolveCall
from sparsa_linear.driver.options import RTOL, Options
from sparsa_linear.driver.result import Progress, Result
from sparsa_linear.environment.attempts import run_attempts
from sparsa_linear.environment.system import LinearSystem, StartProvider
from sparsa_linear.operators import validation
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.operators.hints import NO_HINTS
from sparsa_linear.operators.matrix_free import MatrixFreeOperator
from sparsa_linear.verification.criteria import build_error_bound_criterion
from sparsa_linear.verification.probes import ProbeCache


def solve(
    A: Any,
    b: Any,
    *,
    rtol: float = RTOL,
    x0: Any = None,
    route: str | None = None,
    policy: PolicyChoice = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    callback: Callable[[Progress], object] | None = None,
    catalogue: Catalogue | None = None,
    assume: str | None = None,
    block_size: int | None = None,
    near_null: Any = None,
    M: Any = None,
) -> Result:
    """Solve Ax = b by the route that a learned policy selects, and verify the answer.

    Parameters
    ----------
    A : sparse matrix, array_like or LinearOperator
        A square matrix, real or complex. It is not changed.
    b : array_like or sparse matrix
        A vector, or a matrix with one right-hand side in each column.
    rtol : float
        The bound on ‖b − Ax‖ / ‖b‖. The bound on the relative error is its square root.
    x0 : array_like, optional
        An initial guess, shaped like b. One that is worse than zero is ignored.
    route : str, optional
        A route to follow without any fallback, such as "rcm > ilu0 > gmres(restart=50)".
    policy : str, path or scorer, optional
        The name of a policy, a policy file, or a scorer.
    time_limit : float, optional
        The time limit in seconds.
    memory_limit : float, optional
        The bytes that a step may be predicted to need. The default is the free memory.
    callback : callable, optional
        It receives a `Progress` at each step and iteration. An exception from it ends the solve.
    catalogue : Catalogue, optional
        The components to use in place of those installed.
    assume : {"spd"}, optional
        A hint that A is Hermitian and definite.
    block_size : int, optional
        A hint that each node has this many consecutive unknowns, as in elasticity.
    near_null : array_like, optional
        A hint of columns that A maps to almost zero, such as rigid motions.
    M : LinearOperator, matrix or callable, optional
        A preconditioner to try first. It approximates A⁻¹.

    Returns
    -------
    Result
        x with its status. A system that cannot be solved gives `converged=False`.

    Raises
    ------
    ValueError
        If an argument is invalid. A wrong hint costs only time.
    """
    hints = assume, block_size, near_null, M
    options = Options(rtol, route, policy, time_limit, memory_limit, callback, catalogue, *hints)
    return solve_once(SolveCall(A, b, x0, options, build_error_bound_criterion(rtol)))


def solve_once(call: SolveCall, get_start: StartProvider | None = None) -> Result:
    """Solve the system of `call` with a new set-up. `get_start` offers guesses beside x0."""
    options, is_operator = call.options, validation.is_operator(call.A)
    agent = get_agent("matrix-free" if is_operator else options.policy, options.catalogue)
    if options.route is not None:
        agent.parse_route(options.route)  # An invalid route is refused even if b is zero.
    if not is_operator:
        csr, exponent = validation.normalise_matrix(call.A, call.dtype)
    if not (call.columns or (call.keeps_null_part and call.A.shape[0])):
        return call.build_zero_result()
    A: Matrix | MatrixFreeOperator
    if is_operator:
        A = MatrixFreeOperator(call.A, call.dtype, call.limits)
        exponent = A.exponent
    else:
        A = Matrix(csr, call.limits)
    if not call.columns:
        return call.build_zero_result(A)
    if call.hints is not NO_HINTS:
        A = A.create_view(call.limits, call.hints)
    get_start = call.build_start_provider(exponent, get_start)
    system = LinearSystem(A, call.columns, call.criterion, get_start)
    return call.run(
        system,
        exponent,
        ProbeCache(),
        lambda context: run_attempts(agent, system, context, options.route)[0],
    )[0]
