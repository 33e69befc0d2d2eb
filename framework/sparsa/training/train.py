"""`train`: explore examples, log what was measured, fit a policy, and compare it with the old."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sparsa.core.action_space import ActionSpace
from sparsa.core.policies import (
    PolicyLike,
    Scorer,
    UntrainedPolicy,
    find_policy,
    get_known_options,
    load_policy,
)
from sparsa.core.resolution import (
    get_flowchart_for_role,
    resolve_flowchart,
    resolve_learner,
    resolve_reward,
)
from sparsa.display.progress import show_progress
from sparsa.experience.log import Experience, ExperienceLog
from sparsa.measurement.instance import Instance, Source, find_instances
from sparsa.measurement.limits import MeasurementLimits
from sparsa.measurement.workers import AgentSpec, LocalWorkers, Workers
from sparsa.training.collector import ExperienceCollector
from sparsa.training.comparison import Comparison, compare_on_instance, select_held_out
from sparsa.training.fitting import fit, get_refit_function
from sparsa.training.output import check_policy_output, get_log_path
from sparsa_registry import Catalogue, Flowchart, Policy, discover
from sparsa_registry.policy_file import PolicyFile

DEFAULT_HOLD_OUT = 0.2
PathLike = str | os.PathLike[str]


class Training(NamedTuple):
    """The result of `train`. Printing it gives a summary.

    Parameters
    ----------
    policy : PolicyFile
        The trained policy.
    log : Path
        The path of the experience log.
    comparison : Comparison | None
        The result on the held-out instances, or None if there were none.
    unreached : int
        The number of instances that were not explored before the time ran out.
    """

    policy: PolicyFile
    log: Path
    comparison: Comparison | None
    unreached: int

    def __str__(self) -> str:
        summary = "Fitted to {episodes} episodes on {instances} examples".format_map(
            self.policy.provenance
        )
        lines = [f"{summary}, logged in {self.log}."]
        if self.unreached:
            lines += [f"The time ran out with {self.unreached} left. Run it again to resume."]
        no_comparison = "No example was held out, so the policy was not compared with the old one."
        return "\n".join([*lines, str(self.comparison or no_comparison)])


def train(
    examples: Source | Iterable[Source],
    output: PathLike,
    *,
    minutes: float | None = None,
    reward: str | Callable[..., float] | None = None,
    start: PolicyLike | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    flowchart: str | Flowchart | None = None,
    learner: str | None = None,
    guide: PolicyLike | None = None,
    effort: float = MeasurementLimits.exploration_budget_factor,
    patience: float | None = None,
    revisit: bool = False,
    hold_out: float = DEFAULT_HOLD_OUT,
    merge: Iterable[PathLike] = (),
    min_size: float = 0,
    max_size: float | None = None,
    time_limit: float = MeasurementLimits.timeout_seconds,
    memory_limit: float = MeasurementLimits.memory_bytes,
    catalogue: Catalogue | None = None,
    progress: bool = True,
) -> Training:
    """Explore instances, fit a policy, and compare it with the previous policy.

    The experience log is written beside `output`, and a second call resumes from it.

    Parameters
    ----------
    examples : Source | Iterable[Source]
        Directories that the flowchart's `instances` function reads, or `Instance` objects.
    output : PathLike
        The policy file to write.
    minutes : float | None
        The exploration time. By default, each instance is explored once.
    reward : str | Callable[..., float] | None
        A registered name, `file.py:NAME` or a function. By default, the flowchart's.
    start : PolicyLike | None
        A policy to warm-start from, like `--from`.
    jobs : int
        The number of instances to explore in parallel.
    scheduler : str | None
        The address of a Dask scheduler on which to explore.
    flowchart : str | Flowchart | None
        A record, a registered name or `file.py:NAME`. By default, that of `start`, or else the
        default flowchart.
    learner : str | None
        A registered name or `file.py:NAME`. By default, the flowchart's.
    guide : PolicyLike | None
        The behaviour policy, or "none". By default `start`, or else the flowchart's registered
        policy.
    effort : float
        The exploration budget of an instance, as a multiple of its fastest route's time.
    patience : float | None
        The timeout of a route, as a multiple of the fastest route's time. By default, the
        flowchart's.
    revisit : bool
        Whether to explore the finished instances of the log further.
    hold_out : float
        The fraction of the instances to reserve for the comparison.
    merge : Iterable[PathLike]
        Other experience logs to learn from.
    min_size, max_size : float
        The inclusive minimum and the exclusive maximum of `Instance.rough_size`.
    time_limit : float
        The time limit of one episode, in seconds.
    memory_limit : float
        The memory that one episode may add, in bytes.
    catalogue : Catalogue | None
        The source of components. By default, `discover()`.
    progress : bool
        Whether to show progress on standard error.

    Returns
    -------
    Training
        The policy, the log's path and the comparison.
    """
    if not (jobs >= 1 and 0 <= hold_out < 1 and (minutes is None or minutes > 0)):
        raise ValueError("jobs must be 1 or more, minutes above 0, and hold_out from 0 to below 1.")
    catalogue = discover() if catalogue is None else catalogue
    sources = [examples] if isinstance(examples, str | os.PathLike | Instance) else [*examples]
    merged_logs = [Path(merge)] if isinstance(merge, str | os.PathLike) else [*map(Path, merge)]
    output = Path(output)
    check_policy_output(
        output,
        catalogue,
        sources=sources,
        code_references=(flowchart, reward, learner),
        start=start,
        guide=guide,
        merged_logs=merged_logs,
    )
    flowchart = configure_flowchart(flowchart, start, reward, learner, catalogue)
    flowchart = replace(flowchart, patience=patience or flowchart.patience)
    start_policy = load_start_policy(start, flowchart, catalogue)
    behaviour_policy = load_behaviour_policy(guide or start_policy, flowchart, catalogue)
    limits = MeasurementLimits(time_limit, int(memory_limit), effort)
    logs = open_logs(output, merged_logs)
    read_experience = partial(read_logs, logs, flowchart.name)
    fit_policy = partial(fit, flowchart=flowchart, catalogue=catalogue, start=start_policy)

    with create_workers(jobs, scheduler, logs[0]) as workers:
        instances = find_instances(flowchart, sources, max_size, is_evaluation=False)
        instances = [instance for instance in instances if instance.rough_size >= min_size]
        collector = ExperienceCollector(
            flowchart,
            catalogue,
            behaviour_policy,
            limits,
            workers,
            read_experience,
            fit_policy,
            progress,
        )
        traces, explored = read_experience()
        if not (instances or traces):
            raise ValueError(f"There are no examples, and {logs[0].path} has no experience.")
        source_names = [
            *dict.fromkeys(
                (read_source_names(output) if traces else []) + get_source_names(sources)
            )
        ]
        held_out_instances = select_held_out(
            instances, hold_out, {*explored, *(t.instance for t in traces)}
        )
        del traces
        instances = [instance for instance in instances if instance not in held_out_instances]
        pending = instances if revisit else collector.list_unfinished(instances, explored)
        collector.run(pending, 60 * (minutes or math.inf))

        traces, explored = read_experience()
        with show_progress("Fitting", 1, progress) as advance:
            policy = add_provenance(fit_policy(traces), {"data": source_names})
            advance(policy)
        del traces
        if isinstance(start, str | os.PathLike):
            policy = add_provenance(policy, {"start": Path(start).name})
        policy.save(output)

        comparison = None
        if held_out_instances:
            old = (
                start_policy
                or behaviour_policy
                or load_behaviour_policy(None, flowchart, catalogue)
                or UntrainedPolicy(flowchart.name)
            )
            agent_specs = [
                AgentSpec(candidate, catalogue, flowchart) for candidate in (old, policy)
            ]
            comparison = compare_policies(
                agent_specs, held_out_instances, limits, workers, progress
            )
            policy = add_provenance(policy, {"validation": comparison.to_dict()})
            policy.save(output)
    unreached = len(collector.list_unfinished(instances, explored))
    return Training(policy, logs[0].path, comparison, unreached)


def configure_flowchart(
    flowchart: str | Flowchart | None,
    start: PolicyLike | None,
    reward: str | Callable[..., float] | None,
    learner: str | None,
    catalogue: Catalogue,
) -> Flowchart:
    """Return the flowchart with `reward` and `learner` set, and validate both before any run."""
    if flowchart is None:
        flowchart = (
            find_policy(start, catalogue).flowchart
            if start
            else get_flowchart_for_role("default", catalogue)
        )
    flowchart = resolve_flowchart(flowchart, catalogue)
    flowchart = replace(
        flowchart, learner=learner or flowchart.learner, reward=reward or flowchart.reward
    )
    resolve_learner(flowchart.learner, flowchart.name, catalogue)
    resolve_reward(flowchart.reward, catalogue)
    return flowchart


def load_start_policy(
    start: PolicyLike | None, flowchart: Flowchart, catalogue: Catalogue
) -> PolicyFile | None:
    """Return the policy file of `start`, after checking that the learner can warm-start from it."""
    if start is None:
        return None
    start_policy = load_behaviour_policy(start, flowchart, catalogue)
    if not isinstance(start_policy, PolicyFile):
        raise ValueError(
            f"{start} has no policy file to warm-start from. Pass it to --guide instead of --from."
        )
    get_refit_function(
        resolve_learner(flowchart.learner, flowchart.name, catalogue), start_policy, catalogue
    )
    return start_policy


def load_behaviour_policy(
    guide: PolicyLike | None, flowchart: Flowchart, catalogue: Catalogue
) -> PolicyFile | Scorer | None:
    """Return `guide` or else the flowchart's registered policy, or None if that is "none"."""
    registered_names = (
        policy.name for policy in catalogue.every(Policy) if policy.flowchart == flowchart.name
    )
    if (guide := guide or next(registered_names, "none")) == "none":
        return None
    policy = find_policy(guide, catalogue)
    if (policy_flowchart := load_policy(policy, catalogue).flowchart) != flowchart.name:
        keys = {option.key for option in ActionSpace(flowchart, catalogue).options}
        if keys.isdisjoint(get_known_options(policy) or ()):
            raise ValueError(
                f"That policy is for {policy_flowchart}, not for {flowchart.name}. Name another."
            )
    return policy


