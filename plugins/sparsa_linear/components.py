"""The entry point of the linear set. Importing this loads neither NumPy nor a compiler."""

from collections.abc import Iterator
from dataclasses import replace

from sparsa import Command, Component, Feature, Policy, hookimpl
from sparsa_linear.actions.records import list_actions
from sparsa_linear.core import feature_names
from sparsa_linear.core.flowcharts import (
    KRYLOV_METHOD,
    KUEFLER_CHEN,
    LINEAR,
    MATRIX_FREE,
    list_iterative_routes,
)

# For training on larger systems, where there is time only for the routes that often win.
LINEAR_MEDIUM = replace(
    LINEAR,
    patience=2.2,
    openings=(
        *("amd > ldl > refine", "amd > supernodal > refine", "dissection > supernodal > refine"),
        *("envelope > refine", "rcm > envelope > refine", "markowitz > refine", "ldl > refine"),
        *("mc64 > amd > supernodal > refine", "mc64 > amd > ldl > refine", "supernodal > refine"),
        *("diagonal > refine", "triangular > refine", "multilevel > supernodal > refine"),
        "superlu > refine",
        *list_iterative_routes("jacobi", "ilu0", "milu0", "ic0", "ilut", "multigrid(strength=0.4)"),
        *list_iterative_routes("twisted > ilu0", "twisted > milu0", "twisted > ic0"),
        *list_iterative_routes("dissection > supernodal32", "multilevel > supernodal32"),
    ),
)

LINEAR_LARGE = replace(
    LINEAR_MEDIUM,
    openings=(
        *(f"{order} > supernodal > refine" for order in ("dissection", "multilevel", "amd")),
        *("envelope > refine", "amd > ldl > refine", "markowitz > refine"),
        "mc64 > multilevel > supernodal > refine",
        *list_iterative_routes("twisted > ic0", "twisted > milu0", "twisted > ilu0"),
        *list_iterative_routes("ilu0", "jacobi", "multigrid(strength=0.4)", "multigrid"),
        *list_iterative_routes("dissection > supernodal32", "multilevel > supernodal32"),
        "flow_multigrid > bicgstab",
    ),
)

LINEAR_HUGE = replace(
    LINEAR_LARGE,
    openings=(
        *("multigrid(strength=0.4) > cg", "multigrid(strength=0.4) > bicgstab"),
        *("flow_multigrid > bicgstab", "twisted > milu0 > cg", "twisted > milu0 > bicgstab"),
        "dissection > supernodal > refine",
    ),
)


@hookimpl
def sparsa_components() -> Iterator[Component]:
    yield from (LINEAR, KUEFLER_CHEN, MATRIX_FREE, KRYLOV_METHOD)
    yield from list_actions()
    yield Feature(
        "matrix",
        stages=tuple(stage.name for stage in LINEAR.stages),
        target="sparsa_linear.environment.observations:compute_matrix_features",
        columns=feature_names.OBSERVATION_COLUMNS,
        summary="The matrix after the transforms so far, and the predicted time of each action",
    )
    yield Feature(
        "progress",
        stages=("monitor",),
        target="sparsa_linear.environment.observations:compute_progress_features",
        columns=feature_names.PROGRESS_FEATURES,
        summary="The convergence of the iteration, in counted work",
    )
    yield Policy(
        "default",
        flowchart="linear",
        target="sparsa_linear.driver.agents:get_default_policy_path",
        summary="Trained for time on real and generated systems",
    )
    yield Policy(
        "kuefler-chen",
        flowchart="kuefler-chen",
        target="sparsa_linear.driver.agents:get_paper_policy_path",
        summary="Trained on every route of the paper's flowchart",
    )
    yield Policy(
        "matrix-free",
        flowchart="matrix-free",
        target="sparsa_linear.environment.method_policies:build_matrix_free_policy",
        summary="The methods that apply to an operator, the cheapest first",
    )
    yield Policy(
        "short-recurrences",
        flowchart=KRYLOV_METHOD.name,
        target="sparsa_linear.environment.method_policies:build_short_recurrence_policy",
        summary="For the caller's M: the method with the cheapest steps first",
    )
    yield Policy(
        "fewest-steps",
        flowchart=KRYLOV_METHOD.name,
        target="sparsa_linear.environment.method_policies:build_fewest_steps_policy",
        summary="For the factors of a nearby matrix: the method with the fewest steps first",
    )
    for name, summary in {
        "solve": "Solve a linear system and check the answer.",
        "recommend": "Rank the routes for a matrix, without solving.",
        "inspect": "Describe a matrix as the policy sees it.",
        "warm": "Compile every kernel ahead of time.",
    }.items():
        yield Command(name, target=f"sparsa_linear.cli.{name}:{name}", summary=summary)
