"""What each job and each node is doing, as the store shows it."""

from collections import Counter
from typing import Any

from batchjobs.model import JobSummary, NodeInfo, RunState, job_state
from batchjobs.store import Store, Transaction, catalog, leases, overview, runs
from batchjobs.store.row_reader import RowReader


class JobFacts:
    """What it takes, beside a job's own row, to say what the job is doing."""

    def __init__(self, tx: Transaction, only: str | None = None) -> None:
        self.slots, self.unfinished = overview.slots(tx, only), overview.unfinished(tx, only)
        self._all_paused, offers = catalog.app_state(tx).paused, leases.live_offers(tx)
        self._offered = set().union(*offers)
        self._switched_on = {job for offer in offers for job, is_on in offer.items() if is_on}
        self._read = RowReader()

    def next_slot(self, row: Any) -> int | None:
        is_held = row.paused or row.cancelled or self._all_paused or self._is_orphaned(row.job)
        slots = self.slots.get(row.job)
        return slots.next_slot if slots and not is_held else None

    def summary(self, row: Any) -> JobSummary:
        running, waiting = self.unfinished.get(row.job, (0, 0))
        return JobSummary(
            row.key,
            job_state(cancelled=row.cancelled, running=running > 0, has_run=row.id is not None),
            bool(row.paused or self._all_paused),
            self._read.instant(self.next_slot(row)),
            running,
            waiting,
            row.id,
            self._read.value("state", RunState, row.state, None) if row.state else None,
            row.reason,
            self._read.instant(row.ended_at or row.started_at),
            row.job in self._offered and row.job not in self._switched_on,
            self._is_orphaned(row.job),
        )

    def _is_orphaned(self, job: str) -> bool:
        return bool(self._offered) and job not in self._offered


def job_summaries(store: Store, only: str | None = None) -> list[JobSummary]:
    with store.read() as tx:
        facts, rows = JobFacts(tx, only), overview.jobs_with_last_runs(tx, only)
    return list(map(facts.summary, rows))


def nodes(store: Store, offering: str | None = None) -> list[NodeInfo]:
    """All, or those that offer to run the job with this normal key."""
    with store.read() as tx:
        peers, offers, problems = leases.peers(tx), leases.offers(tx), leases.problems(tx)
        running = Counter(run.node for run in runs.owned(tx))
    return [
        NodeInfo(
            id=peer.id,
            alive=peer.liveness is leases.Liveness.ALIVE,
            jobs=len(offers.get(peer.id, ())),
            running=running[peer.id],
            problems=problems.get(peer.id, []),
        )
        for peer in sorted(peers)
        if offering is None or offers.get(peer.id, {}).get(offering)
    ]
