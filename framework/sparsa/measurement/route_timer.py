"""Timing of routes on one instance, under limits on time and memory."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sparsa.core.action_space import Menu, Option
from sparsa.core.agent import Agent, Junction
from sparsa.core.environment import Episode, Failure, Remedy
from sparsa.core.policies import FloatArray
from sparsa.experience.records import OptionPath, Step, Trace
from sparsa.measurement.cpu_affinity import describe_machine
from sparsa.measurement.instance import Instance
from sparsa.measurement.limits import MeasurementLimits
from sparsa.measurement.sandbox import DeadlineExtension, Sandbox, Send, WorkerLostError

# A first run includes cache misses and page copies, so short runs near the best are repeated.
REPEAT_COUNT = 3
SHORT_RUN_SECONDS = 0.1
NEAR_BEST_RATIO = 2.2
COLD_CACHE_SECONDS = 0.001
GRACE_SECONDS = 0.03
WARM_UP_SECONDS = 5 * SHORT_RUN_SECONDS


class Request(NamedTuple):
    path: OptionPath
    timeout: float
    repeat_below_seconds: float
    warm_up_path: OptionPath
    """A short route that a new child process runs first, to fault in its memory."""


class Checkpoint(NamedTuple):
    """The state of an attempt before a decision, from which other routes can continue."""

    menu: Menu
    episode: Episode
    steps: list[Step]


class StepRecorder:
    """A recorder that builds `Step`s, and calls `on_step` at the start and the end of each."""

    def __init__(
        self,
        episode: Episode,
        steps: list[Step],
        on_step: Callable[[Step], object] = lambda step: None,
    ) -> None:
        self.episode, self.steps, self.on_step = episode, steps, on_step
        self.checkpoints: list[Checkpoint] = []

    def begin(self, menu: Menu, features: FloatArray, option: Option) -> None:
        self.checkpoints.append(Checkpoint(menu, copy.copy(self.episode), self.steps.copy()))
        offered, stage = (
            tuple(offered_option.key for offered_option in menu.options),
            option.action.stage,
        )
        values = tuple(features.tolist())
        self.steps.append(Step(menu.name, stage, menu.columns, values, offered, option.key, {}))
        self.on_step(self.steps[-1])

    def end(self, seconds: float, failure: Failure | None) -> None:
        is_truncated = failure is not None and failure.remedy in (Remedy.STOP, Remedy.REFUSED)
        measures = {"seconds": seconds, "failed": int(bool(failure)), "cut_off": int(is_truncated)}
        self.steps[-1] = replace(self.steps[-1], measures={**self.episode.measures(), **measures})
        self.on_step(self.steps[-1])


def sum_seconds(steps: Sequence[Step]) -> float:
    return sum(step.measures["seconds"] for step in steps)


class RouteTimer:
    """Times routes in a sandbox. A route resumes from the prefix that it shares with the last."""

    def __init__(self, agent: Agent, instance: Instance, limits: MeasurementLimits) -> None:
        self.agent, self.name, self.loaded = agent, instance.name, instance.load()
        self.options = {option.key: option for option in agent.action_space.options}
        self.sandbox = Sandbox(self._run_request, limits.memory_bytes)
        self.machine = describe_machine()
        self.checkpoints: list[Checkpoint] = []
        self.warm_up_path: OptionPath = ()
        self.is_warm = False

    def close(self) -> None:
        self.sandbox.close()

    def measure_route(self, path: OptionPath, timeout: float, best_seconds: float) -> Trace:
        """Return the trace of an attempt that starts with `path` and continues by the policy."""
        request = Request(
            path,
            timeout,
            min(NEAR_BEST_RATIO * best_seconds + COLD_CACHE_SECONDS, SHORT_RUN_SECONDS),
            self.warm_up_path,
        )
        steps: list[Step] = []
        failure, step_start_time = None, time.perf_counter()
        try:
            for message in self.sandbox.submit(request, 1.25 * timeout + GRACE_SECONDS):
                if not isinstance(message, Step):
                    steps, failure = message
                elif message.measures:
                    steps[-1] = message
                else:
                    steps.append(message)
                    step_start_time = time.perf_counter()
        except WorkerLostError as error:
            failure = str(error)
            if steps:
                measures = {"seconds": time.perf_counter() - step_start_time, **steps[-1].measures}
                measures |= {"failed": 1, "cut_off": int(error.timed_out)}
                steps[-1] = replace(steps[-1], measures=measures)
        trace = Trace(self.name, tuple(steps), self.loaded.size, failure, self.machine)
        if not failure and sum_seconds(steps) < min(best_seconds, SHORT_RUN_SECONDS):
            self.warm_up_path = trace.path
        return trace

    def _run_request(self, send: Send, request: Request) -> None:
        if request.warm_up_path and not self.is_warm:
            send(DeadlineExtension(WARM_UP_SECONDS))
            start_time = time.perf_counter()
            warm_up_route = [self.options[key] for key in request.warm_up_path]
            self.agent.walk(self.loaded.begin(WARM_UP_SECONDS), warm_up_route)
            send(DeadlineExtension(time.perf_counter() - start_time - WARM_UP_SECONDS))
        is_cold = not (self.is_warm or request.warm_up_path)
        repeat_below_seconds = WARM_UP_SECONDS if is_cold else request.repeat_below_seconds
        self.is_warm = True  # Only in the child process.
        route = [self.options[key] for key in request.path]
        self.checkpoints = [
            checkpoint
            for checkpoint in self.checkpoints
            if [*checkpoint.menu.taken] == route[:-1][: len(checkpoint.menu.taken)]
        ]
        if self.checkpoints:
            menu, episode, steps = self.checkpoints.pop()
            # `begin` also resets the deadline of the environments that were copied earlier.
            self.loaded.begin(max(request.timeout - sum_seconds(steps), 0))
            episode, start = copy.copy(episode), Junction(self.agent, menu)
            send((steps, None))
        else:
            episode, start, steps = self.loaded.begin(request.timeout), None, []
        recorder = StepRecorder(episode, steps.copy(), send)
        walk = self.agent.walk(episode, route[len(steps) :], recorder=recorder, start=start)
        self.checkpoints += recorder.checkpoints
        steps, failure = recorder.steps, str(walk.failure) if walk.failure else None
        if not failure and sum_seconds(steps) < repeat_below_seconds:
            send(DeadlineExtension(WARM_UP_SECONDS + REPEAT_COUNT * GRACE_SECONDS))
            for _ in range(REPEAT_COUNT if sum_seconds(steps) < SHORT_RUN_SECONDS / 10 else 1):
                repetition = StepRecorder(self.loaded.begin(request.timeout), [])
                if not self.agent.walk(repetition.episode, walk.taken, recorder=repetition).failure:
                    pairs = zip(steps, repetition.steps, strict=False)
                    steps = [min(pair, key=lambda step: step.measures["seconds"]) for pair in pairs]
            self.checkpoints = [c._replace(steps=steps[: len(c.steps)]) for c in self.checkpoints]
        send((steps, failure))
