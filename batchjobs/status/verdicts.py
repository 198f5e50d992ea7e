"""What counts as a problem, and the one word for how a job is doing."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from batchjobs.executors.places import MAX_HUNG
from batchjobs.model import Health, JobState, JobSummary, RunState
from batchjobs.runs.steps import Place
from batchjobs.status import overview, thresholds
from batchjobs.status.thresholds import OVERDUE
from batchjobs.store import Store, catalog, leases
from batchjobs.store.tables.overview import unfinished
from batchjobs.supervisor.messages import Backlog
from batchjobs.supervisor.node import Node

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


def health(node: Node) -> Health:
    """Judges a node from memory alone, so that it answers when the store does not."""
    return Health(list(dict.fromkeys(_problems(node))))


def _problems(node: Node) -> Iterator[str]:
    if node.is_stopping:
        yield "The scheduler is shut down."
        return
    yield from node.problems.current()
    framework = node.snapshot.framework
    if framework.datacenter and not framework.active_datacenter:
        yield "Nothing runs, as datacenter is set and active-datacenter is not. Set it."
    if node.store.trouble:
        yield node.store.trouble
    if node.lease.was_taken and node.lease.overdue:
        yield "The lease is overdue, so no batch starts. The store may be stalled."
    backlog = node.post.latest(Backlog)
    if backlog.next_due and node.clock.now() - backlog.next_due > thresholds.UNCLAIMED:
        yield f"A slot that was due at {backlog.next_due} is still unclaimed."
    if (since := backlog.crowded_since) is not None:
        waited = node.clock.uptime() - since
        if backlog.skips_in_line >= thresholds.IDLE_SKIPS or waited > thresholds.CROWDED:
            yield (
                f"Runs cannot start, as max-concurrent-runs ({framework.max_concurrent_runs}) is "
                "reached and none is ending. Raise it, cancel runs, or set run-timeout."
            )
    for run in node.live.all():
        if run.state.place is Place.WORKER and (trouble := run.executor.trouble):
            yield node.snapshot.redact(trouble)
        if (down := run.record.progress.outage_since) and not run.state.hold:
            why = run.record.progress.held_for or "an outage"
            yield f"{run.record.key}: run {run.record.id} has waited since {down:%F %T}Z for {why}"
        resting = run.state.hold or all(worker.lane.is_pacing for worker in list(run.workers))
        if run.state.pulse.skips_since >= thresholds.IDLE_SKIPS and not resting:
            yield (
                f"{run.record.key}: {run.state.pulse.skips_since} slots were skipped behind "
                f"run {run.record.id}, which makes no progress. "
                "Cancel it, or set process-timeout or run-timeout."
            )
    for job, count in node.places.hung.items():
        if count >= MAX_HUNG:
            yield (
                f"{job}: {count} timed-out threads still hang, so it starts no more batches. "
                "Give its calls timeouts of their own, and restart."
            )
