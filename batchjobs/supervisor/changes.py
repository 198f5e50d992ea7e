"""Every change to a run or a trigger, made in memory and then written together."""

from collections.abc import Iterable
from datetime import datetime

from batchjobs.jobs.stop import Stop
from batchjobs.model.events import EventKind
from batchjobs.model.info import RunState
from batchjobs.model.records import Progress, RunRecord, dice, new_id
from batchjobs.model.stored_jobs import JobRecord, TriggerRecord
from batchjobs.settings import JobSettings
from batchjobs.store import Transaction, catalog, history, positions, runs
from batchjobs.supervisor import rules
from batchjobs.triggers import Missed, Position, due


class Changes:
    """Works on jobs that were loaded in the transaction that `write` is given."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.finished: list[RunRecord] = []
        """Runs that ended here, skipped ones too."""
        self.left: list[RunRecord] = []
        """Runs that left their node unfinished."""
        self.events: list[tuple[EventKind, str, str | None]] = []
        self.announced: set[str] = set()
        """Jobs that other nodes must look at."""
        self._added: dict[str, RunRecord] = {}
        self._changed: dict[str, tuple[RunRecord, int]] = {}
        self._jobs: dict[str, JobRecord] = {}
        self.released: list[str] = []
        self._skips: list[RunRecord] = []
        self._triggers: dict[tuple[str | None, str, str], TriggerRecord] = {}
        # The two changes that nearly every run makes, which need not write the whole row.
        self._advanced: list[TriggerRecord] = []
        self._succeeded: list[TriggerRecord] = []
        self._litter: list[tuple[str, Progress | None]] = []

    def write(self, tx: Transaction) -> bool:
        """Returns whether there was anything to write."""
        triggers = self._triggers or self._advanced or self._succeeded
        if not (triggers or self._added or self._changed or self._jobs or self.announced):
            return False
        catalog.count_edit(tx)
        runs.add_skips(tx, self._skips)
        runs.add(tx, self._added.values())
        runs.save(tx, self._changed.values())
        positions.save(tx, self._triggers.values())
        positions.save_advances(tx, self._advanced)
        positions.save_successes(tx, self._succeeded)
        history.litter(tx, self._litter)
        runs.release_backlog(tx, self.released)
        catalog.save_jobs(tx, self._jobs.values())
        catalog.touch(tx, self.announced - self._jobs.keys())
        return True

    def edit(self, run: RunRecord) -> RunRecord:
        """Call it before altering a run, so that the write is fenced by the token as read."""
        if run.id not in self._added:
            self._changed.setdefault(run.id, (run, run.token))
        return run

    def edit_trigger(self, trigger: TriggerRecord) -> TriggerRecord:
        self._triggers[trigger.node, trigger.job, trigger.name] = trigger
        return trigger

    def edit_job(self, job: JobRecord) -> None:
        self._jobs[job.job] = job

    @property
    def jobs(self) -> list[JobRecord]:
        """Those whose own rows changed."""
        return list(self._jobs.values())

    @property
    def new_runs(self) -> list[RunRecord]:
        return list(self._added.values())

    def note(self, kind: EventKind, job: JobRecord, detail: str | None = None) -> None:
        self.events.append((kind, job.key, detail))

    def remove(self, job: JobRecord) -> None:
        """Runs in progress finish, and those that wait are cancelled."""
        job.removed, job.paused, job.cancelled = True, False, False
        self.edit_job(job)
        self.note(EventKind.JOB_REMOVED, job)
        for record in job.triggers.values():
            self.edit_trigger(record.retire())
        for run in list(job.runs):
            if run.state is not RunState.RUNNING or run.paused:
                self.cancel(job, run, rules.REMOVED)

    def remove_if_spent(self, job: JobRecord) -> None:
        if job.transient and not job.runs and not job.everywhere:
            triggers = [record for record in job.triggers.values() if record.spec is not None]
            if triggers and all(record.position.next_slot is None for record in triggers):
                self.remove(job)

    # New runs

    def claim(
        self, job: JobRecord, record: TriggerRecord, skip: str | None, max_queued: int
    ) -> None:
        """Move the trigger past now, leaving a run or a skip for each slot on the way."""
        trigger, oldest = record.trigger, record.position.next_slot or self.now
        misfired = self.now - oldest > trigger.misfire_threshold
        limit = max_queued if misfired else max(max_queued, job.max_unfinished)
        found = due(trigger, record.position, self.now, limit=limit)
        if record.node or record.skips or found.position.first_slot != record.position.first_slot:
            self.edit_trigger(record)
        else:
            self._advanced.append(record)
        record.position = found.position
        if (shared := record.shared) and _is_ahead(found.position, shared.position):
            origin = shared.position.first_slot
            self.edit_trigger(shared).position = found.position._replace(first_slot=origin)
        if found.missed:
            self._skip(
                job,
                record,
                found.missed,
                skip or (rules.MISFIRED if misfired else rules.QUEUE_FULL),
            )
        behind = bool(job.runs) and any(
            run.in_order and run.trigger == record.name for run in job.runs
        )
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

    def backfill(self, job: JobRecord, slots: Iterable[RunRecord]) -> None:
        self.announced.add(job.job)
        ahead = sum(run.in_order for run in job.runs)
        for position, run in enumerate(slots, ahead):
            # Two are in sight, so that the next can start in the transaction that ends one.
            run.in_order, run.backlog = True, position >= 2
            self._admit(job, run)

    def inherit(self, job: JobRecord, run: RunRecord) -> None:
        """Add a run that the dedup strategy has already let in, on an earlier leader."""
        self._added[run.id] = run
        job.runs.append(run)

    def _admit(self, job: JobRecord, run: RunRecord) -> None:
        if job.dedup == "replace" and not run.in_order:
            for earlier in [other for other in rules.rivals(job, run) if not other.in_order]:
                self.cancel(job, earlier, rules.REPLACED)
        if job.seen_by and job.dedup != "run-concurrent":
            for other in [other for other in job.runs if other.progress.adopted]:
                if other.state is RunState.RUNNING:
                    self.cancel(job, other, "a slot of the node that had adopted it fell due")
        self._added[run.id] = run
        job.runs.append(run)

    def _skip(self, job: JobRecord, record: TriggerRecord, slots: Missed, reason: str) -> None:
        if record.skip_run is None or record.skip_reason != reason:
            record.skip_run, record.skip_reason, record.skips = new_id(), reason, 0
        self.edit_trigger(record).skips += slots.count or 1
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
            ended_at=self.now,
        )
        self._skips.append(skipped)
        self.finished.append(skipped)

    # Runs that exist

    def start(self, job: JobRecord, run: RunRecord, node: str) -> None:
        self.edit(run)
        if job.everywhere and run.trigger is not None and run.node != node:
            run.progress.adopted = True
        run.state, run.reason, run.node = RunState.RUNNING, None, node
        run.token += 1
        if run.started_at is None:
            run.started_at, run.progress.hold_until = self.now, None
            if run.retry_of is None:
                run.previous_success = _previous_success(job, run)

    def end(self, job: JobRecord, run: RunRecord, outcome: Stop, progress: Progress) -> None:
        """Record how a run left its node."""
        self.edit(run)
        run.progress, run.traceback = progress, outcome.traceback
        if outcome.state.finished:
            self._finish(job, run, outcome.state, outcome.reason)
        else:
            self._interrupt(job, run, outcome.reason)
            self.left += [] if run.state.finished else [run]

    def take_from_dead(self, job: JobRecord, run: RunRecord, settings: JobSettings) -> None:
        progress = self.edit(run).progress
        progress.crashes += 1
        self.announced.add(job.job)
        if settings.recover == "no" and not progress.complete:
            self._finish(job, run, RunState.FAILED, 'its node died, and recover is "no"')
        elif progress.crashes > 2 * (settings.retries + 1) + 3:
            # More than a batch and its commit can account for, so another hook is the killer.
            self._finish(job, run, RunState.FAILED, "its process died every time that it resumed")
        else:
            self._interrupt(job, run, "its node died")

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
        if run.cancel or job.removed:
            self._finish(job, run, RunState.CANCELLED, run.cancel or rules.REMOVED)

    def _finish(self, job: JobRecord, run: RunRecord, state: RunState, reason: str | None) -> None:
        run.state, run.reason, run.ended_at = state, reason, self.now
        run.token += 1
        if run in job.runs:  # unless it was refused, or is in the backlog
            job.runs.remove(run)
        self.finished.append(run)
        if run.in_order and not run.backlog:
            self.released.append(job.job)
        if job.removed:
            self.announced.add(job.job)  # its node can let go of the code now
        if (plan := run.progress.plan) is not None:
            self._litter.append((plan, None if run.progress.total is None else run.progress))
        trigger = None if run.progress.adopted else job.triggers.get(run.trigger or "")
        if state is RunState.SUCCEEDED and trigger:
            best = max(run.scheduled_at, trigger.previous_success or run.scheduled_at)
            trigger.previous_success = best
            if trigger.node:
                self.edit_trigger(trigger)
            else:
                self._succeeded.append(trigger)


def _is_ahead(own: Position, shared: Position) -> bool:
    return not (own.last_slot and shared.last_slot) or own.last_slot > shared.last_slot


def _previous_success(job: JobRecord, run: RunRecord) -> datetime | None:
    """A run on demand has no trigger, so it sees the latest success of any."""
    if run.trigger in job.triggers:
        slot = job.triggers[run.trigger].previous_success
        return slot if slot and slot < run.scheduled_at else None
    slots = (t.previous_success for t in job.triggers.values())
    return max((slot for slot in slots if slot and slot < run.scheduled_at), default=None)
