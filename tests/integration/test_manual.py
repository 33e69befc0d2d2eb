"""The manual builds, covers what is public, and its tutorial works as written."""

import importlib
import re
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import scipy.sparse as sp
from support.commands import run_command

from sparsa import Action, Catalogue, Command, discover, resolve
from sparsa_linear import solve

PROJECT_DIRECTORY = Path(__file__).parents[2]
DOCS_DIRECTORY = PROJECT_DIRECTORY / "docs"
MANUAL = "\n".join(page.read_text() for page in DOCS_DIRECTORY.glob("*.md"))


def list_commands(command, command_line):
    if not isinstance(command, click.Group):
        yield command_line
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_commands(subcommand, f"{command_line} {name}")


@pytest.mark.parametrize("package", ["sparsa", "sparsa_linear", "sparsa_allocation"])
def test_manual_covers_each_public_name(package):
    module, code = importlib.import_module(package), " ".join(re.findall("`[^`\n]+`", MANUAL))
    assert all(hasattr(module, name) for name in module.__all__)
    assert set(module.__all__) <= set(re.findall(r"\w+", code))


def test_manual_covers_each_command():
    built_in_records = [
        record for record in discover().every(Command) if record.distribution == "sparsa"
    ]
    command_lines = [
        command_line
        for record in built_in_records
        for command_line in list_commands(resolve(record.target), f"sparsa {record.name}")
    ]
    assert [command_line for command_line in command_lines if command_line not in MANUAL] == []


@pytest.mark.heavy
def test_manual_builds_without_warnings(tmp_path):
    run_command(
        sys.executable,
        "-m",
        "mkdocs",
        "build",
        "--strict",
        "--site-dir",
        tmp_path,
        cwd=PROJECT_DIRECTORY,
    )


def find_code_blocks(text):
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.heavy
def test_tutorial_trains_agent_to_use_new_action(shell):
    tutorial = (DOCS_DIRECTORY / "plugins.md").read_text().split("\n## ")[1]
    *_, output = [shell(code, language) for language, code in find_code_blocks(tutorial)]
    assert "It is better." in output
    elsewhere, last = re.findall("^route +(.*)", output, re.MULTILINE)
    assert "fft" in last
    assert "fft" not in elsewhere


@pytest.mark.heavy
def test_allocation_template_installs_and_passes_tests(shell):
    shell("sparsa plugins new sparsa-tens --kind allocation")
    (_, first), *_ = find_code_blocks(
        (shell.working_directory / "sparsa-tens/README.md").read_text()
    )
    assert "2 passed" in shell(first, subdirectory="sparsa-tens")


def test_manual_krylov_method_solves_system():
    (_, code), *_ = find_code_blocks((DOCS_DIRECTORY / "extending.md").read_text())
    namespace = {}
    exec(code, namespace)
    record = Action("mr", stage="iterate", target=namespace["run_minimal_residual"])
    A = sp.diags_array([-1.0, 4.0, -2.0], offsets=[-1, 0, 1], shape=(50, 50), format="csr")
    expected = np.arange(1.0, 51.0)
    catalogue = Catalogue([*discover(), record])
    result = solve(A, A @ expected, route="jacobi > mr", catalogue=catalogue)
    assert result.status == "solved"
    np.testing.assert_allclose(result.x, expected, rtol=1e-5)


def test_manual_flowcharts_load(tmp_path):
    section = (DOCS_DIRECTORY / "plugins.md").read_text().split("\n## Your own flowchart")[1]
    code = "import dataclasses, sparsa\n" + "".join(code for _, code in find_code_blocks(section))
    (tmp_path / "file.py").write_text(code)
    diagram = run_command(
        sys.executable, "-m", "sparsa", "flowchart", "file.py:SHORT", cwd=tmp_path
    ).stdout
    assert "start → precondition\n" in diagram
    assert "iterate → end" in diagram
