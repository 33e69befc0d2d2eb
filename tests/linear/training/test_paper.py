"""Kuefler and Chen's flowchart, its learners and rewards, and evaluation."""

import itertools
import json

import numpy as np
import pytest
import scipy.sparse as sp
from click.testing import CliRunner

from sparsa import Agent, ExperienceLog, PolicyFile, load_policy
from sparsa.cli.root import main
from sparsa_linear import solve
from sparsa_linear.files.gallery import build_stencil_matrix

MARKUP_NAME = "<b>grid"


def run_sparsa(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else json.loads(result.stdout)


@pytest.fixture(scope="module")
def matrix_directory(tmp_path_factory):
    """Return a directory of four solvable systems, two of which need a row matching."""
    matrix_directory = tmp_path_factory.mktemp("systems")
    for m in 4, 5:
        A = sp.csr_array(build_stencil_matrix(m, 0.5, 0.0))
        sp.save_npz(matrix_directory / f"{MARKUP_NAME}{m}.npz", A)
        sp.save_npz(
            matrix_directory / f"shuffled{m}.npz", A[np.random.default_rng(0).permutation(m * m)]
        )
    return matrix_directory


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def test_flowchart_has_576_solvers():
    agent = Agent(load_policy("kuefler-chen"))
    action_sets = [
        [o.text for o in agent.action_space.options if o.action.stage == s]
        for s in agent.action_space.stages
    ]
    grid = itertools.product(range(6), (0, 0.001, 0.01, 0.1), (0, 0.1, 1))
    assert [set(action_set) for action_set in action_sets] == [
        {"none", "equilibrate"},
        {"natural", "mc64", "rcm", "colamd"},
        {"ilutp(lfil={}, droptol={}, pivtol={})".format(*point) for point in grid},
        {"gmres(restart=50)"},
    ]


def test_flowchart_limits_iterations_to_500():
    result = solve(
        build_stencil_matrix(3000, 0.0),
        np.ones(3000),
        policy="kuefler-chen",
        route="ilutp(lfil=0) > gmres",
    )
    assert not result.converged
    assert len(result.attempts[0].residuals) == 500


def test_shipped_policy_solves_permuted_system(system):
    A, b, x = system("real general")
    order = np.random.default_rng(0).permutation(len(b))
    result = solve(A[order], b[order], policy="kuefler-chen")
    assert "ilutp" in result.route
    assert np.allclose(result.x, x, atol=1e-6)


def test_evaluate_runs_every_route_once_and_resumes(matrix_directory, cache, tmp_path):
    command = "evaluate", matrix_directory, "--policy", "kuefler-chen", "--cache", cache
    report = run_sparsa(*command, "--report", tmp_path / "out.html")
    assert (report["systems"], report["solvable"], report["with_restarts"]) == (4, 4, 1)
    assert report["median_ratio"] > 0.5
    assert report["median_route_ratio"] >= 1
    assert report["best_single_route"]["first_try"] == 1
    page = (tmp_path / "out.html").read_text()
    assert "&lt;b&gt;grid4" in page
    assert MARKUP_NAME not in page
    assert "http" not in page.replace(page[page.index("base64") : page.index("<h2>")], "")

    logs = sorted(cache.rglob("*.jsonl"))
    log_contents = [log.read_bytes() for log in logs]
    logs[0].write_bytes(log_contents[0][: -len(log_contents[0]) // 4])
    run_sparsa(*command)
    assert [log.read_bytes() for log in logs[1:]] == log_contents[1:]
    for log in logs:
        paths = [trajectory.path for trajectory in ExperienceLog(log).read("kuefler-chen")]
        assert len(paths) == len({path[:3] for path in paths}) == 576


def test_exhaustive_outcomes_match_individual_solves(matrix_directory, cache):
    run_sparsa("evaluate", matrix_directory, "--policy", "kuefler-chen", "--cache", cache)
    logs = [ExperienceLog(log).read("kuefler-chen") for log in cache.rglob("*.jsonl")]
    (trajectories,) = [
        trajectories for trajectories in logs if trajectories[0].instance.startswith("shuffled5")
    ]
    A = sp.load_npz(matrix_directory / "shuffled5.npz")
    outcomes = set()
    for trajectory in trajectories[::7]:
        route = " > ".join(key.removesuffix("@1") for key in trajectory.path[:3]) + " > gmres"
        failure = solve(A, np.ones(25), route=route).attempts[0].failure or ""
        outcomes.add(has_broken_down := "factorisation broke down" in failure)
        assert has_broken_down == (len(trajectory.steps) == 3), route
    assert outcomes == {True, False}


@pytest.mark.parametrize("learner", ["tile-coding", "kanerva", "selected-features", "forest"])
def test_learner_produces_policy_that_solves(learner, matrix_directory, cache, tmp_path):
    options = "--flowchart", "kuefler-chen", "--exhaustive", "--cache", cache, "--learner", learner
    report = run_sparsa("train", matrix_directory, "-o", tmp_path / "p.npz", *options)
    assert PolicyFile.load(tmp_path / "p.npz").learner == learner
    assert ("importance" in report) == (learner == "selected-features")
    assert solve(
        build_stencil_matrix(5, 0.5, 0.0), np.ones(25), policy=tmp_path / "p.npz"
    ).converged


def test_experiment_reports_each_learner(matrix_directory, cache, tmp_path):
    report = run_sparsa(
        "experiment",
        matrix_directory,
        "--cache",
        cache,
        "--repeats",
        2,
        "--report",
        tmp_path / "out.html",
    )
    assert report["learners"].keys() == {"tile-coding", "forest"}
    assert report["learners"]["forest"]["training"]["first_try"] == 1
    assert "first tries of 2" in (tmp_path / "out.html").read_text()


CUSTOM_MODULE = """
from dataclasses import replace
from sparsa import Flowchart, Stage, discover
TWO_STAGES = replace(
    discover().get(Flowchart, "linear"),
    start=(),
    stages=(
        Stage("precondition", then=("iterate",), only=("jacobi", "envelope")),
        Stage("iterate", only=("cg",)),
    ),
    last_resorts=(),
)
def count_iterations(measures):
    return -1 - measures["iterations"]
def read_unknown_metric(measures):
    return measures["itterations"]
"""


def test_reward_determines_selected_action(tmp_path, monkeypatch):
    """The envelope solves in a step or two, and Jacobi needs a twentieth of its memory."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "custom.py").write_text(CUSTOM_MODULE)
    (tmp_path / "grids").mkdir()
    for m in 16, 20, 24:
        sp.save_npz(f"grids/{m}.npz", sp.csr_array(build_stencil_matrix(m, 0.0, 0.0)))
    command = (
        "train",
        "grids",
        "-o",
        "p.npz",
        "--flowchart",
        "custom.py:TWO_STAGES",
        "--exhaustive",
        "--cache",
        "c",
    )

    def train_and_select(reward):
        run_sparsa(*command, "--reward", reward)
        route = (
            solve(build_stencil_matrix(22, 0.0, 0.0), np.ones(484), policy="p.npz")
            .attempts[0]
            .route
        )
        return route.split(" > ")[0]

    assert train_and_select("custom.py:count_iterations") == "envelope"
    assert train_and_select("memory") == "jacobi"
    assert train_and_select("blend(seconds=0.001, gibibytes=100)") == "jacobi"
    assert "iterations" in run_sparsa(
        *command, "--reward", "custom.py:read_unknown_metric", status=2
    )
    assert "gibibytes" in run_sparsa(*command, "--reward", "blend(bytes=1)", status=2)
    assert "Cannot load" in run_sparsa(*command, "--reward", "custom.py:missing", status=2)
