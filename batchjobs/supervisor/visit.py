"""One transaction for whatever is due or finished: record ends, claim slots, start runs."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta

from batchjobs.errors import ScheduleError
from batchjobs.jobs.live_run import LiveRun
from batchjobs.model.info import RunState
from batchjobs.model.records import RunRecord
from batchjobs.store import Transaction, catalog
from batchjobs.store.catalog import JobRecord, TriggerRecord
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


class Visit:
    """Reads the jobs afresh and trusts nothing else, so it is safe to repeat and to race."""

    def __init__(
        self,
        node: Node,
        names: Collection[str],
        ended: Collection[LiveRun],
        room: int,
        deferred: Mapping[str, Deferred],
    ) -> None:
        self._node = node
        self.snapshot, self.definitions = node.roster()
        self._standby = not node.takes_work or node.lease.overdue
        self._placement = node.placement
        self._deferred_before = deferred
        self._busy_here = {run.record.job for run in ended}
        self.due: dict[str, Due] = {}
        self.waiting: dict[str, Place] = {}
        self.deferred: dict[str, Deferred] = {}
        self.left: list[RunRecord] = []
        """Runs that left this node, as recorded."""
        self.resumed: set[str] = set()
        with node.store.write() as tx:
            self.changes = Changes(node.clock.now())
            self._all_paused = catalog.app_state(tx)[1]
            self.jobs = self._load(tx, names)
            for run in ended:
                self._record_end(run)
            ours = [job for job in self.jobs.values() if self._is_ours(job)]
            for job in ours:
                self._claim(job)
                self.changes.remove_if_spent(job)
            self._start([entry for job in ours for entry in self._ready(job)], room)
            self.changes.write(tx)

    def verdict(self, job: JobRecord, subject: TriggerRecord | RunRecord) -> rules.Verdict:
        do_process = self.snapshot.jobs[job.job].settings.do_process
        conditions = rules.Conditions(do_process, self._all_paused, self._standby)
        return rules.verdict(conditions, job, subject)

    def _load(self, tx: Transaction, names: Collection[str]) -> dict[str, JobRecord]:
        node, jobs = self._node, catalog.load(tx, names)
        if on_all := [name for name, job in jobs.items() if job.everywhere and self._is_ours(job)]:
            for name, own in catalog.own_triggers_of(tx, node.id, on_all).items():
                members = self._placement.members
                jobs[name] = everywhere.as_seen_by(node.id, jobs[name], own, members, self.changes)
        return jobs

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
            if job and run.id == held.id and run.token == held.token:
                self.changes.end(job, run, live.outcome)
                self.left.append(run)
                return

    def _claim(self, job: JobRecord) -> None:
        max_queued, grace = self.snapshot.jobs[job.job].max_queued, self._grace(job)
        for record in self._triggers_by_turn(job):
            verdict = self.verdict(job, record)
            if verdict.action == "hold":
                continue
            if (slot := record.position.next_slot) and slot + grace <= self.changes.now:
                self.changes.claim(job, record, verdict.reason, max_queued)
                self._busy_here.add(job.job)
            if slot := record.position.next_slot:
                self._come_back(job, slot + grace, record.trigger.priority)

    def _triggers_by_turn(self, job: JobRecord) -> list[TriggerRecord]:
        records = [record for record in job.triggers.values() if record.position.next_slot]
        topic = f"schedule {job.job}"
        try:
            records.sort(key=lambda record: (record.position.next_slot, -record.trigger.priority))
        except ScheduleError as error:
            self._node.problems.report(topic, f"The stored schedule of {job.key}: {error}")
            return []
        self._node.problems.clear(topic)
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
        for place, job, _ in line[room:]:
            self.waiting.setdefault(job.job, place)
