"""Frees the runs of nodes that have died or are leaving."""

from batchjobs.model.info import RunState
from batchjobs.model.reasons import SHUTDOWN
from batchjobs.scheduling import transitions
from batchjobs.scheduling.changes import Changes
from batchjobs.settings import JobSettings
from batchjobs.store import Transaction
from batchjobs.store.saving import save
from batchjobs.store.tables import catalog, leases, runs
from batchjobs.store.tables.leases import Peer
from batchjobs.supervisor.doubts import reporting
from batchjobs.supervisor.messages import Refresh
from batchjobs.supervisor.node import Node


def is_dead(node: Node, peer: Peer) -> bool:
    backend = node.store.backend
    return peer.id != node.id and not backend.is_alive(peer.id, lease_expired=peer.expired)


def free_runs_of_the_dead(node: Node) -> None:
    with node.store.read() as tx:
        if not any(_to_clear(node, tx)):
            return
    changes = Changes(node.clock.now())
    with reporting(node, changes), node.store.write() as tx:
        orphaned, forgotten = _to_clear(node, tx)
        for job in catalog.load(tx, orphaned).values():
            config = node.snapshot.jobs.get(job.job)
            for run in list(job.runs):
                if run.state is RunState.RUNNING and run.node in orphaned[job.job]:
                    transitions.take_from_dead(
                        changes, job, run, config.settings if config else JobSettings()
                    )
        save(tx, changes)
        leases.remove(tx, forgotten)
    for gone in forgotten:
        node.store.backend.vanish(gone)
    node.publisher.tell(Refresh(None))


def free_runs_never_begun(node: Node, tx: Transaction) -> None:
    """Those that are ours by a commit whose answer was lost."""
    ours = [(run_id, job) for run_id, job, holder, _ in runs.owned(tx) if holder == node.id]
    unbegun = {run_id: job for run_id, job in ours if run_id not in node.live.get(job, ())}
    if unbegun:
        changes = Changes(node.clock.now())
        for job in catalog.load(tx, set(unbegun.values())).values():
            for run in [run for run in job.runs if run.id in unbegun]:
                transitions.end(changes, job, run, SHUTDOWN, run.progress)
        save(tx, changes)


def _to_clear(node: Node, tx: Transaction) -> tuple[dict[str, set[str]], set[str]]:
    """The dead nodes that hold runs of each of our jobs, and those that hold no run at all."""
    dead = {peer.id for peer in leases.peers(tx) if is_dead(node, peer)}
    held = [(job, holder) for _, job, holder, _ in runs.owned(tx) if holder in dead]
    unknown = {job for job, _ in held} - node.definitions.keys()
    removed = {row[0] for row in catalog.definitions(tx, unknown) if row[3]} if unknown else ()
    orphaned: dict[str, set[str]] = {}
    for job, holder in held:
        if job in node.definitions or job in removed:
            orphaned.setdefault(job, set()).add(holder)
    return orphaned, dead - {holder for _, holder in held}
