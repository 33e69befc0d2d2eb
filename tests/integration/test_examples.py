"""The manual's examples. Each has a process of its own, since some register components."""

import sys
from pathlib import Path

import pytest
from support.commands import run_command

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ASSERTIONS = {
    "solve_a_system": "assert result.residual <= 1e-8",
    "own_action": "assert np.allclose(A @ result.x, b) and 'my_ilu' in result.route",
    "codecs_problem": """
assert len(text.packed) < len(zlib.compress(text.data, 1))
assert len(noise.packed) < 1.01 * len(noise.data)
assert training.comparison.cost_ratio < 1
""",
}


@pytest.mark.parametrize("name", ASSERTIONS)
def test_example_passes_assertions(name, tmp_path):
    (tmp_path / "example.py").write_text((EXAMPLES / f"{name}.py").read_text() + ASSERTIONS[name])
    assert run_command(sys.executable, "example.py", cwd=tmp_path).stdout


def test_codecs_example_has_under_100_lines():
    assert len((EXAMPLES / "codecs_problem.py").read_text().splitlines()) < 100
