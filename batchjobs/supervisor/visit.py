"""One transaction for whatever is due or finished: record ends, claim slots, start runs."""

import contextlib
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from batchjobs.jobs.live_run import LiveRun
from batchjobs.model.info import RunState
from batchjobs.model.records import RunRecord
from batchjobs.model.stored_jobs import JobRecord, TriggerRecord
from batchjobs.scheduling import admission, everywhere, placement, rules, transitions
from batchjobs.scheduling.changes import Changes
from batchjobs.store import Transaction
from batchjobs.store.job_cache import JobCache
from batchjobs.store.saving import save
from batchjobs.store.tables import catalog, leases, positions
from batchjobs.supervisor import doubts
from batchjobs.supervisor.node import Node

Due = tuple[datetime, int]
"""When a job next needs a visit, and its priority negated."""
Place = tuple[int, datetime]
"""A waiting run's place in the line for capacity."""
Deferred = dict[str, datetime]
"""Runs that were left to a job's preferred node, and since when."""

_AT_ONCE = timedelta(0)
_SOON = timedelta(hours=1)
CLOCK_SLACK = timedelta(minutes=1)


class StuckError(Exception):
    """A job's slots cannot be worked out. The visit is made again without them."""


@contextlib.contextmanager
def _blamed(job: JobRecord) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StuckError(job.job, f"The stored schedule of {job.key}: {error}") from None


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
        stuck: Collection[str],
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
        self.faults: dict[str, list[str]] = {}
        """What keeps each job from running as it should."""
        self.changes = Changes(moment)
        self.resumed: set[str] = set()
        with doubts.reporting(node, self.changes), node.store.write() as tx:
            # In here, where no other node can be giving this one up for dead.
            standby = not node.is_willing or node.lease.overdue
            now = node.clock.now()
            self.changes.now = moment if now < moment <= now + node.clock.lead else now
            _, all_paused, edits = catalog.app_state_and_edits(tx)
            self._usual = rules.Conditions(True, all_paused, standby)
            self.jobs = cache.take(tx, names, edits)
            self._see_own_triggers(tx, stuck)
            for run in ended:
                self._record_end(run)
            ours = [job for job in self.jobs.values() if self._is_ours(job)]
            for job in ours:
                if job.job not in stuck:
                    with _blamed(job):
                        self._claim(job)
                    transitions.remove_if_spent(self.changes, job)
            self._start([entry for job in ours if job.runs for entry in self._ready(job)], room)
            save(tx, self.changes)
            edits += bool(self.changes)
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

    def _see_own_triggers(self, tx: Transaction, stuck: Collection[str]) -> None:
        node, jobs = self._node, self.jobs
        if on_all := [name for name, job in jobs.items() if job.everywhere and self._is_ours(job)]:
            members = {peer.id for peer in leases.peers(tx)}
            for name, own in positions.of_node(tx, node.id, on_all).items():
                job = replace(jobs[name], triggers={}) if name in stuck else jobs[name]
                with _blamed(job):
                    jobs[name] = everywhere.as_seen_by(node.id, job, own, members, self.changes)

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
                transitions.end(self.changes, job, run, live.outcome, held.progress)
                return

    def _claim(self, job: JobRecord) -> None:
        grace = self._grace(job)
        records = [t for t in job.triggers.values() if t.position.next_slot or t.unreadable]
        for record in sorted(records, key=_turn):
            self._check_clock(job, record)
            if (slot := record.position.next_slot) and slot + grace <= self.changes.now:
                verdict = self.verdict(job, record)
                if verdict.action == "hold":
                    continue
                max_queued = self.snapshot.jobs[job.job].max_queued
                admission.claim(self.changes, job, record, verdict.reason, max_queued)
                self._busy_here.add(job.job)
            if slot := record.position.next_slot:
                self._come_back(job, slot + grace, record.trigger.priority)

    def _check_clock(self, job: JobRecord, record: TriggerRecord) -> None:
        last = record.position.last_slot
        if last and last - self.changes.now > CLOCK_SLACK:
            self._come_back(job, last - CLOCK_SLACK, record.trigger.priority)
            self.faults.setdefault(job.job, []).append(
                f"{job.key} has no slot until after {last}, as a clock once read that late. If "
                f"that clock was wrong: batchjobs rewind {shlex.quote(job.key)}"
            )

    def _ready(self, job: JobRecord) -> Iterator[tuple[Place, JobRecord, RunRecord]]:
        now = self.changes.now
        for run in rules.startable(job):
            if run.unreadable:
                self.faults.setdefault(job.job, []).append(
                    f"{job.key}: this node cannot read run {run.id}, as {run.unreadable}. "
                    "Mend that, or cancel the run."
                )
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
            transitions.start(self.changes, job, run, self._node.id)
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
