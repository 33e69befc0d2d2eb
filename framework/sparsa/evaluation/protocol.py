"""Kuefler and Chen's experiment: train on a random tenth, test on those and on all, and repeat."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sparsa.core.agent import Agent
from sparsa.core.policies import load_policy
from sparsa.evaluation.scoring import ExhaustiveResults, PolicyResult, summarise_results
from sparsa.experience.records import Trace
from sparsa.training.fitting import fit
from sparsa_registry import Catalogue, Flowchart

TRAINING_FRACTION = 0.1


class Trial(NamedTuple):
    learner: str
    training_indices: list[int]
    """The indices of the instances that the agent was trained on."""
    agent: Agent


def draw_training_sets(
    exhaustive_results: Sequence[ExhaustiveResults], repeats: int
) -> list[list[int]]:
    """Draw `repeats` index sets from the solvable instances, since the paper used only those."""
    rng, solvable = (
        np.random.default_rng(0),
        [k for k, exhaustive in enumerate(exhaustive_results) if exhaustive.seconds],
    )
    size = min(max(round(TRAINING_FRACTION * len(exhaustive_results)), 1), len(solvable))
    return [rng.choice(solvable, size, replace=False).tolist() for _ in range(repeats)]


def train_trial(
    learner: str,
    training_indices: list[int],
    traces: Sequence[list[Trace]],
    flowchart: Flowchart,
    catalogue: Catalogue,
) -> Trial:
    experience = [trace for k in training_indices for trace in traces[k]]
    policy = fit(experience, replace(flowchart, learner=learner), catalogue)
    return Trial(
        learner, training_indices, Agent(load_policy(policy, catalogue), catalogue, flowchart)
    )


def summarise_trials(
    trials: Sequence[Trial],
    exhaustive_results: Sequence[ExhaustiveResults],
    policy_results: Sequence[Sequence[PolicyResult]],
) -> dict[str, Any]:
    """Return each learner's mean results. `policy_results` is indexed by instance, then trial."""

    def average_trials(learner: str, use_all_instances: bool) -> dict[str, float]:
        summaries = [
            summarise_results(
                [exhaustive_results[k] for k in indices],
                [policy_results[k][trial_index] for k in indices],
            )
            for trial_index, trial in enumerate(trials)
            if trial.learner == learner
            for indices in [
                range(len(exhaustive_results)) if use_all_instances else trial.training_indices
            ]
        ]
        names = "first_try", "median_ratio", "median_route_ratio"
        return {name: statistics.fmean(summary[name] for summary in summaries) for name in names}

    return {
        learner: {"training": average_trials(learner, False), "all": average_trials(learner, True)}
        for learner in dict.fromkeys(trial.learner for trial in trials)
    }
