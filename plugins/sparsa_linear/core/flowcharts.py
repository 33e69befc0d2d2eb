"""The flowcharts for one linear system. Importing this loads no NumPy."""

from sparsa import Flowchart, Stage

DIRECT_SETUPS = (
    *("diagonal", "triangular", "amd > supernodal", "amd > ldl", "dissection > supernodal"),
    *("envelope", "rcm > envelope", "markowitz", "equilibrate > markowitz", "ldl", "supernodal"),
    *("mc64 > amd > supernodal", "mc64 > amd > ldl", "mc64 > dissection > supernodal"),
    *("mc64 > rcm > envelope", "banded", "rcm > banded", "dense"),
    *("superlu", "superlu(order=mmd, pivot=0.001)", "rslab"),
    *("klu", "symbolic > supernodal", "multilevel > supernodal", "mc64 > multilevel > supernodal"),
    *("pardiso", "cholmod", "umfpack"),
)
ITERATIVE_SETUPS = (
    *("identity", "jacobi", "ilu0", "milu0", "ic0", "ssor(omega=1.5)", "iluk", "ilut"),
    *("twisted > ilu0", "twisted > milu0", "twisted > ic0", "rcm > twisted > ilu0"),
    *("multigrid", "multigrid(strength=0.4)", "flow_multigrid", "rcm > ilu0", "equilibrate > ilu0"),
    *("dissection > supernodal32", "amd > supernodal32", "multilevel > supernodal32"),
)
SETUP_STAGES = "scale", "reorder", "probe", "precondition"


def list_iterative_routes(*setups: str) -> list[str]:
    """Return each of `setups` followed by CG, and followed by BiCGStab."""
    return [f"{setup} > {method}" for setup in setups for method in ("cg", "bicgstab")]


LINEAR = Flowchart(
    "linear",
    summary="Scale and reorder, precondition, iterate, and verify",
    start=SETUP_STAGES,
    stages=(
        Stage("scale", then=SETUP_STAGES, visits=3, default="none"),
        Stage("reorder", then=SETUP_STAGES, visits=3, default="natural"),
        Stage("probe", then=SETUP_STAGES, visits=2, default="skip"),
        Stage("precondition", then=("iterate",), default="identity"),
        Stage("iterate", then=("monitor",), blame="precondition"),
        Stage(
            "monitor",
            then=("monitor",),
            visits=None,
            default="go_on",
            give_up="abandon",
            blame="precondition",
        ),
    ),
    reward="time",
    learner="fitted-q",
    failures=3,
    last_resorts=(
        "budget > ilu0 > bicgstab",
        "mc64 > multilevel > supernodal > refine",
        "equilibrate > superlu(order=colamd, pivot=1) > refine",
        "equilibrate > rslab(order=amd) > refine",
        "equilibrate > least_squares > refine",
    ),
    openings=(
        *(f"{exact} > refine" for exact in DIRECT_SETUPS),
        *list_iterative_routes(*ITERATIVE_SETUPS),
    ),
    instances="sparsa_linear.training.instances:list_instances",
    contract="sparsa_linear.training.contract:CONTRACT",
    template="sparsa_linear:template",
    roles=("default",),
    instance_noun="systems",
    size_noun="nonzeros",
)

KUEFLER_CHEN = Flowchart(
    "kuefler-chen",
    summary="The paper's 576 solvers: ILUTP_Mem and GMRES(50)",
    stages=(
        Stage("scale", then=("reorder",), only=("none", "equilibrate"), default="none"),
        Stage(
            "reorder",
            then=("precondition",),
            only=("natural", "mc64", "rcm", "colamd"),
            default="natural",
        ),
        Stage("precondition", then=("iterate",), only=("ilutp",), blame="reorder"),
        Stage("iterate", only=("gmres(restart=50)",), blame="reorder"),
    ),
    reward="penalised-time",
    learner="forest",
    failures=4,
    instances=LINEAR.instances,
    contract=LINEAR.contract,
    settings={"iterations": 500},
    roles=("experiment",),
    instance_noun=LINEAR.instance_noun,
    size_noun=LINEAR.size_noun,
)

MATRIX_FREE = Flowchart(
    "matrix-free",
    summary="Iterate with a LinearOperator",
    stages=(
        Stage("precondition", then=("iterate",), only=("identity",), default="identity"),
        Stage("iterate", only=("cg", "minres", "bicgstab", "gmres(restart=50)")),
    ),
    reward="time",
    failures=2,
    last_resorts=("assembled > refine",),
)

KRYLOV_METHOD = Flowchart(
    "krylov-method",
    summary="Choose the method for a preconditioner that no policy has chosen",
    stages=(Stage("iterate", only=("cg", "bicgstab", "gmres(restart=50)")),),
    reward="time",
)
