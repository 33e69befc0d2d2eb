"""Each optional back end, against the real library and a dense solve."""

import gc
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sparsa import Action, Catalogue, Failure, discover, list_options
from sparsa_linear import solve
from sparsa_linear.actions.external.records import sparsa_components
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.operators.csr_matrix import Matrix, build_matrix

OPTIONS = [option for action in sparsa_components() for option in list_options(action)]
EXACT_OPTIONS = [option for option in OPTIONS if "hypre" not in option.text]
# One option per library, for tests that do not depend on the ordering.
LIBRARY_OPTIONS = [o for o in OPTIONS if o.parameters.get("order", "metis") == "metis"]
KINDS = [
    *(
        "real symmetric",
        "negative symmetric",
        "real general",
        "real unsymmetric_pattern",
        "real diagonal",
    ),
    *("complex symmetric", "complex hermitian", "complex unsymmetric_pattern"),
]


def parametrize_options(options):
    parameters = [
        pytest.param(option, id=option.text, marks=pytest.mark.hosts) for option in options
    ]
    return pytest.mark.parametrize("option", parameters)


@pytest.fixture(autouse=True)
def assert_no_output(capfd):
    yield
    assert capfd.readouterr() == ("", "")


def assert_inverts(M, A):
    dense = A.toarray()
    r = dense @ np.linspace(1, 2, len(dense))
    assert M.exact
    assert M.entries > 0
    assert_allclose(M.apply(r), np.linalg.solve(dense, r), atol=1e-9)
    assert_allclose(M.adjoint(r), np.linalg.solve(dense.conj().T, r), atol=1e-9)


def test_sparsa_disable_hides_each_backend(monkeypatch):
    monkeypatch.setenv("SPARSA_DISABLE", "pardiso,cholmod,umfpack,petsc")
    catalogue = Catalogue(sparsa_components())
    assert not list(catalogue)
    assert set(catalogue.hidden.values()) == {"named in SPARSA_DISABLE"}


