"""Writing, checking and drawing plugins."""

import os
import re
import time
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from support.commands import invoke_sparsa

from sparsa import (
    Action,
    Catalogue,
    Failure,
    Feature,
    Flowchart,
    Policy,
    Reward,
    Stage,
    action,
    check_plugin,
    discover,
    register,
)
from sparsa.authoring.contracts import check_distribution
from sparsa.authoring.diagram import format_mermaid
from sparsa.core.action_space import ActionSpace
from sparsa_allocation import Valuer
from sparsa_linear import Preconditioner, Transform, solve


def test_built_in_components_satisfy_contracts():
    check_plugin("sparsa")


def compute_dense_inverse(A):
    return np.linalg.inv(A.to_scipy().toarray())


def double_matrix_in_place(A):
    A.csr.data[:] *= 2
    return Preconditioner(np.copy)


def build_exact_preconditioner(A):
    try:
        return Preconditioner(compute_dense_inverse(A).__matmul__, exact=True)
    except np.linalg.LinAlgError as error:
        raise Failure("singular") from error


def raise_failure(A):
    raise Failure("no")


def divide_by_diagonal(A):
    return Preconditioner(np.array([1 / d for d in A.to_scipy().diagonal().tolist()]).__mul__)


def report_false_convergence(task):
    yield 0.0


def zero_rhs_in_place(task):
    task.b[:] = 0
    yield 1.0


def create_precondition_action(target, **fields):
    return Action("x", stage="precondition", target=target, **fields)


def create_allocation_policy(value):
    return Policy("x", flowchart="allocation", target=lambda: Valuer(value))


FAULTY_COMPONENTS = {
    "changes A": create_precondition_action(double_matrix_in_place),
    "returns no Preconditioner": create_precondition_action(lambda A: 42),
    "changes r": create_precondition_action(
        lambda A: Preconditioner(lambda r: np.negative(r, out=r))
    ),
    "a new vector": create_precondition_action(lambda A: Preconditioner(lambda r: r)),
    r"dtype \(on a complex": create_precondition_action(
        lambda A: Preconditioner(lambda r: r.real.copy())
    ),
    "imaginary": create_precondition_action(lambda A: Preconditioner(lambda r: r.conj().copy())),
    "claims to be exact": create_precondition_action(lambda A: Preconditioner(np.copy, exact=True)),
    "adjoint": create_precondition_action(
        lambda A: Preconditioner(compute_dense_inverse(A).dot, adjoint=compute_dense_inverse(A).dot)
    ),
    "does not find x": create_precondition_action(lambda A: Preconditioner(np.zeros_like)),
    "fails on every sample": create_precondition_action(raise_failure),
    "must raise sparsa.Failure": create_precondition_action(divide_by_diagonal),
    "grid does not fit": create_precondition_action(
        build_exact_preconditioner, grid={"drop": (1, 2)}
    ),
    "none of the facts": create_precondition_action(
        build_exact_preconditioner, needs=("symetric",)
    ),
    "No module named": create_precondition_action("nowhere:nothing"),
    "crashes": create_precondition_action(lambda A: os._exit(1)),
    "no flowchart has its stage": Action(
        "x", stage="precondtion", target=build_exact_preconditioner
    ),
    "permutation": Action("x", stage="reorder", target=lambda A: Transform(None, None, [0], [0])),
    "one side only": Action("x", stage="scale", target=lambda A: Transform(np.ones(A.n))),
    "x is far": Action("x", stage="iterate", target=report_false_convergence),
    "changes b": Action("x", stage="iterate", target=zero_rhs_in_place),
    "not a generator": Action("x", stage="iterate", target=lambda task: None),
    "finite number": Reward("x", target=lambda measures: np.nan),
    "'secs'": Reward("x", target=lambda measures: measures["secs"]),
    "changes its measures": Reward("x", target=lambda measures: measures.pop("seconds")),
    "one score an option": create_allocation_policy(lambda observation, servers: servers[1:]),
    "NaN": create_allocation_policy(lambda observation, servers: servers * np.nan),
    "each of its columns": Feature("x", stages=("monitor",), columns=("a",), target=lambda e: []),
    "no action is on the menu": Flowchart(
        "x", stages=(Stage("empty"),), reward="time", learner="fitted-q"
    ),
}


