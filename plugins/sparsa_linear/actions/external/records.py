"""The back ends' action records. Each has its library's name, for use in SPARSA_DISABLE."""

from collections.abc import Iterator

from sparsa import Action, Component, hookimpl


@hookimpl
def sparsa_components() -> Iterator[Component]:
    yield Action(
        "pardiso",
        stage="precondition",
        target="sparsa_linear.actions.external.pardiso:build_preconditioner",
        summary="Exact: MKL PARDISO's Cholesky, LDLᵀ or LU",
        provides=("exact",),
        requires=("pypardiso",),
        grid={"order": ("metis", "mmd")},
    )
    yield Action(
        "cholmod",
        stage="precondition",
        target="sparsa_linear.actions.external.cholmod:build_preconditioner",
        summary="Exact: CHOLMOD's Cholesky",
        provides=("exact",),
        requires=("scikit-sparse>=0.5",),
        needs=("hermitian", "one_signed_diagonal"),
        grid={"order": ("amd", "metis")},
    )
    yield Action(
        "umfpack",
        stage="precondition",
        target="sparsa_linear.actions.external.umfpack:build_preconditioner",
        summary="Exact: UMFPACK's multifrontal LU",
        provides=("exact",),
        requires=("scikit-sparse>=0.5",),
        grid={"order": ("amd", "metis")},
    )
    yield Action(
        "petsc",
        stage="precondition",
        target="sparsa_linear.actions.external.petsc:build_preconditioner",
        summary="Through PETSc: MUMPS, which is exact, or hypre's multigrid",
        requires=("petsc4py",),
        grid={"package": ("mumps", "hypre")},
    )
