"""Runs jobs' coroutines, on the host's event loop or on one of ours."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Awaitable
from typing import Any

_CLOSED_POLL = 0.5


class EventLoop:
    def __init__(self, loop: asyncio.AbstractEventLoop | None, name: str) -> None:
        self._loop = loop
        self._name = name
        self._own = loop is None
        self._lock = threading.Lock()

    def schedule(self, awaitable: Awaitable[Any]) -> "Task":
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(None, _run, self._name, (self._loop,), daemon=True).start()
        return Task(self._loop, awaitable)

    def is_current(self) -> bool:
        return self._loop is not None and running_loop() is self._loop

    def close(self) -> None:
        with self._lock:
            if self._own and self._loop is not None:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._own = False


class Task:
    """A coroutine seen from a worker's thread. It is done only when its clean-up is, too."""

    def __init__(self, loop: asyncio.AbstractEventLoop, awaitable: Awaitable[Any]) -> None:
        self._loop = loop
        self._done: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._task: asyncio.Task[None] | None = None
        loop.call_soon_threadsafe(self._start, awaitable)

    def result(self) -> Any:
        while not concurrent.futures.wait([self._done], _CLOSED_POLL).done:
            if self._loop.is_closed():
                raise RuntimeError("The event loop was closed before the scheduler was shut down.")
        return self._done.result()

    def cancel(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop is closed
            # Two steps, so that a task that has only just been made gets to enter its `try`.
            self._loop.call_soon_threadsafe(self._loop.call_soon, self._cancel)

    def _start(self, awaitable: Awaitable[Any]) -> None:
        self._task = self._loop.create_task(self._guard(awaitable))

    def _cancel(self) -> None:
        assert self._task is not None
        self._task.cancel()

    async def _guard(self, awaitable: Awaitable[Any]) -> None:
        try:
            self._done.set_result(await awaitable)
        except BaseException as error:  # a SystemExit that left the task would stop the loop
            self._done.set_exception(error)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _run(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()
