"""Background work in this process."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from oslo_config import cfg

from glance_core.runtime.context import PluginContext

OPTS = [cfg.IntOpt("task_pool_threads", default=16, min=1, help="Imports that one worker runs at once.")]
STOP_SECONDS = 10


class Stop:
    """A request to a job to end early, with the reason."""

    reason: str | None = None


class Jobs:
    """Each process has a pool of its own: one that is inherited by a fork would wait for threads that are gone."""

    def __init__(self, context: PluginContext) -> None:
        self._threads: int = context.options(OPTS, "wsgi").task_pool_threads
        self._pools: dict[int, _Pool] = {}

    def submit(self, job_id: str, work: Callable[[Stop], None]) -> None:
        self._own_pool().submit(job_id, work)

    def stop(self, job_id: str, reason: str) -> None:
        """Ask a job to end, if it is one of this process's, and give it a moment to let go of its data."""
        self._own_pool().stop(job_id, reason)

    def drain(self, seconds: float | None) -> None:
        """Wait for every job. Those that outlast `seconds` are stopped, and roll themselves back."""
        self._own_pool().drain(seconds)

    def _own_pool(self) -> "_Pool":
        return self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), _Pool(self._threads))


class _Pool:
    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="job")
        self._unfinished: dict[str, tuple[Future[None], Stop]] = {}
        self._lock = threading.Lock()

    def submit(self, job_id: str, work: Callable[[Stop], None]) -> None:
        def run() -> None:
            try:
                work(stop)
            finally:
                with self._lock:
                    del self._unfinished[job_id]

        stop = Stop()
        with self._lock:
            self._unfinished[job_id] = (self._pool.submit(run), stop)

    def stop(self, job_id: str, reason: str) -> None:
        with self._lock:
            future, stop = self._unfinished.get(job_id, (None, Stop()))
        stop.reason = reason
        if future is not None and future.running():
            wait([future], STOP_SECONDS)

    def drain(self, seconds: float | None) -> None:
        with self._lock:
            jobs = list(self._unfinished.values())
        try:
            wait([future for future, _ in jobs], seconds)
        finally:
            for _, stop in jobs:
                stop.reason = "The service was shut down."
            self._pool.shutdown()
