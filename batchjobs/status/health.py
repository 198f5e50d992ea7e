"""Judges a node from memory alone, so that it answers when the store does not."""

from collections.abc import Iterator

from batchjobs.executors.places import MAX_HUNG
from batchjobs.model.info import Health
from batchjobs.runs.steps import Place
from batchjobs.status import thresholds
from batchjobs.supervisor.messages import Backlog
from batchjobs.supervisor.node import Node


def health(node: Node) -> Health:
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
