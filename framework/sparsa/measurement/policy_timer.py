"""Timing of whole policies on one instance, in a sandbox."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from sparsa.core.agent import Agent, Walk
from sparsa.core.environment import Episode
from sparsa.experience.records import Step
from sparsa.measurement.instance import Instance
from sparsa.measurement.limits import MeasurementLimits
from sparsa.measurement.route_timer import REPEAT_COUNT, StepRecorder
from sparsa.measurement.sandbox import Sandbox, Send, WorkerLostError


class PolicyRun(NamedTuple):
    """One call of `Agent.run`."""

    first_route: str
    attempt_count: int | None
    """The number of attempts, or None if none succeeded."""
    seconds: float
    """The agent's total time, including that of the features."""
    step_measures: list[dict[str, float]]
    """The measures of every step, if they were recorded."""


class PolicyTiming(NamedTuple):
    runs: list[PolicyRun]
    error: str | None
    """The reason why the child process was lost, if it was."""


class RecordingAgent(Agent):
    """An agent that appends the steps of every attempt to `steps`."""

    def __init__(self, agent: Agent, steps: list[Step]) -> None:
        super().__init__(agent.policy, agent.action_space.catalogue, agent.flowchart)
        self.steps = steps

    def walk(self, episode: Episode, *arguments: Any, **options: Any) -> Walk:
        options["recorder"] = StepRecorder(episode, self.steps)
        return super().walk(episode, *arguments, **options)


def time_policies(
    agents: Sequence[Agent],
    instance: Instance,
    limits: MeasurementLimits,
    *,
    timeout: float,
    should_stop: Callable[[list[float]], bool],
    max_attempts: int | None = None,
    record_steps: bool = False,
) -> list[PolicyTiming]:
    """Run each of `agents` repeatedly on `instance`, for at most `timeout` seconds in total.

    The first run fills the CPU caches and builds the agent's tables, so up to `REPEAT_COUNT` more
    follow. They end after a failure, or when `should_stop` is true of the times so far.
    """
    loaded = instance.load()
    steps: list[Step] = []
    if record_steps:
        agents = [RecordingAgent(agent, steps) for agent in agents]

    def run_agent(send: Send, index: int) -> None:
        times = []
        for _ in range(1 + REPEAT_COUNT):
            steps.clear()
            episode, start_time = loaded.begin(limits.timeout_seconds), time.perf_counter()
            walks = agents[index].run(episode, max_attempts)
            times.append(time.perf_counter() - start_time + loaded.observing)
            attempt_count = None if walks[-1].failure else len(walks)
            step_measures = [dict(step.measures) for step in steps]
            send(PolicyRun(walks[0].route, attempt_count, times[-1], step_measures))
            if attempt_count is None or should_stop(times):
                return

    def collect_runs(sandbox: Sandbox, index: int) -> PolicyTiming:
        runs = []
        try:
            for run in sandbox.submit(index, timeout):
                runs.append(run)
        except WorkerLostError as error:
            return PolicyTiming(runs, str(error))
        return PolicyTiming(runs, None)

    with closing(Sandbox(run_agent, limits.memory_bytes)) as sandbox:
        return [collect_runs(sandbox, index) for index in range(len(agents))]
