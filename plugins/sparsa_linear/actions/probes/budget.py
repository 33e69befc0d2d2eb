"""Limit an iteration to the predicted time of a factorisation.

The solve then costs at most about twice as much as the faster of the two methods.
"""

from sparsa_linear.actions.probes.fill import predict_amd_fill
from sparsa_linear.core.protocols import Transform
from sparsa_linear.operators.csr_matrix import Matrix

ITERATION_WORK_PER_ENTRY = 50
"""The operations that a factorisation does in the time that an iteration spends on one entry."""
MIN_ITERATIONS = 50


def limit_iterations(A: Matrix) -> Transform:
    """Return the limit of iterations that cost as much as a factorisation of `A`."""
    triangle_count = 1 if "equals_transpose" in A.facts else 2
    iteration_count = int(
        predict_amd_fill(A).work * triangle_count / (ITERATION_WORK_PER_ENTRY * A.pass_work)
    )
    return Transform(max_steps=max(iteration_count, MIN_ITERATIONS))
