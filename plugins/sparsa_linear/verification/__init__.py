"""Correct an iterate until it meets a criterion on the caller's own system, or stagnates.

| Module | Job |
| criteria | The tolerances of each call, the acceptance test and the stagnation test |
| iterates | An approximate solution with the norms of its residual |
| correctors | One correction: by complete factors, or by a Krylov method |
| error_estimates | The named bounds on the error of an iterate |
| probes | The extra solve that measures the norm of the inverse |
| state | What the loop knows of one column of b |
| error_tests | The choice among the estimates |
| rounds | The right-hand side and the target of each correction |
| correction_loop | The loop that joins these |
| monitor | The steps of a Krylov method, and the checkpoints at which the agent may abandon it |
| status | The grade of an iterate that stagnated before it was accepted |
"""
