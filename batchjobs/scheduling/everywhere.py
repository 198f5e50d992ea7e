"""`run-on = "all"`: each node follows the job's triggers with a position of its own."""

import dataclasses
from collections.abc import Collection
from datetime import datetime

from batchjobs.model import JobRecord, RunState, TriggerRecord
from batchjobs.scheduling.changes import Changes
from batchjobs.triggers import Position, place


def as_seen_by(
    node: str,
    job: JobRecord,
    own: dict[str, TriggerRecord],
    members: Collection[str],
    changes: Changes,
) -> JobRecord:
    """The job with this node's triggers, and without the runs that are other live nodes'."""
    triggers = dict(job.triggers)
    for name, shared in job.triggers.items():
        if shared.spec is not None:
            triggers[name] = _following(node, shared, own.get(name), changes)
    runs = [
        run
        for run in job.runs
        if run.node == node
        or run.state is RunState.INTERRUPTED
        or (run.state is RunState.QUEUED and run.node not in members)
    ]
    return dataclasses.replace(job, triggers=triggers, runs=runs, seen_by=node)


def _following(
    node: str, shared: TriggerRecord, own: TriggerRecord | None, changes: Changes
) -> TriggerRecord:
    if own is None:
        own = TriggerRecord(shared.job, shared.name, shared.spec, _joining(shared, changes.now))
        own.node = node
        changes.edit_trigger(own)
    elif own.spec != shared.spec:
        own.position = place(shared.trigger, changes.now, own.position, own.trigger)
        changes.edit_trigger(own).spec = shared.spec
    own.paused, own.added, own.data, own.shared = shared.paused, shared.added, shared.data, shared
    return own


def _joining(shared: TriggerRecord, now: datetime) -> Position:
    """A node owes no slots from before it existed; but what begins at once does so on each."""
    trigger, (origin, _, upcoming, _) = shared.trigger, shared.position
    afresh = place(trigger, now)
    if afresh.next_slot == now:
        return afresh
    if upcoming is not None and upcoming >= now - trigger.misfire_threshold:
        return shared.position
    return place(trigger, now, Position(origin, now - trigger.misfire_threshold, None, 0))
