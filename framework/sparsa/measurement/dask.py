"""Execution of training tasks on a Dask cluster.

joblib's Dask back end is not used. It runs tasks in the caller when the cluster has one thread, and
cannot return a task's episodes before the task ends.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, TypeVar

import cloudpickle
from distributed import Client, KilledWorker, Queue

from sparsa.measurement.cpu_affinity import reserve_cores
from sparsa.measurement.workers import Write

T = TypeVar("T")
POLL_SECONDS = 0.05


class Cluster:
    """Workers whose log lines return through a queue, so only the caller needs the log file."""

    def __init__(self, client: Any, write: Write) -> None:
        self.client, self.write = client, write
        self.lines = Queue(client=client)

    @property
    def count(self) -> int:
        """The number of worker threads, and at least 1, so that one task waits for a worker."""
        return max(sum(self.client.nthreads().values()), 1)

    def run(self, tasks: Iterable[Callable[[Write], T]]) -> Iterator[T]:
        pending_tasks, running = iter(tasks), list[Any]()
        while True:
            for task in islice(pending_tasks, max(self.count - len(running), 0)):
                pickled_task = cloudpickle.dumps(task)
                running.append(
                    self.client.submit(run_task, pickled_task, self.lines.name, pure=False)
                )
            if not running:
                return
            time.sleep(POLL_SECONDS)
            finished = [future for future in running if future.done()]
            if lines := self.lines.get(batch=True):
                self.write("".join(lines))
            for future in finished:
                running.remove(future)
                try:
                    yield future.result()
                except KilledWorker as error:
                    raise ChildProcessError(
                        "One example killed several workers, possibly by exhausting memory. "
                        "Give them more memory, or leave out the largest examples."
                    ) from error


def run_task(pickled_task: bytes, queue: str) -> Any:
    """Run `pickled_task`. It is bytes because Dask searches other arguments for its own keys."""
    with reserve_cores(1), closing(Queue(queue)) as lines:
        return cloudpickle.loads(pickled_task)(lines.put)


@contextmanager
def connect_cluster(address: str, write: Write) -> Iterator[Cluster]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error
    with client:
        cluster = Cluster(client, write)
        with closing(cluster.lines):
            yield cluster
