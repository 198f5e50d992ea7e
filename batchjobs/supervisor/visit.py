"""One transaction for whatever is due or finished: record ends, claim slots, start runs."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta

from batchjobs.errors import ScheduleError
from batchjobs.jobs.live_run import LiveRun
from batchjobs.model.info import RunState
from batchjobs.model.records import RunRecord
from batchjobs.model.stored_jobs import JobRecord, TriggerRecord
from batchjobs.store import Transaction, catalog, positions
from batchjobs.store.job_cache import JobCache
from batchjobs.supervisor import everywhere, placement, rules
from batchjobs.supervisor.changes import Changes
from batchjobs.supervisor.node import Node

Due = tuple[datetime, int]
"""When a job next needs a visit, and its priority negated."""
Place = tuple[int, datetime]
"""A waiting run's place in the line for capacity."""
Deferred = dict[str, datetime]
"""Runs that were left to a job's preferred node, and since when."""

_AT_ONCE = timedelta(0)
_SOON = timedelta(hours=1)


class Visit:
    """Goes by the jobs as stored and by nothing else, so it is safe to repeat and to race."""

    def __init__(
        self,
        node: Node,
        names: Collection[str],
        ended: Collection[LiveRun],
        room: int,
        moment: datetime,
        deferred: Mapping[str, Deferred],
        cache: JobCache,
    ) -> None:
        """A `moment` that is just ahead is waited for before the commit, so nothing is early."""
        self._node = node
        self.snapshot, self.definitions = node.roster()
        self._unpublished = node.unpublished
        self._placement = node.placement
        self._has_barriers = self.snapshot.framework.has_barriers
        self._deferred_before = deferred
        self._busy_here = {run.record.job for run in ended}
        self.due: dict[str, Due] = {}
        self.waiting: dict[str, Place] = {}
        self.deferred: dict[str, Deferred] = {}
        self.left: list[RunRecord] = []
        """Runs that left this node, as recorded."""
        self.resumed: set[str] = set()
        with node.store.write() as tx:
            # In here, where no other node can be giving this one up for dead.
            standby = not node.is_willing or node.lease.overdue
            now = node.clock.now()
            self.changes = Changes(moment if now < moment <= now + node.clock.lead else now)
            _, all_paused, edits = catalog.app_state_and_edits(tx)
            self._usual = rules.Conditions(True, all_paused, standby)
            self.jobs = cache.take(tx, names, edits)
            self._see_own_triggers(tx)
            for run in ended:
                self._record_end(run)
            ours = [job for job in self.jobs.values() if self._is_ours(job)]
            for job in ours:
                self._claim(job)
                self.changes.remove_if_spent(job)
            self._start([entry for job in ours if job.runs for entry in self._ready(job)], room)
            edits += self.changes.write(tx)
            node.clock.reach(self.changes.now)
        cache.put_back(self._worth_keeping(ours), edits)

    def verdict(self, job: JobRecord, subject: TriggerRecord | RunRecord) -> rules.Verdict:
        name, conditions = job.job, self._usual
        unsettled = self.snapshot.obstacle(name)
        if unsettled or name in self._unpublished:
            conditions = conditions._replace(unsettled=unsettled or rules.UNPUBLISHED)
        if not self.snapshot.jobs[name].settings.do_process:
            others_run = name in self._placement.others_run
            conditions = conditions._replace(do_process=False, others_run=others_run)
        if self._has_barriers:
            run = subject if isinstance(subject, RunRecord) else None
            conditions = conditions._replace(barrier=self._node.barrier(name, run))
        return rules.verdict(conditions, job, subject)

    def _see_own_triggers(self, tx: Transaction) -> None:
        node, jobs = self._node, self.jobs
        if on_all := [name for name, job in jobs.items() if job.everywhere and self._is_ours(job)]:
            for name, own in positions.of_node(tx, node.id, on_all).items():
                members = self._placement.members
                jobs[name] = everywhere.as_seen_by(node.id, jobs[name], own, members, self.changes)

    def _is_ours(self, job: JobRecord) -> bool:
        """Not while our idea of it is out of date; the keeper is about to bring the new one."""
        ours = self.definitions.get(job.job)
        return ours is not None and ours.stored == job.definition and not job.removed

    def _grace(self, job: JobRecord) -> timedelta:
        elsewhere = job.job in self._placement.elsewhere and not job.everywhere
        return placement.GRACE if elsewhere else _AT_ONCE

    def _come_back(self, job: JobRecord, at: datetime, priority: int) -> None:
        due = at, -priority
        self.due[job.job] = min(due, self.due.get(job.job, due))

    def _record_end(self, live: LiveRun) -> None:
        assert live.outcome is not None
        job, held = self.jobs.get(live.record.job), live.record
        for run in job.runs if job else ():
            if job and run.id == held.id and run.token == live.token:
                self.changes.end(job, run, live.outcome, held.progress)
                self.left.append(run)
                return

    def _claim(self, job: JobRecord) -> None:
        grace = self._grace(job)
        for record in self._triggers_by_turn(job):
            if (slot := record.position.next_slot) and slot + grace <= self.changes.now:
                verdict = self.verdict(job, record)
                if verdict.action == "hold":
                    continue
                max_queued = self.snapshot.jobs[job.job].max_queued
                self.changes.claim(job, record, verdict.reason, max_queued)
                self._busy_here.add(job.job)
            if slot := record.position.next_slot:
                self._come_back(job, slot + grace, record.trigger.priority)

    def _triggers_by_turn(self, job: JobRecord) -> list[TriggerRecord]:
        records = [record for record in job.triggers.values() if record.position.next_slot]
        try:
            records.sort(key=_turn)
        except ScheduleError as error:
            text = f"The stored schedule of {job.key}: {error}"
            self._node.problems.report(f"schedule {job.job}", text)
            return []
        if self._node.problems:
            self._node.problems.clear(f"schedule {job.job}")
        return records

    def _ready(self, job: JobRecord) -> Iterator[tuple[Place, JobRecord, RunRecord]]:
        now = self.changes.now
        for run in rules.startable(job):
            if self.verdict(job, run) is not rules.GO:
                continue
            start_at = (run.started_at is None and run.progress.hold_until) or now  # jitter
            if (grace := self._grace(job)) and job.job not in self._busy_here:
                since = self._deferred_before.get(job.job, {}).get(run.id, start_at)
                self.deferred.setdefault(job.job, {})[run.id] = since
                start_at = since + grace
            if start_at > now:
                self._come_back(job, start_at, run.priority)
            else:
                yield (-run.priority, run.scheduled_at), job, run

    def _start(self, line: list[tuple[Place, JobRecord, RunRecord]], room: int) -> None:
        line.sort(key=lambda entry: entry[0])
        for _, job, run in line[:room]:
            if run.state is RunState.INTERRUPTED:
                self.resumed.add(run.id)
            self.changes.start(job, run, self._node.id)
            self._node.in_doubt = True
        for place, job, _ in line[room:]:
            self.waiting.setdefault(job.job, place)

    def _worth_keeping(self, jobs: list[JobRecord]) -> Iterator[JobRecord]:
        soon = self.changes.now + _SOON
        for job in jobs:
            # A run that leaves the backlog does so in the store alone.
            is_whole = not (job.everywhere or job.removed or job.job in self.changes.released)
            due = self.due.get(job.job)
            if is_whole and (job.runs or due is None or due[0] < soon):
                yield job


def _turn(record: TriggerRecord) -> tuple[datetime | None, int]:
    return record.position.next_slot, -record.trigger.priority
