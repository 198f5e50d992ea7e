"""What counts as a problem, and the one word for how a job is doing."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from batchjobs.model.info import JobState, JobSummary, RunState
from batchjobs.status import overview
from batchjobs.status.thresholds import OVERDUE
from batchjobs.store import Store
from batchjobs.store.tables import catalog, leases
from batchjobs.store.tables.overview import unfinished

_MOST_STRANDED = 20


class Standstill(StrEnum):
    NO_NODE = "No node is alive, so nothing runs."
    NO_WORKER = "No node takes work, so nothing starts."


class Stranded(NamedTuple):
    job: str

    def __str__(self) -> str:
        return f"Runs of {self.job} wait, and no node offers to run it."


class Condition(StrEnum):
    """Never "completed", which reads as a success."""

    ORPHANED = "no node"
    OFF = "off"
    CANCELLING = "cancelled"
    STOPPED = "stopped"
    PAUSED = "paused"
    OVERDUE = "overdue"
    RUNNING = "started"
    FAILING = "failing"
    IDLE = "idle"
    NEW = "new"


class Status:
    """A whole application: its jobs, its nodes, and which of them are problems."""

    def __init__(self, store: Store, now: datetime, *, is_follower: bool = False) -> None:
        self.now, self.jobs, self.nodes = now, overview.job_summaries(store), overview.nodes(store)
        # A follower with a store of its own is meant to be idle.
        self.neglect = [] if is_follower else neglect(store)
        self.lost = [node for node in self.nodes if node.running and not node.alive]
        self.troubled = [node for node in self.nodes if node.alive and node.problems]
        self.failing = [job for job in self.jobs if is_failing(job)]
        self.overdue = [job for job in self.jobs if is_overdue(job, now)]


def neglect(store: Store) -> list[Standstill | Stranded]:
    """Why work would not start: there is no node for it."""
    with store.read() as tx:
        offers, counts, has_jobs = leases.live_offers(tx), unfinished(tx), bool(catalog.keys(tx))
    offered = set().union(*offers)
    if not offers:
        return [Standstill.NO_NODE]
    if has_jobs and not offered:
        return [Standstill.NO_WORKER]
    jobs = sorted(job for job, (_, waiting) in counts.items() if waiting and job not in offered)
    return [Stranded(job) for job in jobs[:_MOST_STRANDED]]


def is_failing(job: JobSummary) -> bool:
    return job.last_run_state is RunState.FAILED and not job.orphaned


def is_overdue(job: JobSummary, now: datetime) -> bool:
    return job.next_run is not None and now - job.next_run > OVERDUE


def is_halted(job: JobSummary) -> bool:
    return job.paused or job.state in (JobState.CANCELLED, JobState.STOPPED)


def condition(job: JobSummary, now: datetime) -> Condition:
    """The first that holds."""
    holds = {
        Condition.ORPHANED: job.orphaned,
        Condition.OFF: job.switched_off,
        Condition.CANCELLING: job.state is JobState.CANCELLED,
        Condition.STOPPED: job.state is JobState.STOPPED,
        Condition.PAUSED: job.paused,
        Condition.OVERDUE: is_overdue(job, now),
        Condition.RUNNING: job.running,
        Condition.FAILING: is_failing(job),
        Condition.IDLE: job.last_run_id,
    }
    return next(filter(holds.get, holds), Condition.NEW)
