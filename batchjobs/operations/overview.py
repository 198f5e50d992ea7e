"""One short line for each job and each node, for a status page."""

from collections import Counter

from batchjobs.model.info import JobSummary, NodeInfo, RunState, job_state
from batchjobs.operations.lookup import find_job
from batchjobs.store import Store, catalog, leases, overview, runs
from batchjobs.store.sql import instant


def job_summaries(store: Store) -> list[JobSummary]:
    with store.read() as tx:
        rows, all_paused = overview.all_jobs(tx, last_runs=True), catalog.app_state(tx)[1]
        slots, unfinished = overview.slots(tx), overview.unfinished(tx)
    summaries = []
    for job, key, paused, cancelled, run_id, state, reason, started, ended in rows:
        running, waiting = unfinished.get(job, (0, 0))
        paused, upcoming = bool(paused or all_paused), slots.get(job, (None, None))[0]
        summaries.append(
            JobSummary(
                key,
                job_state(cancelled=cancelled, running=running > 0, has_run=run_id is not None),
                paused,
                None if paused or cancelled else instant(upcoming),
                running,
                waiting,
                run_id,
                RunState(state) if state else None,
                reason,
                instant(ended or started),
            )
        )
    return summaries


def all_paused(store: Store) -> bool:
    with store.read() as tx:
        return catalog.app_state(tx)[1]


def nodes(store: Store, key: str | None = None) -> list[NodeInfo]:
    with store.read() as tx:
        peers, offers = leases.peers(tx), leases.offers(tx)
        if key is not None:
            job = find_job(tx, key).job
            peers = [peer for peer in peers if job in offers.get(peer.id, ())]
        running = Counter(holder for _, _, holder, _ in runs.owned(tx))
    return [
        NodeInfo(
            id=peer.id,
            alive=not peer.expired and store.backend.is_alive(peer.id, lease_expired=False),
            jobs=len(offers.get(peer.id, ())),
            running=running[peer.id],
        )
        for peer in sorted(peers)
    ]
