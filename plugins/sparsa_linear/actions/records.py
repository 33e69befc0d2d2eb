"""The records of the built-in actions, each with its masks. Importing this loads no NumPy.

`needs` lists what an action requires, and `unless` where it is not cost-effective.
`core.properties` defines both kinds of name. A menu lists its options in the order of this file.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from sparsa import Action

NONZERO_DIAGONAL = "nonzero_diagonal"
MAYBE_INDEFINITE = "maybe_indefinite"
"""Required by the actions that a caller's `assume="spd"` rules out."""
DEFINITE = "hermitian", "one_signed_diagonal"


def declare_action(
    stage: str,
    stage_mask: tuple[str, ...],
    name: str,
    target: str,
    summary: str,
    *needs: str,
    unless: tuple[str, ...] = (),
    provides: tuple[str, ...] = (),
    requires: tuple[str, ...] = (),
    **grid: Iterable[float | str],
) -> Action:
    """Return the record of the function `target` in this package. `grid` lists its parameters."""
    return Action(
        name,
        stage=stage,
        target=f"sparsa_linear.actions.{target}",
        summary=summary,
        needs=needs,
        unless=(*unless, *stage_mask),
        provides=provides,
        requires=requires,
        grid=grid,
    )


# After `twisted`, only preconditioners that sweep its subdomains in parallel are cost-effective.
declare_scaling = partial(declare_action, "scale", ("in_strips",))
declare_ordering = partial(declare_action, "reorder", ("in_strips",))
declare_probe = partial(declare_action, "probe", ("in_strips",))
declare_factorisation = partial(declare_action, "precondition", ("in_strips",), provides=("exact",))
declare_preconditioner = partial(declare_action, "precondition", ("in_strips", "needs_factors"))
declare_sweep = partial(declare_action, "precondition", ("needs_factors",))
declare_method = partial(declare_action, "iterate", ("exact",))


def list_transforms() -> Iterator[Action]:
    yield declare_scaling("none", "defaults:skip_transform", "Leave the scale")
    yield declare_scaling(
        "equilibrate", "scaling.equilibrate:equilibrate", "Rows and columns to maximum 1"
    )
    yield declare_scaling(
        "unit_diagonal",
        "scaling.unit_diagonal:scale_to_unit_diagonal",
        "The diagonal to magnitude 1",
        unless=("hollow",),
    )
    yield declare_ordering("natural", "defaults:skip_transform", "Leave the order")
    yield declare_ordering("rcm", "ordering.rcm:compute_rcm_ordering", "Reverse Cuthill-McKee")
    yield declare_ordering(
        "amd",
        "ordering.minimum_degree:compute_amd_ordering",
        "Minimum degree of A + Aᵀ",
        unless=("hollow",),
    )
    yield declare_ordering(
        "colamd",
        "ordering.minimum_degree:compute_colamd_ordering",
        "Minimum degree of AᵀA",
        MAYBE_INDEFINITE,
    )
    yield declare_ordering(
        "dissection",
        "ordering.dissection:compute_dissection_ordering",
        "Nested dissection by level sets, for regular meshes",
        unless=("hollow",),
    )
    yield declare_ordering(
        "multilevel",
        "ordering.multilevel:compute_multilevel_ordering",
        "Multilevel nested dissection, with minimum degree in the leaves",
        unless=("hollow",),
    )
    yield declare_ordering(
        "twisted",
        "ordering.twisted:compute_twisted_ordering",
        "Subdomains that threads can sweep in parallel",
        unless=("serial", "hollow", "needs_factors"),
    )
    yield declare_ordering(
        "mc64",
        "ordering.mc64:compute_mc64_ordering",
        "Large entries to the diagonal, with scaling",
        MAYBE_INDEFINITE,
    )
    yield declare_probe("skip", "defaults:skip_transform", "Probe nothing")
    yield declare_probe(
        "symbolic",
        "direct.supernodal.actions:probe_fill",
        "Count the fill in this order",
        unless=("hollow",),
    )
    yield declare_probe(
        "budget",
        "probes.budget:limit_iterations",
        "Iterate only while that is cheaper than factorising",
        NONZERO_DIAGONAL,
        unless=("small", "exact", "needs_factors"),
    )


