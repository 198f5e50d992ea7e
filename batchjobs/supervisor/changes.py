"""Every change to a run or a trigger, made in memory and then written together."""

from datetime import datetime

from batchjobs.model.info import RunState
from batchjobs.model.records import Progress, RunRecord, new_id
from batchjobs.store import Transaction, catalog, history, runs
from batchjobs.store.catalog import JobRecord, TriggerRecord
from batchjobs.supervisor import rules
from batchjobs.triggers import Missed, due


class Changes:
    """Works on jobs that were loaded in the transaction that `write` is given."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.finished: list[RunRecord] = []
        """Runs that ended here, skipped ones too."""
        self.announced: set[str] = set()
        """Jobs that other nodes must look at."""
        self._added: dict[str, RunRecord] = {}
        self._changed: dict[str, tuple[RunRecord, int]] = {}
        self._skips: list[RunRecord] = []
        self._triggers: dict[tuple[str, str], TriggerRecord] = {}
        self._litter: list[tuple[str, Progress | None]] = []

    def write(self, tx: Transaction) -> None:
        runs.add_skips(tx, self._skips)
        runs.add(tx, self._added.values())
        runs.save(tx, self._changed.values())
        catalog.save_triggers(tx, self._triggers.values())
        history.litter(tx, self._litter)
        catalog.touch(tx, self.announced)

    def edit(self, run: RunRecord) -> RunRecord:
        """Call it before altering a run, so that the write is fenced by the token as read."""
        if run.id not in self._added:
            self._changed.setdefault(run.id, (run, run.token))
        return run

    def edit_trigger(self, trigger: TriggerRecord) -> TriggerRecord:
        self._triggers[trigger.job, trigger.name] = trigger
        return trigger

    # New runs

    def claim(self, job: JobRecord, record: TriggerRecord, skip: str | None, limit: int) -> None:
        """Move the trigger past now, leaving a run or a skip for each slot on the way."""
        trigger = record.trigger
        found = due(trigger, record.position, self.now, limit=limit)
        self.edit_trigger(record).position = found.position
        if found.missed:
            self._skip(job, record, found.missed, skip or rules.MISFIRED)
        behind = any(run.in_order and run.trigger == record.name for run in job.runs)
        in_order = found.catching_up or (behind and trigger.misfire == "fire-all")
        for slot in found.slots:
            run = RunRecord(
                job=job.job,
                key=job.key,
                trigger=record.name,
                scheduled_at=slot,
                zone=trigger.zone,
                priority=trigger.priority,
                in_order=in_order,
            )
            reason = skip or rules.refusal(job, run)
            if in_order and len(job.runs) > limit:
                reason = reason or rules.QUEUE_FULL
            elif not in_order and job.dedup == "drop" and slot != found.slots[-1]:
                reason = reason or rules.OVERTAKEN
            if reason:
                self._skip(job, record, Missed(slot, slot, 1), reason)
            else:
                record.skip_run, record.skip_reason, record.skips = None, None, 0
                self._admit(job, run)

    def request(self, job: JobRecord, run: RunRecord) -> None:
        """Add a run on demand, or the record of its refusal."""
        self.announced.add(job.job)
        if reason := rules.refusal(job, run):
            self._added[run.id] = run
            self._finish(job, run, RunState.SKIPPED, reason)
        else:
            self._admit(job, run)

    def _admit(self, job: JobRecord, run: RunRecord) -> None:
        if job.dedup == "replace" and not run.in_order:
            for earlier in [earlier for earlier in job.runs if not earlier.in_order]:
                self.cancel(job, earlier, rules.REPLACED)
        self._added[run.id] = run
        job.runs.append(run)

    def _skip(self, job: JobRecord, record: TriggerRecord, slots: Missed, reason: str) -> None:
        if record.skip_run is None or record.skip_reason != reason:
            record.skip_run, record.skip_reason, record.skips = new_id(), reason, 0
        record.skips += slots.count or 1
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
            ended_at=self.now,
        )
        self._skips.append(skipped)
        self.finished.append(skipped)

    # Runs that exist

    def start(self, job: JobRecord, run: RunRecord, node: str) -> None:
        self.edit(run)
        run.state, run.reason, run.node = RunState.RUNNING, None, node
        run.token += 1
        if run.started_at is None:
            run.started_at = self.now
            if run.retry_of is None:
                run.previous_success = _previous_success(job, run)

    def end(self, job: JobRecord, run: RunRecord, outcome: RunRecord) -> None:
        """Record how a run left its node."""
        self.edit(run)
        run.progress, run.traceback = outcome.progress, outcome.traceback
        if outcome.state.finished:
            self._finish(job, run, outcome.state, outcome.reason)
        else:
            self._interrupt(job, run, outcome.reason)

    def take_from_dead(self, job: JobRecord, run: RunRecord, *, recover: bool) -> None:
        self.edit(run).progress.crashes += 1
        if recover:
            self._interrupt(job, run, "its node died")
        else:
            self._finish(job, run, RunState.FAILED, 'its node died, and recover is "no"')
            self.announced.add(job.job)

    def cancel(self, job: JobRecord, run: RunRecord, reason: str) -> None:
        self.edit(run)
        self.announced.add(job.job)
        if run.state is RunState.RUNNING:
            run.cancel = run.cancel or reason
        else:
            self._finish(job, run, RunState.CANCELLED, reason)

    def _interrupt(self, job: JobRecord, run: RunRecord, reason: str | None) -> None:
        self.announced.add(job.job)
        run.state, run.reason = RunState.INTERRUPTED, reason
        run.token += 1
        if run.cancel:
            self._finish(job, run, RunState.CANCELLED, run.cancel)

    def _finish(self, job: JobRecord, run: RunRecord, state: RunState, reason: str | None) -> None:
        run.state, run.reason, run.ended_at = state, reason, self.now
        run.token += 1
        job.runs[:] = [other for other in job.runs if other is not run]
        self.finished.append(run)
        if (plan := run.progress.plan) is not None:
            self._litter.append((plan, None if run.progress.total is None else run.progress))
        if state is RunState.SUCCEEDED and (trigger := job.triggers.get(run.trigger or "")):
            best = max(run.scheduled_at, trigger.previous_success or run.scheduled_at)
            self.edit_trigger(trigger).previous_success = best


def _previous_success(job: JobRecord, run: RunRecord) -> datetime | None:
    """A run on demand has no trigger, so it sees the latest success of any."""
    slots = (t.previous_success for t in job.triggers.values() if run.trigger in (None, t.name))
    return max((slot for slot in slots if slot and slot < run.scheduled_at), default=None)
