"""What a node gives the runs that execute on it: the `Host` that jobs/ports.py asks for."""

import asyncio
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from batchjobs.executors.dask.executor import Dask
from batchjobs.executors.event_loop import EventLoop
from batchjobs.executors.processes import Processes
from batchjobs.executors.sending import Bindings
from batchjobs.executors.threads import ThreadPool
from batchjobs.jobs.live_run import LiveRun
from batchjobs.jobs.ports import THREADS_HANG, Executor, Pending
from batchjobs.model.failure import Failure
from batchjobs.supervisor.messages import WAKE, Ended

if TYPE_CHECKING:
    from batchjobs.supervisor.node import Node

MAX_ABANDONED = 8


class RunHost:
    def __init__(
        self, node: "Node", bindings: Bindings, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self._node = node
        self.clock = node.clock
        self.bindings = bindings.value
        self.threads = ThreadPool("batchjobs-worker")
        self.loop = EventLoop(loop, "batchjobs-loop")
        self.executors: dict[str, Executor] = {
            "process": Processes(bindings),
            "dask": Dask(bindings, node.snapshot.framework.dask_address, node.log.warning),
        }
        self.abandoned: Counter[str] = Counter()
        """Each job's threads that timed out and are still in user code."""
        self._abandoned_lock = threading.Lock()

    def close(self) -> None:
        for executor in self.executors.values():
            executor.close()
        self.threads.close()
        self.loop.close()

    def would_block_jobs(self) -> bool:
        """Whether the calling thread runs the event loop that some job's coroutines need."""
        return self.loop.is_current() and any(d.is_async for d in self._node.definitions.values())

    def spawn(self, work: Callable[[], None]) -> None:
        self.threads.spawn(work)

    def schedule(self, awaitable: Awaitable[Any]) -> Pending:
        return self.loop.schedule(awaitable)

    def executor(self, run: LiveRun) -> Executor:
        return self.executors[run.executor]

    def obstacle(self, run: LiveRun) -> str | None:
        if self._node.lease.overdue:
            return "the lease is overdue"
        if barrier := self._node.barrier(run.record.job, run.record):
            return barrier.reason
        if self.abandoned and self.abandoned[run.record.job] >= MAX_ABANDONED:
            return THREADS_HANG
        return None if run.executor == "thread" else self.executor(run).obstacle()

    def redact(self, text: str) -> str:
        return self._node.redact(text)

    def attempt_failed(self, run: LiveRun, failure: Failure, what: str) -> None:
        self._node.reporter.attempt_failed(run.record, failure, what)

    def not_resumable(self, run: LiveRun, why: str) -> None:
        text = f"{run.record.key} cannot resume where it stopped after a crash or restart: {why}"
        self._node.log.warn_once(f"resume {run.record.job}", text)

    def warn_once(self, run: LiveRun, text: str) -> None:
        self._node.log.warn_once(f"{run.record.job} {text}", f"{run.record.key}: {text}")

    def deadlines_moved(self, run: LiveRun) -> None:
        settings = run.settings
        if settings.process_timeout or settings.fetch_timeout or settings.run_timeout:
            self._node.watcher.tell(WAKE)

    def thread_abandoned(self, run: LiveRun, change: int) -> None:
        with self._abandoned_lock:
            self.abandoned[run.record.job] += change
            if not self.abandoned[run.record.job]:
                del self.abandoned[run.record.job]

    def run_ended(self, run: LiveRun) -> None:
        self._node.dispatcher.tell(Ended(run))