def list_factorisations() -> Iterator[Action]:
    declare, unpivoted = declare_factorisation, "usable_diagonal"
    yield declare(
        "diagonal",
        "preconditioners.jacobi:build_jacobi",
        "Exact: division",
        "diagonal",
        NONZERO_DIAGONAL,
    )
    yield declare(
        "triangular",
        "direct.triangular:build_triangular",
        "Exact: substitution",
        "triangular",
        NONZERO_DIAGONAL,
    )
    yield declare(
        "dense", "direct.lapack:build_dense_lu", "Exact: LAPACK's dense LU", MAYBE_INDEFINITE
    )
    yield declare(
        "banded", "direct.lapack:build_banded_lu", "Exact: LAPACK's banded LU", MAYBE_INDEFINITE
    )
    yield declare(
        "envelope",
        "direct.envelope.action:build_envelope",
        "Exact: LDLᵀ or LDU within the envelope",
        unpivoted,
    )
    yield declare(
        "ldl",
        "direct.uplooking:build_uplooking",
        "Exact: up-looking sparse LDLᵀ or LDU",
        unpivoted,
        unless=("wide",),
    )
    yield declare(
        "supernodal",
        "direct.supernodal.actions:build_supernodal",
        "Exact: supernodal LDLᵀ or LDU",
        unpivoted,
        unless=("wide",),
    )
    yield declare_preconditioner(
        "supernodal32",
        "direct.supernodal.actions:build_supernodal",
        "Supernodal LDLᵀ or LDU in single precision",
        unpivoted,
        unless=("small", "wide"),
        bits=(32,),
    )
    yield declare(
        "superlu",
        "external.superlu:build_superlu",
        "Exact: SuperLU",
        MAYBE_INDEFINITE,
        order=("colamd", "mmd", "given"),
        pivot=(0.1, 0.001),
    )
    yield declare(
        "rslab",
        "external.rslab:build_rslab",
        "Exact: rslab's supernodal LDLᵀ or LU",
        order=("amd", "metis"),
    )
    yield declare(
        "markowitz",
        "direct.markowitz.action:build_markowitz",
        "Exact: LU that orders as it pivots",
        MAYBE_INDEFINITE,
    )
    yield declare(
        "klu",
        "external.rslab:build_klu",
        "Exact: rslab's LU by triangular blocks",
        MAYBE_INDEFINITE,
    )
    yield declare(
        "least_squares",
        "external.least_squares:build_pseudo_inverse",
        "The pseudo-inverse, for a singular A",
        MAYBE_INDEFINITE,
    )
    yield declare_preconditioner(
        "given", "defaults:get_user_preconditioner", "The caller's M", "given"
    )
    yield declare(
        "assembled",
        "external.assembled:build_assembled_inverse",
        "Exact: the pseudo-inverse of an operator, built from its products",
        "matrix_free",
    )


