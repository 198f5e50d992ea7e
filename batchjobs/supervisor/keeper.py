"""The actor that renews the lease, notices outside changes, and frees dead nodes' runs."""

import time

from batchjobs.jobs.stop import LEASE_LOST
from batchjobs.model.info import RunState
from batchjobs.store import Transaction, catalog, leases, runs
from batchjobs.supervisor.actor import FrameworkActor
from batchjobs.supervisor.changes import Changes
from batchjobs.supervisor.lease import Lease
from batchjobs.supervisor.messages import Visit
from batchjobs.supervisor.node import Node

_ROLL_CALL_SECONDS = 0.25


class Keeper(FrameworkActor):
    poll = 0.05

    def on_start(self) -> None:
        self._seen: tuple[int, bool] | None = None
        self._next_roll_call = 0.0

    def take_turn(self) -> None:
        node = self.node
        if node.lease.has_used(1 / 3):
            renew(node)
        if time.monotonic() >= self._next_roll_call and not node.stopping:
            self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS
            free_runs_of_the_dead(node)
        self._notice_changes()

    def _notice_changes(self) -> None:
        with self.node.store.read() as tx:
            state, seen = catalog.app_state(tx), self._seen
            if state != seen:
                everything = seen is None or seen[1] != state[1] or seen[0] > state[0]
                jobs = None if seen is None or everything else catalog.changed_since(tx, seen[0])
                self.node.dispatcher.tell(Visit(jobs))
                self._seen = state


def renew(node: Node) -> None:
    """Runs that were taken meanwhile are stopped before any may go on under the new lease."""
    mark, length = Lease.mark(), node.snapshot.framework.lease
    live = node.live_runs()
    node.store.backend.appear(node.id)
    with node.store.write() as tx:
        leases.renew(tx, node.id, length)
        tokens = {run_id: token for run_id, _, _, token in runs.owned(tx)} if live else {}
    for run in live:
        if tokens.get(run.record.id) != run.record.token:
            run.request_stop(LEASE_LOST)
    was_overdue = node.lease.overdue
    node.lease.renewed(mark, length)
    if was_overdue:
        node.dispatcher.tell(Visit(None))


def free_runs_of_the_dead(node: Node) -> None:
    with node.store.read() as tx:
        if not any(_to_clear(node, tx)):
            return
    with node.store.write() as tx:
        orphaned, forgotten = _to_clear(node, tx)
        changes = Changes(node.clock.now())
        for job in catalog.load(tx, orphaned).values():
            recover = node.snapshot.jobs[job.job].settings.recover != "no"
            for run in list(job.runs):
                if run.state is RunState.RUNNING and run.node in orphaned[job.job]:
                    changes.take_from_dead(job, run, recover=recover)
        changes.write(tx)
        leases.remove(tx, forgotten)
    for gone in forgotten:
        node.store.backend.vanish(gone)
    for run in changes.finished:
        node.log.run_ended(run)


def _to_clear(node: Node, tx: Transaction) -> tuple[dict[str, set[str]], set[str]]:
    """The dead nodes that hold runs of each of our jobs, and those that hold no run at all."""
    backend, expired = node.store.backend, leases.expired(tx)
    expired.pop(node.id, None)
    dead = {
        peer for peer, late in expired.items() if not backend.is_alive(peer, lease_expired=late)
    }
    silent = {peer for peer, late in expired.items() if late} - dead
    owned = runs.owned(tx) if dead or silent else []
    holders = {holder for _, _, holder, _ in owned}
    if frozen := sorted(silent & holders):
        text = f"{', '.join(frozen)} holds runs but does not renew its lease. Resume or end it."
        node.problems.report("frozen", text)
    else:
        node.problems.clear("frozen")
    orphaned: dict[str, set[str]] = {}
    for _, job, holder, _ in owned:
        if holder in dead and job in node.definitions:
            orphaned.setdefault(job, set()).add(holder)
    return orphaned, dead - holders
