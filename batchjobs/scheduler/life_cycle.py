"""Starting, waiting and shutting down."""

import asyncio
import atexit
import contextlib
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Self

from batchjobs import forks
from batchjobs.errors import OperationError
from batchjobs.jobs import context
from batchjobs.jobs.result import as_delay
from batchjobs.model.events import EventKind
from batchjobs.operations import queries
from batchjobs.store.tables import catalog
from batchjobs.supervisor import supervisor
from batchjobs.supervisor.messages import WAKE, Visit
from batchjobs.supervisor.node import Node
from batchjobs.supervisor.notifier import Notifier
from batchjobs.supervisor.reporter import Listener

Delay = timedelta | str | float
"""A duration such as "5 seconds", or a number of seconds."""

_JOBS_TO_ANNOUNCE = 100
_SIGNAL_POLL = 0.1


class LifeCycle:
    def __init__(self, node: Node) -> None:
        self._own_node = node
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._started = False
        self._is_hurried = False
        self._shutdown: supervisor.Shutdown | None = None
        forks.preserve(node)

    @property
    def _is_inherited(self) -> bool:
        return os.getpid() != self._pid

    @property
    def _node(self) -> Node:
        forks.note_caller()
        if self._is_inherited:
            raise OperationError(
                "This scheduler belongs to the process that this one was forked from. Call "
                "ScheduledJobsStarter.init after the fork, such as in gunicorn's post_worker_init."
            )
        return self._own_node

    @property
    def _open_node(self) -> Node:
        if self._node.stopping:
            raise OperationError("The scheduler is shut down. Call init again for a new one.")
        return self._own_node

    def start(self, delay: Delay = 0) -> None:
        """Begin to run jobs, after `init(start=False)` or `standby()`. Returns at once."""
        node, wait = self._open_node, as_delay(delay)
        with self._lock:
            if self._started and not node.is_standing_by:
                return
            node.start_at = node.clock.uptime() + wait if wait else None
            node.standby = False
            node.reporter.emit(EventKind.STARTED)
            node.dispatcher.tell(Visit(None))
            node.keeper.tell(WAKE)
            if not self._started:
                with forks.adopting():
                    supervisor.start(node)
                self._started = True
                atexit.register(self._at_exit)
                self._announce()

    def standby(self) -> None:
        """Start nothing more on this node until `start()`. Runs in progress go on."""
        node = self._open_node
        with self._lock:
            node.standby, node.start_at = True, None
            node.reporter.emit(EventKind.STANDBY)
            node.dispatcher.tell(Visit(None))
            node.keeper.tell(WAKE)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Call `listener`, in order and on one thread, with this node's events.

        Returns a function that ends the subscription.
        """
        node = self._open_node
        if not callable(listener):
            raise OperationError(f"A listener is a function of one event, not {listener!r}.")
        with self._lock:
            node.reporter.listeners += (listener,)
            if node.notifier.ref is None:
                Notifier.start(node, node.notifier)

        def unsubscribe() -> None:
            with self._lock:
                node.reporter.listeners = tuple(
                    other for other in node.reporter.listeners if other is not listener
                )

        return unsubscribe

    def shutdown(self, timeout: Delay | None = None) -> None:
        """Let the batches in flight finish, and stop. Returns by `shutdown-timeout` at the latest.

        Called by a job or a listener, it returns at once, as it cannot wait for itself. In a forked
        child, where the scheduler does not run, it does nothing.
        """
        if self._is_inherited:
            return
        node = self._node
        from_job = context.current.get(None) is not None or (
            threading.current_thread() is node.notifier.thread
        )
        if not from_job and not node.stopping and node.host.would_block_jobs():
            self._refuse_to_block("shutdown()", "await scheduler.aclose()")
        shutdown = self._begin_shutdown(timeout)
        if not (from_job or self._is_hurried):
            shutdown.wait()
            atexit.unregister(self._at_exit)

    def _begin_shutdown(self, timeout: Delay | None) -> supervisor.Shutdown:
        node = self._node
        limit = node.snapshot.framework.shutdown_timeout if timeout is None else as_delay(timeout)
        with self._lock:
            self._shutdown = self._shutdown or supervisor.Shutdown(node, limit.total_seconds())
            return self._shutdown

    async def aclose(self, timeout: Delay | None = None) -> None:
        """`shutdown` for a coroutine. The loop stays free for the jobs' async hooks."""
        await asyncio.to_thread(self.shutdown, timeout)

    def wait(self) -> None:
        """Block until SIGTERM, Ctrl-C or `shutdown()`, then shut down cleanly."""
        if self._node.host.would_block_jobs():
            self._refuse_to_block("wait()", "async with scheduler: await your_stop_event.wait()")
        with catching(signal.SIGTERM, signal.SIGINT) as caught:
            self._wait_for(caught)

    def _wait_for(self, caught: list[signal.Signals]) -> None:
        node = self._node
        while not caught and not node.closed.wait(_SIGNAL_POLL):
            pass
        with self._hurried_by_ctrl_c():
            if caught:
                # With work to wait for it is a warning, which shows even if logging is not set up.
                text = f"Got {caught[0].name}; shutting down. Send it again to stop now."
                node.log.say(logging.WARNING if node.live else logging.INFO, text)
            self.shutdown()

    @contextlib.contextmanager
    def _hurried_by_ctrl_c(self) -> Iterator[None]:
        """Or the wait for the jobs would begin again on the way out of the program."""
        try:
            yield
        except KeyboardInterrupt:
            self._is_hurried = True
            raise

    def __enter__(self) -> Self:
        if self._node.host.would_block_jobs():
            self._begin_shutdown(None)
            self._refuse_to_block("Leaving `with`", "async with")
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _refuse_to_block(self, call: str, instead: str) -> None:
        raise OperationError(
            f"{call} would block the event loop that the jobs' coroutines need. Use `{instead}`."
        )

    def _at_exit(self) -> None:
        if not self._is_inherited:
            if not self._node.stopping:
                self._node.log.warning(
                    "The program is ending with the scheduler still running, so it is shut down "
                    "now. Call wait() to keep it running, or shutdown() when you are done."
                )
            self.shutdown()

    def _announce(self) -> None:
        node = self._node
        if node.only_job or not node.log.wants(logging.INFO):
            return
        backend, names = node.store.backend, list(node.definitions)
        node.log.info(f"Started. The store is {backend.location}; it coordinates {backend.reach}.")
        with node.store.read() as tx:
            jobs = catalog.load(tx, names[:_JOBS_TO_ANNOUNCE])
        for job in jobs.values():
            at = queries.next_run(job)
            node.log.info(f"{job.key} runs next at {at}." if at else f"{job.key} runs on demand.")
        if len(names) > len(jobs):
            node.log.info(f"And {len(names) - len(jobs)} more jobs.")


@contextlib.contextmanager
def catching(*numbers: signal.Signals) -> Iterator[list[signal.Signals]]:
    """Catch the first of these signals; a second one goes to the handler that was there."""
    caught: list[signal.Signals] = []
    earlier: dict[signal.Signals, Any] = {}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def catch(number: int, frame: object) -> None:
        caught.append(signal.Signals(number))
        restore()

    if threading.current_thread() is threading.main_thread():
        earlier.update((number, forks.handle_signal(number, catch)) for number in numbers)
    try:
        yield caught
    finally:
        restore()
