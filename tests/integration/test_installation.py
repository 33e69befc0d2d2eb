"""A wheel and a git URL install into a new environment, on each supported Python."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import run_command

PROJECT_DIRECTORY = Path(__file__).parents[2]
PYAMG_ACTIONS = {"smoothed_aggregation", "ruge_stuben"}


def find_interpreter(version):
    """Return the path of a Python of `version`, or skip the test."""
    if version == "{}.{}".format(*sys.version_info):
        return sys.executable
    # In the project directory, a pyenv shim runs only the version in `.python-version`.
    executable = shutil.which(f"python{version}")
    if executable:
        command = executable, "-c", "import sys; print(sys.executable)"
        process = subprocess.run(command, cwd="/", capture_output=True, text=True)
        if process.returncode == 0:
            return process.stdout.strip()
    pytest.skip(f"needs python{version}")


@pytest.mark.heavy
@pytest.mark.parametrize(("version", "has_pyamg"), [("3.14", True), ("3.15", False)])
def test_wheel_and_git_url_install_without_compiler_and_solve(
    version, has_pyamg, tmp_path, monkeypatch
):
    for name in "PYTHONPATH", "PYENV_VERSION", "PYENV_DIR":
        monkeypatch.delenv(name, raising=False)
    for name in "CC", "CXX":
        monkeypatch.setenv(name, "false")
    run_command(find_interpreter(version), "-m", "venv", "env", cwd=tmp_path)
    pip, sparsa = tmp_path / "env/bin/pip", tmp_path / "env/bin/sparsa"
    run_command(pip, "wheel", "--no-deps", PROJECT_DIRECTORY, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    for name, source in {"wheel": wheel, "git": f"git+{PROJECT_DIRECTORY.as_uri()}"}.items():
        # The cache of compiled kernels outlives an uninstall.
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / name))
        run_command(pip, "install", source, cwd=tmp_path)
        first_solve = run_command(sparsa, "solve", "gallery:poisson2d:20", "--json", cwd=tmp_path)
        assert json.loads(first_solve.stdout)["converged"]
        assert "Compiling" in first_solve.stderr
        assert not run_command(sparsa, "solve", "gallery:poisson2d:20", cwd=tmp_path).stderr
        listing = json.loads(run_command(sparsa, "plugins", "list", "--json", cwd=tmp_path).stdout)
        listed_names = {component["name"] for component in listing["components"]}
        assert listed_names & PYAMG_ACTIONS == (PYAMG_ACTIONS if has_pyamg else set())
        run_command(pip, "uninstall", "--yes", "sparsa", cwd=tmp_path)