def list_preconditioners() -> Iterator[Action]:
    declare = declare_preconditioner
    yield declare(
        "identity", "defaults:build_identity", "No preconditioner", provides=("unpreconditioned",)
    )
    yield declare("jacobi", "preconditioners.jacobi:build_jacobi", "The diagonal", NONZERO_DIAGONAL)
    yield declare_sweep(
        "ssor",
        "preconditioners.ssor:build_ssor",
        "Symmetric over-relaxation",
        NONZERO_DIAGONAL,
        omega=(1.0, 1.5),
    )
    yield declare_sweep(
        "ilu0", "preconditioners.ilu0:build_ilu0", "Incomplete LU without fill", unless=("hollow",)
    )
    yield declare_sweep(
        "milu0",
        "preconditioners.ilu0:build_ilu0",
        "Modified incomplete LU",
        NONZERO_DIAGONAL,
        omega=(0.95,),
    )
    yield declare_sweep(
        "ic0", "preconditioners.cholesky:build_ic0", "Incomplete Cholesky", *DEFINITE
    )
    yield declare_sweep(
        "iluk",
        "preconditioners.iluk:build_iluk",
        "Incomplete LU by levels of fill",
        unless=("hollow",),
        level=(1, 2),
    )
    yield declare(
        "ilut",
        "preconditioners.ilutp:build_ilut",
        "Threshold ILU that recovers from a breakdown",
        MAYBE_INDEFINITE,
        lfil=(3,),
        droptol=(0.01,),
        pivtol=(0.0, 0.1),
    )
    yield declare(
        "ilutp",
        "preconditioners.ilutp:build_ilutp",
        "ILUTP_Mem: threshold ILU with pivoting and a memory budget",
        MAYBE_INDEFINITE,
        lfil=(3, 0, 1, 2, 4, 5),
        droptol=(0.001, 0, 0.01, 0.1),
        pivtol=(0.1, 0, 1),
    )
    yield declare(
        "multigrid",
        "multigrid.hierarchy:build_multigrid",
        "Compiled smoothed aggregation",
        NONZERO_DIAGONAL,
        strength=(0.1, 0.4),
    )
    yield declare(
        "flow_multigrid",
        "multigrid.hierarchy:build_multigrid",
        "Compiled aggregation for convection",
        NONZERO_DIAGONAL,
        MAYBE_INDEFINITE,
        strength=(0.25,),
        smooth=("up", "none"),
    )
    for name, summary in {
        "smoothed_aggregation": "PyAMG's smoothed aggregation",
        "ruge_stuben": "PyAMG's classical multigrid",
    }.items():
        target = f"external.pyamg:build_{name}"
        yield declare(name, target, summary, NONZERO_DIAGONAL, requires=("pyamg",))


def list_methods() -> Iterator[Action]:
    declare = declare_method
    yield declare_action(
        "iterate",
        (),
        "refine",
        "krylov.refinement:run_refinement",
        "Iterative refinement",
        provides=("refinement",),
    )
    yield declare("cg", "krylov.cg:run_cg", "Conjugate gradients, or COCG", "symmetric")
    yield declare("bicgstab", "krylov.bicgstab:run_bicgstab", "BiCGStab", MAYBE_INDEFINITE)
    yield declare(
        "gmres", "krylov.gmres:run_gmres", "Restarted GMRES", MAYBE_INDEFINITE, restart=(50, 15)
    )
    yield declare("minres", "krylov.lanczos:run_minres", "MINRES", "hermitian")
    yield declare("symmlq", "krylov.lanczos:run_symmlq", "SYMMLQ", "hermitian")
    yield declare("chebyshev", "krylov.chebyshev:run_chebyshev", "Chebyshev's iteration", *DEFINITE)
    yield declare("cgnr", "krylov.normal:run_cgnr", "CG on AᴴA", "adjoint", MAYBE_INDEFINITE)
    yield declare("cgne", "krylov.normal:run_cgne", "CG on AAᴴ", "adjoint", MAYBE_INDEFINITE)
    yield declare(
        "bicg", "krylov.bicg:run_bicg", "Biconjugate gradients", "adjoint", MAYBE_INDEFINITE
    )
    yield declare(
        "qmr", "krylov.bicg:run_qmr", "Quasi-minimal residual", "adjoint", MAYBE_INDEFINITE
    )
    yield declare("cgs", "krylov.cgs:run_cgs", "Conjugate gradients squared", MAYBE_INDEFINITE)
    splitting = "unpreconditioned", NONZERO_DIAGONAL
    yield declare("jacobi_iteration", "stationary:run_jacobi", "Jacobi's iteration", *splitting)
    yield declare("gauss_seidel", "stationary:run_sor", "Gauss-Seidel", *splitting)
    yield declare("sor", "stationary:run_sor", "Over-relaxation", *splitting, omega=(1.2, 1.7))
    yield declare(
        "ssor_iteration",
        "stationary:run_ssor",
        "Symmetric over-relaxation",
        *splitting,
        omega=(1.5,),
    )
    declare = partial(declare_action, "monitor", ())
    yield declare("go_on", "defaults:continue_iteration", "Iterate to the next checkpoint")
    yield declare("abandon", "defaults:abandon_iteration", "Abandon this route")


def list_actions() -> Iterator[Action]:
    yield from list_transforms()
    yield from list_factorisations()
    yield from list_preconditioners()
    yield from list_methods()
