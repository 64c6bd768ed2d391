"""Independent jobs on all the cores, where processes can be forked. Elsewhere they run one by one."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_WORKERS = 8
_LEAST_JOBS_EACH = 8

_work: Callable[[str], Any]
"""In a worker. Forking hands it over with all that it refers to, without a copy."""


def in_workers(work: Callable[[str], T], jobs: Sequence[str]) -> Iterator[T]:
    """The results in the order of their jobs. `work` must not need another thread."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    workers = min(cores, _MOST_WORKERS, len(jobs) // _LEAST_JOBS_EACH)
    if workers < 2:
        yield from map(work, jobs)
        return
    yield work(jobs[0])  # What it works out once and keeps, the workers then have too.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work,))
    try:
        yield from pool.map(_do, jobs[1:])
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[str], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which answers it.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _do(job: str) -> Any:
    return _work(job)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
