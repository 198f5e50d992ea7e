"""Between a job's record in the store and its state in the gate, which rules."""

from contextlib import suppress

from batchjobs.cluster.state import JobState, Slot, TriggerState
from batchjobs.errors import ScheduleError
from batchjobs.jobs.stop import DEPOSED
from batchjobs.model.records import RunRecord
from batchjobs.model.stored_jobs import JobRecord, TriggerRecord
from batchjobs.settings import JobSettings
from batchjobs.store import Transaction, runs
from batchjobs.supervisor.changes import Changes
from batchjobs.triggers import place, trigger_from_json

_DEPOSED = str(DEPOSED.reason)


def state_of(job: JobRecord) -> JobState:
    triggers = {
        name: TriggerState(
            spec=t.spec, position=t.position, previous_success=t.previous_success, paused=t.paused
        )
        for name, t in sorted(job.triggers.items())
    }
    slots = [
        Slot(run=run.id, trigger=run.trigger, at=run.scheduled_at, in_order=run.in_order)
        for run in job.runs
        if run.trigger is not None and not run.cancel
    ]
    return JobState(paused=job.paused, cancelled=job.cancelled, triggers=triggers, unfinished=slots)


def adopt(
    tx: Transaction, changes: Changes, job: JobRecord, state: JobState, settings: JobSettings
) -> None:
    """Go on from where the last leader stopped."""
    owed = [slot for slot in state.unfinished if not _was_finished(runs.get(tx, slot.run))]
    for run in list(job.runs):
        if run.trigger is not None:
            changes.cancel(job, run, _DEPOSED)
        elif run.paused and not state.paused:
            changes.edit(run).paused = False
    if (job.paused, job.cancelled) != (state.paused, state.cancelled):
        job.paused, job.cancelled = state.paused, state.cancelled
        changes.edit_job(job)
    for name, theirs in state.triggers.items():
        _adopt_trigger(changes, job, name, theirs)
    for slot in owed:
        run = _run_for(job, slot)
        changes.inherit(job, run)
        if settings.recover == "no":
            changes.cancel(job, run, 'an earlier leader may have begun it, and recover is "no"')


def _was_finished(run: RunRecord | None) -> bool:
    """By this node, which then could not tell the gate."""
    return run is not None and run.state.finished and run.reason != _DEPOSED


def _adopt_trigger(changes: Changes, job: JobRecord, name: str, theirs: TriggerState) -> None:
    # One that this node lacks is kept as retired, so that the gate does not forget its last slot.
    record = job.triggers.setdefault(name, TriggerRecord(job.job, name, None, theirs.position))
    changes.edit_trigger(record)
    # Even if that is a step back: a claim that never reached the gate never ran.
    record.position, record.paused = theirs.position, theirs.paused
    successes = record.previous_success, theirs.previous_success
    record.previous_success = max(filter(None, successes), default=None)
    if record.spec is None:
        record.retire()
    elif record.spec != theirs.spec:
        was = None
        with suppress(ScheduleError):  # a newer release wrote it
            was = trigger_from_json(theirs.spec) if theirs.spec else None
        record.position = place(record.trigger, changes.now, theirs.position, was)


def _run_for(job: JobRecord, slot: Slot) -> RunRecord:
    run = RunRecord(
        job=job.job,
        key=job.key,
        trigger=slot.trigger,
        scheduled_at=slot.at,
        zone=job.zone,
        in_order=slot.in_order,
        paused=job.paused,
    )
    if job.has_trigger(slot.trigger):
        trigger = job.triggers[slot.trigger].trigger
        run.zone, run.priority = trigger.zone, trigger.priority
    return run
