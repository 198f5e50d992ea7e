"""How slots and requests become runs, or skips."""

from collections.abc import Iterable

from batchjobs.model import JobRecord, Reason, RunRecord, RunState, TriggerRecord, dice, new_id
from batchjobs.scheduling import rules, transitions
from batchjobs.scheduling.changes import Changes
from batchjobs.triggers import Missed, Position, due


def claim(
    changes: Changes, job: JobRecord, record: TriggerRecord, skip: str | None, max_queued: int
) -> None:
    """Move the trigger past now, leaving a run or a skip for each slot on the way."""
    trigger, oldest = record.trigger, record.position.next_slot or changes.now
    misfired = changes.now - oldest > trigger.misfire_threshold
    limit = max_queued if misfired else max(max_queued, job.max_unfinished)
    found = due(trigger, record.position, changes.now, limit=limit)
    if record.node or record.skips or found.position.first_slot != record.position.first_slot:
        changes.edit_trigger(record)
    else:
        changes.advanced.append(record)
    record.position = found.position
    if (shared := record.shared) and _is_ahead(found.position, shared.position):
        origin = shared.position.first_slot
        changes.edit_trigger(shared).position = found.position._replace(first_slot=origin)
    if found.missed:
        why = skip or (Reason.MISFIRED if misfired else Reason.QUEUE_FULL)
        _skip(changes, job, record, found.missed, why)
    behind = bool(job.runs) and any(run.in_order and run.trigger == record.name for run in job.runs)
    # Or a short outage would cost `fire-all` slots that a long one does not.
    crowded = len(found.slots) > 1 and job.dedup in ("drop", "replace")
    in_order = found.catching_up or ((behind or crowded) and trigger.misfire_rule == "fire-all")
    for slot in found.slots:
        run = RunRecord(
            job=job.job,
            key=job.key,
            trigger=record.name,
            scheduled_at=slot,
            zone=trigger.zone,
            priority=trigger.priority,
            in_order=in_order,
            node=record.node,
        )
        if trigger.jitter:
            run.progress.hold_until = slot + trigger.jitter * dice.random()
        reason = skip or rules.refusal(job, run)
        if in_order and len(job.runs) > max_queued:
            reason = reason or Reason.QUEUE_FULL
        elif not in_order and job.dedup == "drop" and slot != found.slots[-1]:
            reason = reason or Reason.OVERTAKEN
        if reason:
            _skip(changes, job, record, Missed(slot, slot, 1), reason)
        else:
            record.skip_run, record.skip_reason, record.skips = None, None, 0
            _admit(changes, job, run)


def request(changes: Changes, job: JobRecord, run: RunRecord) -> None:
    """Add a run on demand, or the record of its refusal."""
    changes.announced.add(job.job)
    if reason := rules.refusal(job, run):
        changes.added[run.id] = run
        transitions.finish(changes, job, run, RunState.SKIPPED, reason)
    else:
        _admit(changes, job, run)


def backfill(changes: Changes, job: JobRecord, slots: Iterable[RunRecord]) -> None:
    changes.announced.add(job.job)
    ahead = sum(run.in_order for run in job.runs)
    for position, run in enumerate(slots, ahead):
        # Two are in sight, so that the next can start in the transaction that ends one.
        run.in_order, run.backlog = True, position >= 2
        _admit(changes, job, run)


def _admit(changes: Changes, job: JobRecord, run: RunRecord) -> None:
    if job.dedup == "replace" and not run.in_order:
        for earlier in [other for other in rules.rivals(job, run) if not other.in_order]:
            transitions.cancel(changes, job, earlier, Reason.REPLACED)
    if job.seen_by and job.dedup != "run-concurrent":
        reason = "a slot of the node that had adopted it fell due"
        for other in [other for other in job.runs if other.progress.adopted]:
            if other.state is RunState.RUNNING:
                transitions.cancel(changes, job, other, reason)
    changes.add(job, run)


def _skip(
    changes: Changes, job: JobRecord, record: TriggerRecord, slots: Missed, reason: str
) -> None:
    if record.skip_run is None or record.skip_reason is not reason:
        record.skip_run, record.skip_reason, record.skips = new_id(), reason, 0
    changes.edit_trigger(record).skips += slots.count or 1
    skipped = RunRecord(
        id=record.skip_run,
        job=job.job,
        key=job.key,
        state=RunState.SKIPPED,
        reason=reason,
        trigger=record.name,
        scheduled_at=slots.first,
        zone=record.trigger.zone,
        slots=slots.count,
        last_slot=slots.last,
        node=record.node,
        ended_at=changes.now,
    )
    changes.skips.append(skipped)
    changes.finished.append(skipped)


def _is_ahead(own: Position, shared: Position) -> bool:
    return not (own.last_slot and shared.last_slot) or own.last_slot > shared.last_slot
