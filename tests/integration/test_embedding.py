"""Guarantees for libraries that depend on sparsa."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from sparsa_linear import Solver, read, solve
from sparsa_linear.driver.recording import MAX_FILE_COUNT
from sparsa_linear.files.gallery import build_stencil_matrix

PROJECT = Path(__file__).parents[2]
PROGRAM = """
import sys, threading
import sparsa_linear, sparsa_linear.adapters
assert not {"numpy", "scipy", "numba"} & sys.modules.keys()
assert threading.active_count() == 1

import multiprocessing, os, random, warnings
import numba, numpy as np, scipy.linalg, scipy.sparse as sp, scipy.sparse.linalg, threadpoolctl

def get_global_state():
    threads = [library["num_threads"] for library in threadpoolctl.threadpool_info()]
    numpy = np.random.get_state()[1].tolist(), np.random.get_state()[2], np.geterr()
    return threads, numpy, random.getstate(), list(warnings.filters), dict(os.environ)

def solve_sequence(solver):
    for shift in 5, 5, 6, 6.001:
        A = sp.diags_array([-1.0, shift, -2.0], offsets=[-7, 0, 1], shape=(50, 50))
        assert np.allclose(A @ solver(A, np.ones(50)), 1)

initial_state, solver = get_global_state(), sparsa_linear.Solver()
solve_sequence(solver)
assert get_global_state() == initial_state

child = multiprocessing.get_context("fork").Process(target=solve_sequence, args=[solver])
child.start()
child.join(60)
assert child.exitcode == 0
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(solve_sequence, [solver])
"""


@pytest.fixture
def system():
    """Return a nonsymmetric A, a right-hand side b, and x from a dense solve."""
    A = sp.csr_array(build_stencil_matrix(9, 0.3, 0.0) + sp.eye_array(81))
    b = np.random.default_rng(0).standard_normal(81)
    return A, b, np.linalg.solve(A.toarray(), b)


def run_program(directory, **environment):
    options = {"cwd": directory, "env": os.environ | environment, "capture_output": True}
    command = sys.executable, "-W", "ignore::DeprecationWarning", "-c", PROGRAM
    process = subprocess.run(command, text=True, timeout=600, **options)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_library_has_no_side_effects_and_survives_fork(tmp_path):
    run_program(tmp_path, HOME=str(tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.heavy
def test_library_runs_without_writable_cache(tmp_path):
    """Files occupy the paths of the cache directories, since root ignores permissions."""
    for package in PROJECT.glob("*/sparsa*/__init__.py"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package.parent, tmp_path / package.parent.name, ignore=ignore)
    for package in list(tmp_path.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    initial_paths = set(tmp_path.rglob("*"))
    cache_variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    run_program(tmp_path, PYTHONPATH=str(tmp_path), **cache_variables)
    assert set(tmp_path.rglob("*")) == initial_paths


@pytest.mark.parametrize("is_shared", [True, False])
def test_solver_is_thread_safe(is_shared, system):
    (A, b, x), shared_solver = system, Solver()

    def solve_sequence(scale):
        solver = shared_solver if is_shared else Solver()
        for step in range(1, 20):
            assert_allclose(solver(scale * step * A, b), x / (scale * step), atol=1e-7)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(solve_sequence, [1, 2, 3, 4]))


def test_recording_saves_readable_sample(tmp_path, monkeypatch, system):
    (A, b, _), solver = system, Solver()
    monkeypatch.setenv("SPARSA_RECORD", str(directory := tmp_path / "sample"))
    for step in range(1, 70):
        solver.solve(step * A, b)
    scales = [read(path)[0][0, 0] / A[0, 0] for path in directory.iterdir()]
    assert_allclose(sorted(scales), [1, 4, 16, 64])

    for count in range(MAX_FILE_COUNT):
        (directory / f"system-{count}.npz").touch()
    solve(sp.eye_array(3), np.ones(3))
    assert len(list(directory.iterdir())) == MAX_FILE_COUNT + 4


def test_recording_warns_if_directory_is_unwritable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SPARSA_RECORD", str(tmp_path / "file"))
    with pytest.warns(RuntimeWarning, match="SPARSA_RECORD: cannot write"):
        assert solve(sp.eye_array(3), np.ones(3)).converged
