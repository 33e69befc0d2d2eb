"""A forked child process for work that may hang, since only a process can be killed."""

import gc
import multiprocessing
import os
import resource
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

import psutil

from sparsa.runtime.background import join_detached_calls

Send = Callable[[Any], None]


class WorkerLostError(Exception):
    """The child process of a `Sandbox` crashed, or was killed at its timeout.

    Parameters
    ----------
    timed_out : bool
        Whether it was killed at the timeout.
    """

    def __init__(self, timed_out: bool) -> None:
        super().__init__("killed at the time limit" if timed_out else "crashed")
        self.timed_out = timed_out


class DeadlineExtension(NamedTuple):
    """A message with which the handler extends its timeout by `seconds`."""

    seconds: float


class Sandbox:
    """A forked child process with a memory limit, which is restarted after a crash or timeout.

    The child inherits the parent's memory, so only requests and messages are pickled.

    Parameters
    ----------
    handler : Callable[[Send, Any], None]
        The function `(send, request)` that the child calls. `send(message)` sends any value but
        None to the parent.
    memory_bytes : int
        The memory that the child may add.
    """

    def __init__(self, handler: Callable[[Send, Any], None], memory_bytes: int) -> None:
        self.handler, self.memory_bytes = handler, memory_bytes
        self.child: tuple[int, Connection] | None = None

    def submit(self, request: object, timeout: float) -> Iterator[Any]:
        """Run the handler on one request.

        Parameters
        ----------
        request : object
            The handler's second argument.
        timeout : float
            The time in seconds after which the child is killed.

        Returns
        -------
        Iterator[Any]
            The handler's messages, as they arrive.

        Raises
        ------
        WorkerLostError
            If the child crashes or times out.
        """
        if self.child is None:
            self.child = self._fork()
        pipe = self.child[1]
        deadline, timed_out = time.perf_counter() + timeout, True
        try:
            pipe.send((request, timeout))
            while pipe.poll(max(0, deadline - time.perf_counter())):
                message = pipe.recv()
                if message is None:
                    return
                if isinstance(message, DeadlineExtension):
                    deadline += message.seconds
                else:
                    yield message
        except (EOFError, ConnectionError):
            timed_out = False
        self.close()
        raise WorkerLostError(timed_out)

    def close(self) -> None:
        """Kill the child process, if there is one."""
        if self.child:
            pid, pipe = self.child
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            pipe.close()
        self.child = None

    def _fork(self) -> tuple[int, Connection]:
        parent_end, child_end = multiprocessing.Pipe()
        if not (pid := os.fork()):
            parent_end.close()
            self._serve(child_end)
        child_end.close()
        return pid, parent_end

    def _serve(self, pipe: Connection) -> NoReturn:
        try:
            # A garbage collection would copy all of the parent's objects during timed code.
            gc.freeze()
            memory_info = psutil.Process().memory_info()
            data_limit = getattr(memory_info, "data", memory_info.vms) + self.memory_bytes
            hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
            data_limit = (
                data_limit if hard_limit == resource.RLIM_INFINITY else min(data_limit, hard_limit)
            )
            resource.setrlimit(resource.RLIMIT_DATA, (data_limit, hard_limit))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            # Failures are recorded in the outcomes, so keep warnings and prints off the parent's
            # stdout.
            warnings.simplefilter("ignore")
            os.dup2(2, 1)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            # Otherwise Ctrl-C could be logged as a crash.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            while True:
                request, timeout = pipe.recv()
                # The alarm ends a handler that hangs after the parent has died.
                signal.alarm(int(2 * timeout) + 10)
                self.handler(pipe.send, request)
                join_detached_calls()  # One that is still running would slow the next request.
                pipe.send(None)
                signal.alarm(0)
        finally:
            os._exit(1)