def find_violations(*components, **options):
    for component in components:
        object.__setattr__(component, "distribution", "sparsa-faulty")
    return check_distribution(
        "Sparsa_Faulty", Catalogue([*discover(), *components]), **options
    ).violations


def test_check_reports_each_violation():
    faulty = [
        replace(component, name=f"x{k}") for k, component in enumerate(FAULTY_COMPONENTS.values())
    ]
    violations = find_violations(*faulty, create_precondition_action(build_exact_preconditioner))
    for pattern, component in zip(FAULTY_COMPONENTS, faulty, strict=True):
        assert any(
            re.match(f"{component.kind} {component.name}: .*{pattern}", b) for b in violations
        ), pattern
    assert not any(violation.startswith("action x:") for violation in violations)


def test_check_reports_hang():
    (violation,) = find_violations(
        Reward("x", target=lambda measures: time.sleep(600)), timeout=0.1
    )
    assert "hangs" in violation


@pytest.mark.parametrize("target", [lambda A: 1 / 0, lambda A: "garbage", "nowhere:nothing"])
@pytest.mark.parametrize("stage", ["scale", "precondition", "iterate"])
def test_faulty_action_fails_only_its_attempt(stage, target):
    class FixedScorePolicy:
        flowchart = "linear"

        def bind(self, menu):
            scores = {"x": 2, "dense": 1, "refine": 1}
            return lambda features: np.array([scores.get(o.text, 0.0) for o in menu.options])

    catalogue = Catalogue([*discover(), Action("x", stage=stage, target=target)])
    A = sp.diags_array([-1.0, 3, -2], offsets=[-1, 0, 1], shape=(9, 9))
    result = solve(A, A @ np.ones(9), policy=FixedScorePolicy(), catalogue=catalogue)
    assert result.attempts[0].failure
    assert np.allclose(result.x, 1)


def test_catalogue_put_takes_effect_and_keeps_installed_records():
    catalogue, A = Catalogue(discover()), np.array([[2.0, 1], [0, 3]])
    assert solve(A, [3, 3], catalogue=catalogue).converged
    for target, converges in (raise_failure, False), (build_exact_preconditioner, True):
        catalogue.put(create_precondition_action(target))
        assert solve(A, [3, 3], route="x", catalogue=catalogue).converged == converges
    with pytest.raises(ValueError, match="sparsa already has the action 'cg'"):
        catalogue.put(Action("cg", stage="iterate", target=raise_failure))


def test_registration_rejects_unknown_stage_or_action():
    linear = discover().get(Flowchart, "linear")
    with pytest.raises(ValueError, match=r"one of: .*precondition"):
        action("precondtion")
    with pytest.raises(ValueError, match="no stage 'precondtion'"):
        linear.restrict(precondtion=["ilu0"])
    with pytest.raises(ValueError, match="Did you mean 'jacobi'"):
        register(linear.restrict(precondition=["jacobbi"]))


def test_diagram_shows_every_installed_action():
    actions = [a.name for a in discover().every(Action) if a.stage == "precondition"]
    for diagram in invoke_sparsa("flowchart"), invoke_sparsa("flowchart", "linear", "--mermaid"):
        assert set(actions) <= set(re.findall(r"[\w.-]+", diagram))
    assert "ilu0" not in invoke_sparsa("flowchart", "kuefler-chen")
    assert "Did you mean 'linear'" in invoke_sparsa("flowchart", "liner", status=2)


def test_diagram_escapes_mermaid_markup():
    flowchart = Flowchart("x", stages=(Stage('a"] --> <img>`'),), reward="time", learner="fitted-q")
    assert "<b>a#34;#93; --#62; #60;img#62;#96;</b>" in format_mermaid(
        ActionSpace(flowchart, discover())
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["new", 'a"b'], "cannot name a package"),
        (["new", "class"], "cannot name a package"),
        (["new", "sparsa-cg"], "is taken"),
        (["new", "sparsa-linear"], "is taken"),
        (["new", "sparsa-mine", "--kind", "x"], "allocation"),
        (["new", "there"], "exists already"),
        (["check", "sparsa-absent"], "not installed"),
    ],
)
def test_plugins_reports_bad_input_in_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "there").mkdir()
    (line,) = invoke_sparsa("plugins", *arguments, status=2).splitlines()
    assert message in line
    assert os.listdir() == ["there"]
