"""One transaction for whatever is due or finished: record ends, claim slots, start runs."""

from collections.abc import Collection, Iterable
from datetime import datetime

from batchjobs.errors import ScheduleError
from batchjobs.jobs.live_run import LiveRun
from batchjobs.model.info import RunState
from batchjobs.model.records import RunRecord
from batchjobs.store import catalog
from batchjobs.store.catalog import JobRecord
from batchjobs.supervisor import rules
from batchjobs.supervisor.changes import Changes
from batchjobs.supervisor.node import Node

Due = tuple[datetime, int]
"""A job's next slot, and its priority negated."""
Place = tuple[int, datetime]
"""A waiting run's place in the line for capacity."""


class Visit:
    """Reads the jobs afresh and trusts nothing else, so it is safe to repeat and to race."""

    def __init__(self, node: Node, names: Collection[str], ended: Iterable[LiveRun], room: int):
        self._node = node
        self._snapshot = node.snapshot
        self._standby = node.standby or node.stopping or node.lease.overdue
        self.due: dict[str, Due] = {}
        self.waiting: dict[str, Place] = {}
        self.left: list[RunRecord] = []
        """Runs that left this node, as recorded."""
        self.resumed: set[str] = set()
        with node.store.write() as tx:
            self.changes = Changes(node.clock.now())
            self._all_paused = catalog.app_state(tx)[1]
            self.jobs = catalog.load(tx, names)
            for run in ended:
                self._record_end(run)
            for job in self.jobs.values():
                self._claim(job)
            self._start(room)
            self.changes.write(tx)

    def verdict(self, job: JobRecord, subject: catalog.TriggerRecord | RunRecord) -> rules.Verdict:
        do_process = self._snapshot.jobs[job.job].settings.do_process
        conditions = rules.Conditions(do_process, self._all_paused, self._standby)
        return rules.verdict(conditions, job, subject)

    def _record_end(self, live: LiveRun) -> None:
        assert live.outcome is not None
        job, held = self.jobs.get(live.record.job), live.record
        for run in job.runs if job else ():
            if job and run.id == held.id and run.token == held.token:
                self.changes.end(job, run, live.outcome)
                self.left.append(run)
                return

    def _claim(self, job: JobRecord) -> None:
        limit = max(1, self._snapshot.jobs[job.job].max_queued)
        if job.dedup == "run-concurrent":
            limit = job.max_unfinished
        upcoming: list[Due] = []
        for record in self._triggers_by_turn(job):
            verdict = self.verdict(job, record)
            if verdict.action == "hold":
                continue
            if (slot := record.position.next_slot) and slot <= self.changes.now:
                self.changes.claim(job, record, verdict.reason, limit)
            if slot := record.position.next_slot:
                upcoming.append((slot, -record.trigger.priority))
        if upcoming:
            self.due[job.job] = min(upcoming)

    def _triggers_by_turn(self, job: JobRecord) -> list[catalog.TriggerRecord]:
        records = [record for record in job.triggers.values() if record.position.next_slot]
        try:
            records.sort(key=lambda record: (record.position.next_slot, -record.trigger.priority))
        except ScheduleError as error:
            self._node.problems.report(
                f"schedule {job.job}", f"The stored schedule of {job.key}: {error}"
            )
            return []
        self._node.problems.clear(f"schedule {job.job}")
        return records

    def _start(self, room: int) -> None:
        line = [
            ((-run.priority, run.scheduled_at), job, run)
            for job in self.jobs.values()
            for run in rules.startable(job)
            if self.verdict(job, run) is rules.GO
        ]
        line.sort(key=lambda entry: entry[0])
        for _, job, run in line[:room]:
            if run.state is RunState.INTERRUPTED:
                self.resumed.add(run.id)
            self.changes.start(job, run, self._node.id)
        for place, job, _ in line[room:]:
            self.waiting.setdefault(job.job, place)
