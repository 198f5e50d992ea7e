"""Starts a node's actors, and brings it to a stop."""

import contextlib
import threading
import time

from batchjobs.election import open_gate
from batchjobs.errors import StoreError
from batchjobs.model.events import EventKind
from batchjobs.model.reasons import SHUTDOWN
from batchjobs.store.tables import catalog, history, leases, runs
from batchjobs.supervisor import roster, schedules, takeover, tuner
from batchjobs.supervisor.dispatcher import Dispatcher
from batchjobs.supervisor.gatekeeper import Gatekeeper, doubt
from batchjobs.supervisor.janitor import Janitor
from batchjobs.supervisor.keeper import Keeper
from batchjobs.supervisor.membership import Membership
from batchjobs.supervisor.messages import WAKE
from batchjobs.supervisor.node import Node
from batchjobs.supervisor.publisher import Publisher
from batchjobs.supervisor.watcher import Watcher

_LAST_WRITES_SECONDS = 1.0
"""The end of the timeout is kept for recording the runs that had to be abandoned."""
_LEAST_SECONDS = 0.25
_SWEEP_SECONDS = 0.2
_RETRY_SECONDS = 0.1


def start(node: Node) -> None:
    node.gate = open_gate(node.snapshot.framework, node.id, lambda: doubt(node))
    if node.tuner.ref is None:
        tuner.start(node)
    membership = Membership(node)
    membership.keep_up()  # first, or the others would take our schedules for a departed node's
    with node.roster_lock:
        schedules.publish(node, node.definitions, schedules.Mode.START)
        roster.refresh(node, None)
    membership.keep_up()
    membership.call_the_roll()
    Dispatcher.start(node, node.dispatcher)
    Watcher.start(node, node.watcher)
    Publisher.start(node, node.publisher)
    Keeper.start(node, node.keeper, membership)
    Janitor.start(node, node.janitor)
    if node.gate is not None:
        Gatekeeper.start(node, node.gatekeeper)


class Shutdown:
    """Works on a thread of its own, so that nobody waits past the timeout for a stalled store.

    It counts real time under any clock.
    """

    def __init__(self, node: Node, seconds: float) -> None:
        self._node = node
        self._done = threading.Event()
        now = time.monotonic()
        self._patience = now + seconds - min(_LAST_WRITES_SECONDS, seconds / 5)
        self._deadline = now + max(seconds, _LEAST_SECONDS)
        node.stopping = True
        node.keeper.tell(WAKE)
        for run in node.live_runs():
            run.request_stop(SHUTDOWN)
        try:
            node.host.threads.spawn(self._see_through)
        except RuntimeError:  # from Python 3.12, no thread starts while the interpreter exits
            self._see_through()

    def wait(self) -> None:
        self._done.wait(self._deadline - time.monotonic())

    def _see_through(self) -> None:
        node = self._node
        try:
            if not self._drain(self._patience):
                for run in node.live_runs():
                    if run.workers:
                        node.log.warning(f"{run.record.key} did not stop in time and is abandoned.")
                        run.abandon()
                self._drain(self._deadline)
            self._stop_actors()
            if node.lease.was_taken:
                self._try_to_sign_off()
        finally:
            node.store.backend.vanish(node.id)
            for close in node.on_close:
                close()
            node.store.close()
            node.host.close()
            self._done.set()

    def _drain(self, until: float) -> bool:
        """Wait until the dispatcher has recorded the end of every run."""
        if self._node.dispatcher.ref is None:
            return True
        self._node.dispatcher.tell(WAKE)
        return self._node.drained.wait(until - time.monotonic())

    def _stop_actors(self) -> None:
        node = self._node
        node.reporter.emit(EventKind.SHUTDOWN)
        node.closed.set()
        posts = node.dispatcher, node.watcher, node.keeper, node.janitor, node.notifier
        for post in (node.gatekeeper, *posts, node.tuner, node.publisher):
            post.tell(WAKE)
            if post.thread is not None:
                post.thread.join(max(0, self._deadline - time.monotonic()))

    def _try_to_sign_off(self) -> None:
        """An outage is worth waiting out only if there may be a run to hand over."""
        while True:
            with contextlib.suppress(StoreError):
                return self._sign_off()
            if not self._node.in_doubt or time.monotonic() + _RETRY_SECONDS > self._deadline:
                return None
            time.sleep(_RETRY_SECONDS)

    def _sign_off(self) -> None:
        node = self._node
        with node.store.write() as tx:
            takeover.free_runs_never_begun(node, tx)
            # With a run still in our name, the row must stay for others to find us dead.
            if all(holder != node.id for _, _, holder, _ in runs.owned(tx)):
                leases.remove(tx, [node.id])
                catalog.revise(tx)
        until = min(self._deadline, time.monotonic() + _SWEEP_SECONDS)
        for _ in history.sweep(node.store):
            if time.monotonic() > until:
                return
