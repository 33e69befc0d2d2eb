"""Detect a forked child, such as a training worker, and limit OpenMP to one thread there.

conda's OpenBLAS runs on OpenMP, and crashes if a child uses the thread pool of its parent.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def create_fork_detector() -> Callable[[], bool]:
    """Return a predicate that is true in any process forked after this call."""
    process_id = os.getpid()
    return lambda: os.getpid() != process_id


is_forked_child = create_fork_detector()


def limit_threads_after_fork() -> AbstractContextManager[Any]:
    """Return a context that has an effect only in a child of the process that imported this."""
    if not is_forked_child():
        return nullcontext()
    return get_openmp_controller().limit(limits=1)


@cache
def get_openmp_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
