"""Judges a node from memory alone, so that it answers when the store does not."""

from collections.abc import Iterator
from datetime import timedelta

from batchjobs.model.info import Health
from batchjobs.supervisor.host import MAX_ABANDONED
from batchjobs.supervisor.node import Node

_UNCLAIMED_TOO_LONG = timedelta(seconds=10)
_CROWDED_TOO_LONG = timedelta(minutes=1)
_IDLE_SKIPS_TOO_MANY = 2


def health(node: Node) -> Health:
    return Health(list(dict.fromkeys(_problems(node))))


def _problems(node: Node) -> Iterator[str]:
    if node.stopping:
        yield "The scheduler is shut down."
        return
    yield from node.problems.current()
    framework = node.snapshot.framework
    if framework.datacenter and not framework.active_datacenter:
        yield "Nothing runs, as datacenter is set and active-datacenter is not. Set it."
    if node.store.trouble:
        yield node.store.trouble
    if node.keeper.ref is not None and node.lease.overdue:
        yield "The lease is overdue, so no batch starts. The store may be stalled."
    if node.next_due and node.clock.now() - node.next_due > _UNCLAIMED_TOO_LONG:
        yield f"A slot that was due at {node.next_due} is still unclaimed."
    if (since := node.crowded_since) is not None:
        waited = node.clock.uptime() - max(
            [since, *(run.progressed_at for run in node.live_runs())]
        )
        if node.starved or waited > _CROWDED_TOO_LONG:
            yield (
                f"Runs cannot start, as max-concurrent-runs ({framework.max_concurrent_runs}) is "
                "reached and none is ending. Raise it, cancel runs, or set run-timeout."
            )
    for run in node.live_runs():
        if run.executor != "thread" and (trouble := node.host.executor(run).trouble):
            yield node.redact(trouble)
        resting = run.hold or all(worker.waiting == "pausing" for worker in list(run.workers))
        if run.idle_skips >= _IDLE_SKIPS_TOO_MANY and not resting:
            yield (
                f"{run.record.key}: {run.idle_skips} slots were skipped behind "
                f"run {run.record.id}, which makes no progress. "
                "Cancel it, or set process-timeout or run-timeout."
            )
    for job, count in node.host.abandoned.copy().items():
        if count >= MAX_ABANDONED:
            yield (
                f"{job}: {count} timed-out threads still hang, so it starts no more batches. "
                "Give its calls timeouts of their own, and restart."
            )
