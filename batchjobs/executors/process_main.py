"""What a worker process runs."""

import contextlib
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Awaitable
from typing import Any

from batchjobs.executors.event_loop import EventLoop
from batchjobs.executors.sending import Bindings
from batchjobs.jobs.failure import Failure
from batchjobs.jobs.guest import Guest, Invitation, RemoteError, Reply


def serve(calls: Any, stops: Any, bindings: bytes) -> None:
    _die_with_parent()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Sent to the whole group, they are the parent's to act on: the batch in flight finishes.
        signal.signal(number, lambda *_: None)
    surroundings, guest, unreadable = _Surroundings(stops, bindings), None, None
    with contextlib.suppress(EOFError, BrokenPipeError):
        while packed := calls.recv_bytes():
            while stops.poll():  # meant for an earlier call
                stops.recv_bytes()
            try:
                message = pickle.loads(packed)
            except Exception as error:
                unreadable = unreadable or error
                message = None
            if isinstance(message, Invitation):
                guest = Guest(message, surroundings)
            elif guest is not None and unreadable is None:
                calls.send(guest.answer(message))
                guest = None if message.hook == "on_stop" else guest
            else:
                calls.send(_refusal(unreadable))
                unreadable = unreadable if guest is None else None


def _refusal(error: BaseException | None) -> Reply:
    summary = (
        f"the worker process cannot load what it was sent ({error}). Define the job and its "
        "types at the top level of a module that can be imported."
    )
    return Reply(Failure("on_start", RemoteError(summary), summary, None), {}, False)


class _Surroundings:
    def __init__(self, stops: Any, bindings: bytes) -> None:
        self._stops = stops
        self._loop = EventLoop(None, "batchjobs-loop")
        self.bindings = functools.cache(lambda: Bindings.unpack(bindings))

    def run_coroutine(self, awaitable: Awaitable[Any]) -> Any:
        return self._loop.schedule(awaitable).result()

    def wait_for_stop(self, seconds: float) -> bool:
        return bool(self._stops.poll(min(seconds, 2_000_000)))


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform == "linux":
        import fcntl

        # The kernel then kills us when the parent's end of this pipe closes. A thread could not
        # while a job's C code holds the GIL.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
