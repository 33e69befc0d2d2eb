import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

from sparsa import PolicyFile
from sparsa.cli.root import main
from sparsa_linear import read, solve
from sparsa_linear.files.gallery import EXAMPLES, build_stencil_matrix
from sparsa_linear.training.instances import list_matrices


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, system):
    monkeypatch.chdir(tmp_path)
    A, b, _ = system("real general")
    scipy.io.mmwrite("A.mtx", A)
    scipy.io.mmwrite("b.mtx", b[:, None])
    return tmp_path


def run_sparsa(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)


def test_solve_reports_default_rhs():
    output = run_sparsa("solve", "A.mtx", "-o", "x.npy").stdout
    assert all(word in output for word in ("A·1", "route", "time", "residual"))
    assert_allclose(np.load("x.npy"), np.ones(81), rtol=1e-6)


@pytest.mark.parametrize("kind", ["real general", "complex general"])
@pytest.mark.parametrize("output", ["x.npy", "x.mtx", "x.mat", "x.csv", "x.txt"])
def test_solve_writes_solution_at_full_precision(kind, output, system):
    A, b, _ = system(kind)
    sp.save_npz("A.npz", A)
    report = json.loads(run_sparsa("solve", "A.npz", "b.mtx", "-o", output, "--json").stdout)
    assert (report["converged"], report["output"]) == (True, output)
    assert_array_equal(read("A.npz", output)[1], solve(A, b, route=report["route"]).x)


def test_solve_reads_each_rhs_format(working_directory, system):
    _, b, x = system("real general")
    (working_directory / "A.mtx.gz").write_bytes(
        gzip.compress((working_directory / "A.mtx").read_bytes())
    )
    np.savetxt("b.txt", b)
    np.save("b.npy", b)
    scipy.io.mmwrite("sparse_b.mtx", sp.coo_array(b[:, None]))
    for rhs in "b.txt", "b.npy", "sparse_b.mtx":
        run_sparsa("solve", "A.mtx.gz", rhs, "-o", "x.npy", "--route", "rcm > ilu0 > bicgstab")
        assert_allclose(np.load("x.npy"), x, atol=1e-6)


def test_solve_reads_stored_rhs_and_named_arrays(system):
    A, b, x = system("real general")
    scipy.io.savemat("one.mat", {"A": A, "b": b})
    assert "none was given" not in run_sparsa("solve", "one.mat", "-o", "x.npy").stdout
    assert_allclose(np.load("x.npy"), x, atol=1e-6)
    scipy.io.savemat("two.mat", {"K": A, "M": 2 * A, "load": b})
    for command in "solve", "inspect", "recommend":
        assert "as in two.mat:K" in run_sparsa(command, "two.mat", status=2).stderr
    run_sparsa("solve", "two.mat:M", "two.mat:load", "-o", "x.npy")
    assert_allclose(np.load("x.npy"), x / 2, atol=1e-6)


def test_list_matrices_finds_every_matrix_in_directory(working_directory, system):
    A = system("real general").A
    scipy.io.savemat("two.mat", {"K": A, "M": 2 * A})
    scipy.io.hb_write("three.rua", sp.csc_array(3 * A))
    (working_directory / "notes.txt").write_text("Not a matrix.")
    matrices = {name.partition("#")[0]: build() for name, _, build, _ in list_matrices(".")}
    for name, factor in {"A.mtx": 1, "two.mat:K": 1, "two.mat:M": 2, "three.rua": 3}.items():
        assert_allclose(matrices.pop(name).toarray(), factor * A.toarray())
    assert not matrices


@pytest.mark.parametrize("name", EXAMPLES)
def test_solve_accepts_gallery_example(name):
    run_sparsa("solve", f"gallery:{name}:12", "-o", "x.npy")
    assert_allclose(np.load("x.npy"), 1, rtol=1e-5)


def test_solve_exits_1_and_preserves_output_if_inconsistent(working_directory):
    scipy.io.mmwrite("A.mtx", sp.coo_array(np.ones((81, 81))))
    (working_directory / "x.npy").write_text("earlier")
    report = json.loads(
        run_sparsa("solve", "A.mtx", "b.mtx", "-o", "x.npy", "--json", status=1).stdout
    )
    assert report["status"].startswith("no solution")
    assert (working_directory / "x.npy").read_text() == "earlier"


def test_solve_exits_0_with_warning_at_rounding_floor():
    np.save("b.npy", np.full(100_000, 0.1))
    assert "Warning" in run_sparsa("solve", "gallery:poisson1d:100000", "b.npy").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve missing.mtx", "missing.mtx: No such file"),
        ("solve junk.mtx", "Cannot read junk.mtx"),
        ("solve junk.npz", "Cannot read junk.npz"),
        ("solve pickle.npy", "Cannot read pickle.npy"),
        ("solve b.mtx", "square"),
        ("solve gallery:poisson2d:3 b.mtx", "b has 81 rows but A is 9 × 9"),
        ("solve gallery:poison", "It has: poisson1d"),
        ("solve gallery:poisson3d:99999", "must be from 2 to"),
        ("solve A.mtx -o x.xls", "must end in"),
        ("solve A.mtx -o nowhere/x.npy", "no directory nowhere"),
        ("solve A.mtx --route lu", "no action named 'lu'"),
        ("solve A.mtx --policy junk.npz", "not a sparsa policy file"),
        ("inspect b.mtx", "square"),
        ("train nowhere -o p.npz", "no directory nowhere"),
        ("slove A.mtx", "Did you mean 'solve'"),
    ],
)
def test_cli_reports_invalid_input_in_one_line_with_status_2(arguments, message, working_directory):
    for name in "junk.mtx", "junk.npz":
        (working_directory / name).write_text("not a matrix")
    np.save("pickle.npy", np.array([{}]))
    (line,) = run_sparsa(*arguments.split(), status=2).stderr.splitlines()
    assert message in line


