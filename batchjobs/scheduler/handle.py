"""A run that was asked for."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Generator
from typing import Any

from batchjobs.jobs.result import Delay, as_delay
from batchjobs.model.info import RunInfo
from batchjobs.operations import queries, run_commands
from batchjobs.scheduler.orders import Orders

_POLL = 0.05  # it may run on another node


class RunHandle:
    """Wait on it, or await it. If the scheduler shuts down first, you get the run as it stands."""

    def __init__(self, orders: Orders, run_id: str) -> None:
        self.id = run_id
        self._orders = orders
        self._orders.node.reporter.waiters.handles[run_id] = self

    def __repr__(self) -> str:
        return f"RunHandle({self.id!r})"

    def wait(self, timeout: Delay | None = None) -> RunInfo:
        """Block until the run ends. Raises TimeoutError, and leaves it running, if that is late."""
        node, ended = self._orders.node, threading.Event()
        self._orders.refuse_to_block("wait()", "await handle")
        seconds = math.inf if timeout is None else as_delay(timeout).total_seconds()
        deadline = time.monotonic() + seconds
        with node.reporter.waiters.watching(self.id, ended.set):
            while (info := self._outcome()) is None:
                left = deadline - time.monotonic()
                if left <= 0:
                    state = queries.run(self._orders.node.store, self.id).info().state
                    raise TimeoutError(f"Run {self.id} is still {state} after {seconds:g} s.")
                ended.wait(min(left, _POLL))
                ended.clear()
        return info

    def cancel(self) -> None:
        self._orders.give(run_commands.cancel_run, self.id)

    def __await__(self) -> Generator[Any, None, RunInfo]:
        return self._wait_async().__await__()

    async def _wait_async(self) -> RunInfo:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        waiters = self._orders.node.reporter.waiters
        with waiters.watching(self.id, lambda: loop.call_soon_threadsafe(ended.set)):
            while (info := await asyncio.to_thread(self._outcome)) is None:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), _POLL)
                ended.clear()
        return info

    def _outcome(self) -> RunInfo | None:
        closed = self._orders.node.closed.is_set()
        info = queries.run(self._orders.node.store, self.id).info()
        return info if info.state.finished or closed else None
