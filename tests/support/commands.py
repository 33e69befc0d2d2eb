"""Helpers that run a command, check its exit status, and return its output."""

import subprocess

from click.testing import CliRunner

from sparsa.cli.root import main


def invoke_sparsa(*arguments, status=0):
    """Run `sparsa` in this process, and return its standard output and error."""
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def run_command(*command, cwd, **options):
    """Run `command` in a child process, and return the `CompletedProcess`."""
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process