def test_recommend_inspect_and_plugins_print_reports():
    recommendations = json.loads(run_sparsa("recommend", "A.mtx", "-k", "2", "--json").stdout)
    assert len(recommendations) == 2
    assert recommendations[0]["route"] in run_sparsa("recommend", "A.mtx").stdout
    report = json.loads(run_sparsa("inspect", "gallery:poisson2d:10", "--json").stdout)
    assert (report["nonzeros"], report["features"]["lower_bandwidth"]) == (460, 11)
    assert "It equals its transpose." in run_sparsa("inspect", "gallery:poisson2d:10").stdout
    listing = json.loads(run_sparsa("plugins", "list", "--json").stdout)
    assert not listing["problems"]
    assert ("ilu0", "precondition") in [(c["name"], c["stage"]) for c in listing["components"]]
    assert "gmres" in run_sparsa("plugins", "list").stdout


def test_help_does_not_import_numpy():
    code = """
import sys
from sparsa.cli.root import main
main(["--help"], standalone_mode=False)
assert "numpy" not in sys.modules
"""
    assert "Solve a linear system" in run_python(code).stdout


def test_warm_compiles_every_kernel():
    run_sparsa("warm")
    code = """
import numpy as np, scipy.sparse as sp
from sparsa_linear import Solver, solve, spsolve
from sparsa_linear.cli.progress import report_compilation
from sparsa_linear.training.precompile import list_sample_routes
rng = np.random.default_rng(0)
with report_compilation() as listener:
    for field in float, complex:
        B = sp.random_array((70, 70), density=0.05, rng=rng, dtype=field)
        for A in B, B + B.T + 9 * sp.eye_array(70), B + B.conj().T, sp.csr_array(np.ones((70, 70))):
            b = A @ rng.random((70, 2))
            b.flags.writeable = False
            solve(A, b[:, 0], x0=b[:, 1])
            solve(A, rng.random(70))
            spsolve(A, b)
            solver = Solver(route="identity > gmres", time_limit=0.05)
            for step in range(5):
                solver.solve((1 + step / 50) * A, b[:, 0] + step * b[:, 1])
            for _, routes in list_sample_routes():
                solve(A, b, route=routes[0], time_limit=0.05)
        weights = abs(B + B.T) + sp.eye_array(70, k=1) + sp.eye_array(70, k=-1)
        laplacian = sp.csgraph.laplacian(weights).astype(field)
        spsolve(laplacian, laplacian @ rng.random(70))
        solve(laplacian, rng.random(70))
assert not listener.has_compiled
"""
    assert not run_python(code).stderr


def test_train_writes_usable_policy_and_resumable_log(working_directory):
    (working_directory / "data").mkdir()
    for m in 6, 9, 12:
        sp.save_npz(f"data/grid{m}.npz", sp.csr_array(build_stencil_matrix(m, 0.3, 0.0)))
    scipy.io.mmwrite("data/rhs.mtx", np.ones((36, 1)))
    command = "train", "data", "-o", "data/p.npz", "--json"
    report = json.loads(run_sparsa(*command).stdout)
    assert report["instances"] == 3
    assert report["episodes"] == PolicyFile.load("data/p.npz").provenance["episodes"] > 9
    assert json.loads(run_sparsa(*command).stdout)["episodes"] == report["episodes"]
    run_sparsa("train", "-o", "data/p.npz")
    assert PolicyFile.load("data/p.npz").provenance["data"] == ["data"]
    assert json.loads(run_sparsa("solve", "A.mtx", "--policy", "data/p.npz", "--json").stdout)[
        "converged"
    ]


def test_default_rhs_is_ramp_if_rows_sum_to_zero():
    weights = np.random.default_rng(0).random((30, 30))
    np.save("A.npy", np.diag((weights + weights.T).sum(axis=1)) - weights - weights.T)
    assert "ramp" in run_sparsa("solve", "A.npy").stdout


CRASHING_PROGRAM = """
import os, sparsa
from sparsa_linear.training.precompile import check_in_subprocess

@sparsa.action(stage="precondition")
def fatal(A):
    os._exit(9)

print(*(check_in_subprocess([f"{name} > refine"], False) for name in ("fatal", "dense")))
"""


def test_check_in_subprocess_detects_crashing_action():
    assert (
        subprocess.check_output([sys.executable, "-c", CRASHING_PROGRAM], text=True)
        == "False True\n"
    )
