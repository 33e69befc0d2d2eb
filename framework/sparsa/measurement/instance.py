"""The problem instances that training and evaluation run on."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sparsa.core.environment import Episode
from sparsa_registry import Flowchart, resolve


class Loaded(NamedTuple):
    """An instance whose data is in memory.

    Parameters
    ----------
    size : float
        The scale of the instance's rewards, such as its size in bytes.
    begin : Callable[[float], Episode]
        A function that takes a timeout in seconds, and returns a new environment that should stop
        itself after that time. `copy.copy` of an environment must give an independent one, which
        uses the deadline of the latest `begin` call.
    observing : float
        The time in seconds of any feature computation that was done before `begin`.
    """

    size: float
    begin: Callable[[float], Episode]
    observing: float = 0.0


@dataclass(frozen=True)
class Instance:
    """A problem instance for training or evaluation.

    Parameters
    ----------
    name : str
        The identifier in the experience log. It must be unique and stable between runs.
    rough_size : float
        An estimate of the size. Training explores small instances first, to save time on large
        ones.
    load : Callable[[], Loaded]
        A function without arguments that loads the instance.
    """

    name: str
    rough_size: float
    load: Callable[[], Loaded]


Source = str | os.PathLike[str] | Instance


def find_instances(
    flowchart: Flowchart, sources: Iterable[Source], max_size: float | None, is_evaluation: bool
) -> list[Instance]:
    """Return the instances in `sources` whose estimated size is below `max_size`."""
    instances: list[Instance] = []
    for source in sources:
        if isinstance(source, Instance):
            instances.append(source)
        elif not isinstance(source, str | os.PathLike):
            raise ValueError(f"A {type(source).__name__} is no example. Give a directory of files.")
        elif flowchart.instances is None:
            raise ValueError(
                f"The flowchart {flowchart.name} has no `instances` function to read {source}."
            )
        elif source_instances := resolve(flowchart.instances)(
            os.fspath(source), flowchart, is_evaluation
        ):
            instances += source_instances
        else:
            raise ValueError(f"There are no examples in {source}.")
    instances_by_name = {
        instance.name: instance
        for instance in instances
        if max_size is None or instance.rough_size < max_size
    }
    if instances and not instances_by_name:
        raise ValueError(f"There are no examples smaller than {max_size:g}. Raise the limit.")
    return list(instances_by_name.values())
