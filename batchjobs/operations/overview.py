"""One short line for each job and each node, for a status page."""

from collections import Counter

from batchjobs.model.info import JobSummary, NodeInfo, RunState, job_state
from batchjobs.operations.lookup import find_job
from batchjobs.store import Store
from batchjobs.store.row_reader import RowReader
from batchjobs.store.tables import catalog, leases, overview, runs


def job_summaries(store: Store) -> list[JobSummary]:
    with store.read() as tx:
        rows, all_paused = overview.all_jobs(tx, last_runs=True), catalog.app_state(tx)[1]
        slots, unfinished = overview.slots(tx), overview.unfinished(tx)
        offers = leases.live_offers(tx, store.backend)
    offered = {job for offer in offers for job in offer}
    switched_on = {job for offer in offers for job, is_on in offer.items() if is_on}
    summaries = []
    for job, key, paused, cancelled, run_id, state, reason, started, ended in rows:
        running, waiting = unfinished.get(job, (0, 0))
        paused, upcoming = bool(paused or all_paused), slots.get(job, (None, None))[0]
        orphaned = bool(offered) and job not in offered
        summaries.append(
            JobSummary(
                key,
                job_state(cancelled=cancelled, running=running > 0, has_run=run_id is not None),
                paused,
                None if paused or cancelled or orphaned else RowReader().instant(upcoming),
                running,
                waiting,
                run_id,
                RowReader().value("state", RunState, state, None) if state else None,
                reason,
                RowReader().instant(ended or started),
                job in offered and job not in switched_on,
                orphaned,
            )
        )
    return summaries


def all_paused(store: Store) -> bool:
    with store.read() as tx:
        return catalog.app_state(tx)[1]


def nodes(store: Store, key: str | None = None) -> list[NodeInfo]:
    with store.read() as tx:
        peers, offers, problems = leases.peers(tx), leases.offers(tx), leases.problems(tx)
        alive = {peer.id for peer in leases.alive(tx, store.backend)}
        if key is not None:
            job = find_job(tx, key).job
            peers = [peer for peer in peers if offers.get(peer.id, {}).get(job)]
        running = Counter(holder for _, _, holder, _ in runs.owned(tx))
    return [
        NodeInfo(
            id=peer.id,
            alive=peer.id in alive,
            jobs=len(offers.get(peer.id, ())),
            running=running[peer.id],
            problems=problems.get(peer.id, []),
        )
        for peer in sorted(peers)
    ]


def neglect(store: Store) -> list[str]:
    """Why work would not start, in sentences: there is no node for it."""
    with store.read() as tx:
        alive, unfinished = leases.live_offers(tx, store.backend), overview.unfinished(tx)
        has_jobs = bool(catalog.keys(tx))
    offered = {job for offer in alive for job in offer}
    if not alive:
        return ["No node is alive, so nothing runs."]
    if has_jobs and not offered:
        return ["No node takes work, so nothing starts."]
    stranded = sorted(
        job for job, (_, waiting) in unfinished.items() if waiting and job not in offered
    )
    return [f"Runs of {job} wait, and no node offers to run it." for job in stranded[:20]]
