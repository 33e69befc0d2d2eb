import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from sparsa_linear import Solver
from sparsa_linear.adapters.petsc_options import petsc_options
from sparsa_linear.adapters.scipy import BDF, Radau
from sparsa_linear.files.gallery import build_stencil_matrix

EXAMPLES = Path(__file__).parents[3] / "docs/examples/hosts"
hosts = pytest.mark.hosts


def load_example(host):
    return runpy.run_path(str(EXAMPLES / f"with_{host}.py"))["run"]


@pytest.mark.parametrize(
    ("host", "options"),
    [
        ("skfem", {}),
        ("scipy", {}),
        ("scipy", {"method": "Radau"}),
        pytest.param("sfepy", {}, marks=hosts),
        pytest.param("petsc", {}, marks=hosts),
    ],
)
def test_host_example_matches_default_solver(host, options):
    run = load_example(host)
    expected = run(False, **options)
    assert expected.max() > 0.01
    assert_allclose(run(True, **options), expected, atol=1e-6 * expected.max())


@hosts
def test_fipy_example_matches_default_solver():
    from fipy.solvers.scipy import LinearLUSolver

    run = load_example("fipy")
    assert_allclose(run(True), run(False, solver=LinearLUSolver(tolerance=1e-12)), atol=1e-6)


def test_radau_caches_real_and_complex_setups():
    L, solver = -100 * sp.csc_array(build_stencil_matrix(6, 0.3, 0.0)), Solver(learn=False)
    options = {"method": Radau, "jac": L, "rtol": 1e-6, "atol": 1e-9, "solver": solver}
    solution = solve_ivp(lambda t, y: L @ y, (0, 0.05), np.ones(36), **options)
    assert_allclose(solution.y[:, -1], expm(0.05 * L.toarray()).sum(axis=1), atol=1e-6)
    assert solver.summary().solves > 100
    assert solver.summary().reuse["restart"] <= 4


@pytest.mark.parametrize("convert", [sp.csc_array, np.asarray])
def test_bdf_accepts_complex_states_and_dense_jacobians(convert):
    L = (0.3j - 1) * build_stencil_matrix(4, 0.0, 0.0).toarray()
    options = {"method": BDF, "jac": convert(L), "rtol": 1e-6}
    solution = solve_ivp(lambda t, y: L @ y, (0, 1), np.ones(16, complex), **options)
    assert_allclose(solution.y[:, -1], expm(L).sum(axis=1), atol=1e-4)


@hosts
def test_fipy_sweep_reports_convergence():
    import fipy

    from sparsa_linear.adapters.fipy import SparsaSolver

    mesh = fipy.Grid1D(nx=200, dx=1 / 200)
    phi, solver = fipy.CellVariable(mesh, value=0.0), SparsaSolver()
    phi.constrain(0.0, mesh.facesLeft)
    phi.constrain(1.0, mesh.facesRight)
    for _ in range(12):
        residual = fipy.DiffusionTerm(1 + phi.faceValue).sweep(var=phi, solver=solver)
    assert residual < 1e-4
    assert solver.convergence.status_code == 0
    assert_allclose(phi.value, np.sqrt(1 + 3 * mesh.x.value) - 1, atol=1e-4)


@hosts
def test_sfepy_forwards_solver_options():
    from sparsa_linear.adapters.sfepy import SparsaSolver

    A, solver = (
        sp.csr_matrix(build_stencil_matrix(5, 0.0, 0.0)),
        SparsaSolver({"route": "ilu0 > gmres"}),
    )
    assert_allclose(solver(A @ np.arange(25.0), mtx=A), np.arange(25), atol=1e-5)
    assert list(solver.solver.summary().routes) == ["ilu0 > gmres(restart=50)"]


def solve_with_petsc(S, b, options, matrix_type="aij"):
    from petsc4py import PETSc

    S, database = sp.csr_array(S), PETSc.Options()
    A = PETSc.Mat().createAIJ(S.shape, csr=(S.indptr, S.indices, S.data)).convert(matrix_type)
    database.insertString(f"{options} -ksp_rtol 1e-10")
    try:
        ksp, (x, rhs) = PETSc.KSP().create(), A.createVecs()
        ksp.setOperators(A)
        ksp.setFromOptions()
        rhs.array[:] = b
        ksp.solve(rhs, x)
        unused = [name for name in database.getAll() if not database.used(name)]
    finally:
        for name in database.getAll():
            database.delValue(name)
    assert not unused
    return x.array.copy(), ksp.is_converged