def run_with_fake_scikit_sparse(directory, version, *arguments):
    """Return the output of Python with `arguments`, where scikit-sparse fails to import."""
    (directory / "sksparse.py").write_text('raise ImportError("libcholmod.so.5: no such file")')
    metadata_directory = directory / f"scikit_sparse-{version}.dist-info"
    metadata_directory.mkdir(exist_ok=True)
    (metadata_directory / "METADATA").write_text(f"Name: scikit-sparse\nVersion: {version}\n")
    search_path = os.pathsep.join([str(directory), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": search_path, "SPARSA_DISABLE": "pardiso,petsc"}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


@pytest.mark.parametrize(
    ("version", "expected_reason"),
    [
        ("0.4.16", "needs scikit-sparse>=0.5, but 0.4.16 is installed"),
        ("0.5.0", "cannot be loaded: ImportError: libcholmod.so.5: no such file"),
        ("0.10rc1", "cannot be loaded: ImportError: libcholmod.so.5: no such file"),
    ],
)
def test_plugins_list_hides_unloadable_backends(version, expected_reason, tmp_path):
    arguments = "-m", "sparsa", "plugins", "list", "--json"
    listing = json.loads(run_with_fake_scikit_sparse(tmp_path, version, *arguments))
    reasons = {component["name"]: component["reason"] for component in listing["hidden"]}
    assert reasons["cholmod"] == reasons["umfpack"] == expected_reason
    assert not {"cholmod", "umfpack"} & {component["name"] for component in listing["components"]}


def test_discovery_imports_no_backend(tmp_path):
    code = "import sys, sparsa; sparsa.discover(); print(*sys.modules)"
    module_names = set(run_with_fake_scikit_sparse(tmp_path, "0.5.0", "-c", code).split())
    assert "sparsa_linear.actions.external.records" in module_names
    assert not {"numpy", "sksparse", "pyamg"} & module_names


@parametrize_options(EXACT_OPTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_factors_invert_matrix_and_adjoint_after_refresh(option, kind, system):
    A = system(kind).A
    if not build_matrix(A).facts.issuperset(option.action.needs):
        assert "does not apply" in solve(A, A.diagonal(), route=option.text).status
        return
    M = option.function(build_matrix(A))
    assert_inverts(M, A)
    B = sp.csr_array(A + sp.diags_array(A.diagonal()))
    assert_inverts(M.refresh(build_matrix(B)), B)
    assert_inverts(M, A)


@parametrize_options(EXACT_OPTIONS)
def test_refresh_detects_loss_of_symmetry_or_definiteness(option, system):
    A = system("real symmetric").A
    M = option.function(build_matrix(A))
    for B in system("real general").A, sp.csr_array(A - 0.7 * sp.diags_array(A.diagonal())):
        try:
            assert_inverts(M.refresh(build_matrix(B)), B)
        except Failure:
            assert option.action.name == "cholmod"
    assert_inverts(M, A)


@parametrize_options(EXACT_OPTIONS)
def test_refresh_accepts_complex_values_and_survives_singular_ones(option, system):
    A, B = system("real symmetric").A, system("complex hermitian").A
    M = option.function(build_matrix(A))
    assert_inverts(M.refresh(build_matrix(B)), B)
    singular_matrix = A.copy()
    singular_matrix.data[: A.indptr[1]] = singular_matrix.data[A.indices == 0] = 0
    with suppress(Failure):  # PARDISO perturbs a zero pivot.
        M.refresh(Matrix(build_matrix(A).csr._replace(data=singular_matrix.data), ResourceLimits()))
    assert_inverts(M, A)


@parametrize_options(EXACT_OPTIONS)
def test_read_only_arrays_are_accepted(option, system):
    A, b, expected = system("real symmetric")
    matrix = build_matrix(A)
    for array in *matrix.csr, b:
        array.flags.writeable = False
    assert_allclose(option.function(matrix).apply(b), expected, atol=1e-9)


@parametrize_options(EXACT_OPTIONS)
def test_small_pivot_causes_no_warning(option, recwarn):
    A = np.array([[1.0, 1, 0], [1, 1 + 2**-51, 0], [0, 0, 1]])
    x = option.function(build_matrix(A)).apply(np.array([0.0, 0, 1]))
    assert_allclose(x, [0, 0, 1])
    assert not recwarn.list


@parametrize_options(LIBRARY_OPTIONS)
def test_indefinite_matrix_prints_nothing(option):
    """A new process flushes C's standard output, which `capfd` does not."""
    code = f"""
from sparsa_linear import solve
assert "raised" not in solve([[1.0, 2], [2, 1]], [1.0, 0], route="{option.text} > refine").status
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""


@parametrize_options([option for option in EXACT_OPTIONS if not option.action.needs])
@pytest.mark.parametrize("factor", [1, 1 + 0.5j])
def test_lu_and_ldl_solve_saddle_point_system(option, factor):
    C = sp.eye_array(10, 36, k=3) - sp.eye_array(10, 36, k=20)
    A = sp.block_array(
        [[build_stencil_matrix(6, 0.0, 0.0), factor * C.T], [np.conj(factor) * C, None]]
    )
    x = np.linspace(1, 2, 46)
    assert_allclose(solve(A, A @ x, route=f"{option.text} > refine").x, x, rtol=1e-7)


@pytest.mark.hosts
@pytest.mark.parametrize("factor", [1, 1 + 0.1j])
def test_hypre_converges_in_few_iterations(factor):
    A, x = factor * build_stencil_matrix(60, 0.0, 0.0), np.linspace(1, 2, 3600)
    result = solve(A, A @ x, route="petsc(package=hypre) > gmres")
    assert_allclose(result.x, x, rtol=1e-5)
    assert len(result.attempts[0].residuals) < 40


@parametrize_options(OPTIONS)
def test_singular_matrix_returns_failure_status(option):
    laplacian = build_stencil_matrix(7, 0.0, 0.0)
    laplacian = laplacian - sp.diags_array(laplacian.sum(axis=1))
    singular_matrices = [
        laplacian,
        np.ones((5, 5)),
        np.diag([1.0, 0, 2]),
        np.triu(np.ones((4, 4)), 1),
    ]
    for A in *singular_matrices, (1 + 2j) * laplacian:
        result = solve(A, np.linspace(1, 2, A.shape[0]), route=f"{option.text} > gmres")
        assert not result.converged
        assert "raised" not in result.status
    assert solve([[2.0]], [1.0], route=f"{option.text} > gmres").x == pytest.approx(0.5)


@parametrize_options(LIBRARY_OPTIONS)
def test_memory_limit_rejects_setup(option):
    A = build_stencil_matrix(12, 0.0, 0.0, 0.0)
    result = solve(A, np.ones(12**3), route=f"{option.text} > cg", memory_limit=200_000)
    assert "over the memory limit" in result.status


@parametrize_options(LIBRARY_OPTIONS)
def test_threads_factorise_and_share_factors(option, system):
    A, b, _ = system("real symmetric", 20)
    shared_factors = option.function(build_matrix(A))
    expected = shared_factors.apply(b)

    def solve_scaled(scale):
        own_factors = option.function(build_matrix(scale * A))
        return scale * own_factors.apply(b), shared_factors.apply(scale * b) / scale

    with ThreadPoolExecutor(4) as pool:
        for solutions in pool.map(solve_scaled, range(1, 13)):
            assert_allclose(solutions, [expected, expected], atol=1e-9)


@parametrize_options(LIBRARY_OPTIONS)
def test_forked_child_solves(option):
    """Training forks. A new process keeps MKL's OpenMP runtime from replacing the others'."""
    code = f"""
import os, signal
from sparsa_linear import read, solve
A, _ = read("gallery:poisson3d:16")
assert solve(A, A.diagonal(), route="{option.text} > cg").converged
if not os.fork():
    signal.alarm(60)
    os._exit(not solve(A, A.diagonal(), route="{option.text} > cg").converged)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-W", "ignore::DeprecationWarning", "-c", code], check=True)


@parametrize_options(LIBRARY_OPTIONS)
def test_native_memory_is_freed_without_garbage_collection(option):
    A = build_matrix(build_stencil_matrix(70, 0.0, 0.0))

    def measure_memory(repeat_count):
        for _ in range(repeat_count):
            M = option.function(A)
            M.apply(np.ones(A.n))
        return psutil.Process().memory_info().rss, 8 * M.entries

    gc.disable()
    try:
        (rss_before, factor_bytes), (rss_after, _) = measure_memory(5), measure_memory(30)
    finally:
        gc.enable()
    assert rss_after - rss_before < 10 * factor_bytes


@pytest.mark.hosts
def test_all_backends_are_discovered_and_load():
    catalogue = Catalogue(discover())
    catalogue.hide_unloadable()
    names = {action.name for action in catalogue.every(Action)}
    assert {"pardiso", "cholmod", "umfpack", "petsc"} <= names