def open_logs(output: Path, merged_logs: Sequence[Path]) -> list[ExperienceLog]:
    """Return the log of `output`, followed by `merged_logs`, which are only read."""
    for path in merged_logs:
        if not path.is_file():
            raise ValueError(f"There is no log {path} to merge.")
    paths = {path.resolve(): path for path in (get_log_path(output), *merged_logs)}
    return [*map(ExperienceLog, paths.values())]


def read_logs(logs: Sequence[ExperienceLog], flowchart: str) -> Experience:
    merged = Experience([], {})
    for traces, explored in (log.read_experience(flowchart) for log in logs):
        merged.traces.extend(traces)
        for name, actions in explored.items():
            merged.explored.setdefault(name, set()).update(actions)
    return merged


def create_workers(
    jobs: int, scheduler: str | None, log: ExperienceLog
) -> AbstractContextManager[Workers]:
    if scheduler is None:
        # joblib reuses its workers, which keep their initial working directory.
        return nullcontext(LocalWorkers(jobs, ExperienceLog(log.path.absolute()).write))
    try:
        from sparsa.measurement.dask import connect_cluster
    except ModuleNotFoundError as error:
        raise ValueError("A scheduler needs Dask: pip install 'sparsa[dask]'") from error
    return connect_cluster(scheduler, log.write)


def compare_policies(
    agent_specs: list[AgentSpec],
    held_out_instances: list[Instance],
    limits: MeasurementLimits,
    workers: Workers,
    is_progress_visible: bool,
) -> Comparison:
    reward = resolve_reward(agent_specs[0].flowchart.reward, agent_specs[0].catalogue)
    tasks = (
        partial(compare_on_instance, agent_specs, instance, reward, limits)
        for instance in held_out_instances
    )
    returns = []
    with show_progress("Comparing", len(held_out_instances), is_progress_visible) as advance:
        for pair in workers.run(tasks):
            returns.append(pair)
            advance(pair)
    return Comparison.from_returns(returns)


def get_source_names(sources: Sequence[Source]) -> list[str]:
    """Return the last component of each path, since a policy file may be shared with others."""
    return [Path(source).absolute().name for source in sources if not isinstance(source, Instance)]


def read_source_names(output: Path) -> list[str]:
    """Return the source names of earlier runs, from the provenance of the policy at `output`."""
    try:
        return list(PolicyFile.load(output).provenance.get("data", []))
    except (OSError, ValueError):
        return []


def add_provenance(policy: PolicyFile, entries: dict[str, object]) -> PolicyFile:
    return replace(policy, provenance={**policy.provenance, **entries})
