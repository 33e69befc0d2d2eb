"""The fitting of a policy to experience, with its provenance."""

import datetime
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import metadata

import numpy as np

from sparsa.core.resolution import get_reward_label, resolve_learner, resolve_reward
from sparsa.experience.records import Trace
from sparsa_registry import Catalogue, Flowchart, Learner, discover, resolve
from sparsa_registry.policy_file import PolicyFile


def fit(
    traces: Sequence[Trace],
    flowchart: Flowchart,
    catalogue: Catalogue | None = None,
    start: PolicyFile | None = None,
) -> PolicyFile:
    """Fit a policy to existing experience, without running any episode.

    Parameters
    ----------
    traces : Sequence[Trace]
        The experience.
    flowchart : Flowchart
        The flowchart, whose `learner` and `reward` are used.
    catalogue : Catalogue | None
        The source of learners and rewards. By default, `discover()`.
    start : PolicyFile | None
        A policy to warm-start from.

    Returns
    -------
    PolicyFile
        The policy, which is not yet saved.
    """
    catalogue = discover() if catalogue is None else catalogue
    learner = resolve_learner(flowchart.learner, flowchart.name, catalogue)
    reward = resolve_reward(flowchart.reward, catalogue)
    traces = fill_missing_measures(traces)
    if traces:
        check_reward(reward, traces[0].steps[0].measures)
    if start:
        model, arrays = get_refit_function(learner, start, catalogue)(
            traces, flowchart, reward, start
        )
    else:
        model, arrays = resolve(learner.target)(traces, flowchart, reward)
    distributions = {"numpy", *(c.distribution for c in catalogue if c.distribution)} - {"sparsa"}
    machines = sorted({trace.machine for trace in traces} - {""})
    provenance = {
        "date": datetime.date.today().isoformat(),
        "sparsa": metadata.version("sparsa"),
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in sorted(distributions)},
        "machine": "; ".join(machines) or f"{platform.system()} {platform.machine()}",
        "reward": get_reward_label(flowchart),
        "learner": flowchart.learner,
        "instances": len({trace.instance for trace in traces}),
        "episodes": len(traces),
    }
    return PolicyFile(flowchart.name, learner.name, model, arrays, provenance)


def get_refit_function(
    learner: Learner, start: PolicyFile, catalogue: Catalogue
) -> Callable[..., tuple]:
    """Return the warm-start function of `learner`, or raise if it cannot read `start`."""
    if not learner.refit or catalogue.get(Learner, start.learner).restore != learner.restore:
        raise ValueError(
            f"That learner cannot warm-start from a {start.learner} policy. "
            "Pass the policy to --guide instead of --from."
        )
    return resolve(learner.refit)


def fill_missing_measures(traces: Sequence[Trace]) -> list[Trace]:
    """Return `traces` with zeros for the measures that a killed step did not report."""
    zeros = dict.fromkeys(max((t.steps[0].measures for t in traces), key=len, default=()), 0.0)

    def fill_trace(trace: Trace) -> Trace:
        last = replace(trace.steps[-1], measures=zeros | dict(trace.steps[-1].measures))
        return replace(trace, steps=(*trace.steps[:-1], last))

    return [fill_trace(trace) if trace.failure else trace for trace in traces]


def check_reward(reward: Callable[..., float], measures: Mapping[str, float]) -> None:
    """Raise `ValueError` unless `reward` returns a number for `measures`."""
    try:
        value = reward(measures)
    except KeyError as error:
        measure_names = ", ".join(measures)
        raise ValueError(
            f"The reward asks for {error}, but the measures are {measure_names}."
        ) from error
    if np.asarray(value).dtype.kind not in "biuf":
        raise ValueError(f"The reward returned {value!r}. It must return a number.")
