"""Stored policies and the default."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.commands import invoke_sparsa

from sparsa import PolicyFile
from sparsa_linear import solve
from sparsa_linear.driver import agents
from sparsa_linear.files.gallery import build_stencil_matrix


@pytest.fixture(autouse=True)
def create_policy_file(tmp_path, monkeypatch):
    """Write the paper's policy, which always selects ILUTP, with one action renamed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARSA_DATA", str(tmp_path / "data"))
    policy = PolicyFile.load(agents.get_paper_policy_path())
    options = [key.replace("colamd@", "gone@") for key in policy.model["options"]]
    replace(policy, model={**policy.model, "options": options}).save("mine.npz")
    yield
    agents.build_agent.cache_clear()


run_policies = partial(invoke_sparsa, "policies")


def solves_with_ilutp(**options):
    agents.build_agent.cache_clear()  # A process caches its default policy.
    result = solve(build_stencil_matrix(9, 0.0), np.ones(9), **options)
    assert result.converged
    return "ilutp" in result.route


def test_policies_add_use_and_remove_change_default(monkeypatch):
    run_policies("add", "mine.npz")
    Path("mine.npz").unlink()
    assert solves_with_ilutp(policy="mine")
    assert not solves_with_ilutp()
    run_policies("use", "mine")
    assert solves_with_ilutp()
    assert not solves_with_ilutp(policy="default")
    assert [line.split()[1] for line in run_policies("list").splitlines() if line[0] == "*"] == [
        "mine"
    ]
    with monkeypatch.context() as patch:
        patch.setenv("SPARSA_POLICY", "default")
        assert not solves_with_ilutp()
    assert "default again" in run_policies("remove", "mine")
    assert not solves_with_ilutp()


def test_policies_show_reports_provenance_and_missing_actions():
    details = json.loads(run_policies("show", "mine.npz", "--json"))
    assert details.items() >= PolicyFile.load("mine.npz").provenance.items()
    assert details["uninstalled"] == ["gone@1"]
    assert "penalised-time" in run_policies("show", "mine.npz")


def test_damaged_default_policy_names_remedy_and_is_removable():
    run_policies("add", "mine.npz")
    run_policies("use", "mine")
    Path("data/policies/mine.npz").write_bytes(b"PK")
    with pytest.raises(ValueError, match=r"damaged.*policies use default"):
        solves_with_ilutp()
    assert "damaged" in run_policies("list")
    run_policies("remove", "mine")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add mine.npz ../out", "cannot name"),
        ("add mine.npz default", "is taken"),
        ("add mine.npz", "--replace"),
        ("add empty.npz", "damaged"),
        ("add absent.npz", "no policy file"),
        ("use mine.npz", "policies add"),
        ("use hpa", "is for allocation"),
        ("show mien", "Did you mean 'mine'"),
        ("remove default", "no stored policy"),
    ],
)
def test_policies_reports_bad_input_in_one_line(arguments, message):
    run_policies("add", "mine.npz")
    PolicyFile("linear", "fitted-q", {}, {}).save("empty.npz")
    (line,) = run_policies(*arguments.split(), status=2).splitlines()
    assert message in line
