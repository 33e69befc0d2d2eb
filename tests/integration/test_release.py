"""The examples and plugin templates of the last release run unchanged on the current code."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest
from jinja2 import Environment, FileSystemLoader

RELEASE_COMMIT = "76f2451"

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    command = ["git", "archive", RELEASE_COMMIT]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {RELEASE_COMMIT} in the git history")
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(directory, filter="data")
    return directory


@pytest.mark.parametrize(
    ("example", "expected_text"),
    [
        ("solve_a_system", "solved"),
        ("time_steps", "0 did not converge"),
        ("own_action", "solved"),
        ("codecs_problem", "noise: store"),
        ("allocation_own", "{'shop': 15}"),
        ("hosts/with_scipy", "0.957"),
        ("hosts/with_skfem", "0.0508"),
    ],
)
def test_released_example_runs(release_directory, shell, example, expected_text):
    assert expected_text in shell(f"python {release_directory}/docs/examples/{example}.py")


@pytest.mark.parametrize("kind", ["linear", "allocation"])
def test_released_template_installs_and_passes_tests(release_directory, shell, kind):
    directories = f"plugins/sparsa_{kind}/template", "framework/sparsa/template"
    loader = FileSystemLoader([release_directory / directory for directory in directories])
    templates = Environment(loader=loader)
    names = {"distribution": "sparsa-mine", "package": "sparsa_mine", "name": "mine"}
    for source in templates.list_templates(["jinja"]):
        relative_path = source.removesuffix(".jinja").replace("PACKAGE", names["package"])
        path = shell.working_directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(templates.get_template(source).render(names), encoding="utf-8")
    assert "2 passed" in shell("pip install --quiet --no-deps . && pytest")
