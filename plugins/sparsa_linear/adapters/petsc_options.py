"""Translate a route into PETSc options, for programs that use MPI. PETSc is not imported."""

from sparsa_linear.driver.agents import get_agent

# PETSc's factorisations are sequential, so each MPI process factorises its block or a copy.
REDUNDANT_LU = "-pc_type redundant -redundant_pc_type lu"
BLOCK_JACOBI = "-pc_type bjacobi -sub_pc_type"
DIRECT_ACTIONS = "dense banded envelope ldl supernodal superlu rslab markowitz klu triangular"
ORDERINGS = {"natural": "natural", "rcm": "rcm", "amd": "qmd"}
OPTIONS_BY_ACTION = {
    **dict.fromkeys(DIRECT_ACTIONS.split(), REDUNDANT_LU),
    **dict.fromkeys(("diagonal", "jacobi"), "-pc_type jacobi"),
    **dict.fromkeys(("multigrid", "smoothed_aggregation"), "-pc_type gamg"),
    **dict.fromkeys(("none", *ORDERINGS), ""),
    **{name: f"-ksp_type {name}" for name in ("cg", "cgs", "bicg", "minres", "symmlq")},
    "identity": "-pc_type none",
    "ssor": "-pc_type sor -pc_sor_local_symmetric -pc_sor_omega {omega}",
    "ilu0": f"{BLOCK_JACOBI} ilu",
    "iluk": f"{BLOCK_JACOBI} ilu -sub_pc_factor_levels {{level}}",
    "ic0": f"{BLOCK_JACOBI} icc",
    "ruge_stuben": "-pc_type hypre -pc_hypre_type boomeramg",
    "refine": "-ksp_type richardson",
    "bicgstab": "-ksp_type bcgs",
    "gmres": "-ksp_type gmres -ksp_gmres_restart {restart}",
    "chebyshev": "-ksp_type chebyshev",
}


def petsc_options(route: str) -> str:
    """Return the PETSc options that are closest to a route.

    Parameters
    ----------
    route : str
        A complete route, such as "rcm > ilu0 > gmres".

    Returns
    -------
    str
        Options for the command line or for `PETSC_OPTIONS`.

    Raises
    ------
    ValueError
        If `route` is invalid, has no iteration, or has a step with no equivalent in PETSc.
    """
    steps = get_agent(None, None).parse_route(route)
    for step in steps:
        if step.action.name not in OPTIONS_BY_ACTION:
            raise ValueError(
                f"PETSc has no equivalent of {step.action.name}. "
                "Use another route from recommend()."
            )
    options = " ".join(
        OPTIONS_BY_ACTION[step.action.name].format(**step.parameters) for step in steps
    )
    if "-ksp_type" not in options:
        raise ValueError(f"The route {route!r} has no iteration. End it with one, such as refine.")
    if "-pc_type" not in options:
        options += " -pc_type none"
    orderings = [ORDERINGS[step.action.name] for step in steps if step.action.name in ORDERINGS]
    for pc_options, prefix in (REDUNDANT_LU, "redundant"), (BLOCK_JACOBI, "sub"):
        if orderings and pc_options in options:
            options += f" -{prefix}_pc_factor_mat_ordering_type {orderings[-1]}"
    return " ".join(options.split())