KSP_OPTIONS = "-ksp_type python -ksp_python_type sparsa_linear.adapters.petsc.KSP"
PC_OPTIONS = "-pc_type python -pc_python_type sparsa_linear.adapters.petsc.PC"


@hosts
@pytest.mark.parametrize(
    ("options", "matrix_type"), [(KSP_OPTIONS, "aij"), (KSP_OPTIONS, "baij"), (PC_OPTIONS, "aij")]
)
def test_petsc_options_select_python_ksp_and_pc(options, matrix_type, system):
    A, b, x = system("general")
    A, b = A[::-1], b[::-1]  # PETSc's default preconditioner breaks down on this order.
    solution, converged = solve_with_petsc(A, b, options, matrix_type)
    assert converged
    assert_allclose(solution, x, atol=1e-7)


@hosts
def test_ksp_detects_change_through_shared_arrays(system):
    from petsc4py import PETSc

    from sparsa_linear.adapters.petsc import KSP

    S, b, x = system("general")
    arrays = S.indptr.astype(PETSc.IntType), S.indices.astype(PETSc.IntType), S.data
    A = PETSc.Mat().createAIJWithArrays(S.shape, arrays)
    ksp, (solution, rhs) = PETSc.KSP().createPython(KSP(rtol=1e-10)), A.createVecs()
    ksp.setOperators(A)
    rhs.array[:] = b
    for scale in 1, 2:
        S.data *= scale
        ksp.solve(rhs, solution)
        assert_allclose(solution.array, x / scale, atol=1e-8)


@hosts
def test_ksp_diverges_on_inconsistent_system():
    assert not solve_with_petsc(np.ones((2, 2)), [1, 2], KSP_OPTIONS)[1]


@hosts
@pytest.mark.parametrize(
    "route",
    [
        *("amd > ldl > refine", "rcm > ilu0 > gmres(restart=15)", "iluk(level=2) > bicgstab"),
        *("ic0 > cg", "multigrid > cg", "ssor(omega=1.5) > minres", "jacobi > cgs", "symmlq"),
        *("ruge_stuben > cg", "jacobi > bicg", "jacobi > chebyshev"),
    ],
)
def test_exported_options_are_all_used_by_petsc(route, system):
    A, b, x = system("symmetric")
    solution, converged = solve_with_petsc(A, b, petsc_options(route))
    assert converged
    assert_allclose(solution, x, atol=1e-7)


def test_petsc_options_names_unsupported_step():
    with pytest.raises(ValueError, match="no equivalent of mc64"):
        petsc_options("mc64 > ilu0 > gmres")


@pytest.mark.hosts
@pytest.mark.parametrize("route", [None, "jacobi > cg"])
def test_fipy_accumulates_small_increments(route):
    import fipy

    from sparsa_linear.adapters.fipy import SparsaSolver

    mesh, solver = fipy.Grid2D(nx=30, ny=30), SparsaSolver(route=route)
    mode = np.cos(np.pi * mesh.x.value / 30)
    pressure = fipy.CellVariable(mesh, value=1e5 + mode)
    equation = fipy.TransientTerm() == fipy.DiffusionTerm(1.0)
    for _ in range(50):
        equation.solve(var=pressure, dt=0.05, solver=solver)
    expected_change = mode / (1 + 0.05 * (2 - 2 * np.cos(np.pi / 30))) ** 50 - mode
    assert_allclose(pressure.value - 1e5 - mode, expected_change, atol=1e-4)


@pytest.mark.hosts
@pytest.mark.parametrize("source_size", [0, 1e-3])
@pytest.mark.parametrize("perturbation", [0, 50])
def test_fipy_preserves_mean_of_insulated_field(source_size, perturbation):
    import fipy

    from sparsa_linear.adapters.fipy import SparsaSolver

    mesh = fipy.Grid2D(nx=20, ny=20)
    mode = np.cos(np.pi * mesh.x.value / 20)
    temperature = fipy.CellVariable(mesh, value=300.0 + perturbation * mode)
    source = fipy.CellVariable(mesh, value=source_size * mode)
    (fipy.DiffusionTerm(1.0) + source).solve(var=temperature, solver=SparsaSolver())
    expected = 300 + source_size * mode / (2 - 2 * np.cos(np.pi / 20))
    assert_allclose(temperature.value, expected, atol=1e-6)
