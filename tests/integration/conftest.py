import os
import site
import venv

import pytest
from support.commands import run_command


@pytest.fixture
def shell(tmp_path):
    """Return a function that runs code in a temporary venv that sees the current packages."""
    environment_directory, working_directory = tmp_path / "env", tmp_path / "work"
    venv.create(environment_directory, symlinks=True)
    working_directory.mkdir()
    (packages,) = environment_directory.glob("lib/*/site-packages")
    lines = [f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()]
    (packages / "outer.pth").write_text("".join(lines))
    for name in "pip", "pytest", "sparsa":
        (environment_directory / "bin" / name).write_text(
            f'#!/bin/sh\nexec python -m {name} "$@"\n'
        )
        (environment_directory / "bin" / name).chmod(0o755)
    path = f"{environment_directory / 'bin'}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "SPARSA_DATA": str(tmp_path / "data")}

    def shell(text, language="sh", subdirectory="."):
        command = ("bash", "-e") if language == "sh" else (environment_directory / "bin/python",)
        return run_command(
            *command, "-c", text, cwd=working_directory / subdirectory, env=environment
        ).stdout

    shell.working_directory = working_directory
    return shell
