"""Execution of training tasks on the local machine, through joblib."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Protocol, TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

from sparsa.core.agent import Agent
from sparsa.core.policies import Scorer, load_policy
from sparsa.measurement.cpu_affinity import reserve_cores
from sparsa.runtime.cgroups import read_cpu_quota
from sparsa_registry import Catalogue, Flowchart
from sparsa_registry.policy_file import PolicyFile

T = TypeVar("T")
Write = Callable[[str], object]
"""Appends text to the log, from wherever the task runs."""


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    def run(self, tasks: Iterable[Callable[[Write], T]]) -> Iterator[T]:
        """Yield the results as they finish. Tasks are consumed as workers become free."""


@dataclass(frozen=True)
class AgentSpec:
    """A picklable description of an agent. A worker builds it once, and reuses its tables."""

    policy: PolicyFile | Scorer = field(compare=False)
    catalogue: Catalogue = field(compare=False)
    flowchart: Flowchart = field(compare=False)
    identity: bytes = field(default_factory=partial(os.urandom, 8))


@lru_cache(2)
def build_agent(agent_spec: AgentSpec) -> Agent:
    scorer = load_policy(agent_spec.policy, agent_spec.catalogue)
    return Agent(scorer, agent_spec.catalogue, agent_spec.flowchart)


def count_usable_cores() -> int:
    """Return the physical cores within the CPU quota. joblib reads only the root cgroup's quota."""
    return int(min(cpu_count(only_physical_cores=True), read_cpu_quota()))


class LocalWorkers:
    def __init__(self, jobs: int, write: Write) -> None:
        self.count, self.write = min(jobs, count_usable_cores()), write

    def run(self, tasks: Iterable[Callable[[Write], T]]) -> Iterator[T]:
        bound_tasks = (partial(task, self.write) for task in tasks)
        return run_in_parallel(bound_tasks, self.count, "generator_unordered")


def run_in_parallel[T](tasks: Iterable[Callable[[], T]], jobs: int, return_as: str) -> Iterator[T]:
    """Yield the results of `tasks`. One job runs in this process, and more divide the cores."""
    core_count = count_usable_cores()
    jobs = min(jobs, core_count)
    if jobs > 1:
        tasks = (partial(run_on_reserved_cores, core_count // jobs, task) for task in tasks)
    with parallel_config("loky", inner_max_num_threads=core_count // jobs):
        pool = Parallel(jobs, return_as=return_as, batch_size=1, pre_dispatch="n_jobs")
    try:
        yield from pool(delayed(task)() for task in tasks)
    except BrokenProcessPool as error:
        raise ChildProcessError(
            "A worker was killed, possibly by exhausting memory. Run it again with fewer jobs."
        ) from error


def run_on_reserved_cores[T](core_count: int, task: Callable[[], T]) -> T:
    with reserve_cores(core_count):
        return task()
