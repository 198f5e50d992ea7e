"""The actor that visits each job when it falls due, changes, or has a run end."""

import contextlib
from datetime import datetime
from itertools import islice
from typing import Any

from batchjobs.clock import Uptime
from batchjobs.jobs.journal import LeaseLostError
from batchjobs.jobs.live_run import LiveRun
from batchjobs.model.info import RunState
from batchjobs.model.reasons import LEASE_LOST, SHUTDOWN, Reason, Stop
from batchjobs.model.records import RunRecord
from batchjobs.model.stored_jobs import JobRecord
from batchjobs.scheduling import rules
from batchjobs.store.job_cache import JobCache
from batchjobs.store.ledger import StoreLedger
from batchjobs.supervisor import doubts, messages
from batchjobs.supervisor.actor import FrameworkActor
from batchjobs.supervisor.agenda import Agenda
from batchjobs.supervisor.visit import CLOCK_SLACK, Deferred, Due, Place, StuckError, Visit

_JOBS_PER_VISIT = 128
_SECONDS_TO_BEGIN = 0.05


class Dispatcher(FrameworkActor):
    poll = 1.0  # the wall clock may jump

    def on_start(self) -> None:
        self._agenda = Agenda[Due]()
        self._line = Agenda[Place]()
        self._cache = JobCache()
        self._deferred: dict[str, Deferred] = {}
        self._urgent: dict[str, None] = {}
        self._changed = dict.fromkeys(self.node.definitions)
        live = self.node.live_runs()
        self._working = {run for run in live if not run.hold}
        """The runs that take room: those that are not held."""
        self._released: list[tuple[LiveRun, JobRecord, RunRecord]] = []
        self._last_reading = self.node.clock.now()
        self._ended = {run: None for run in live if run.outcome and not run.workers}

    def note(self, message: Any) -> None:
        if isinstance(message, messages.Ended):
            self._ended[message.run] = None
        elif isinstance(message, messages.Visit):
            jobs = self.node.definitions if message.jobs is None else message.jobs
            self._changed.update(dict.fromkeys(jobs))

    def take_turn(self) -> Uptime | None:
        node = self.node
        self._end_delayed_start()
        self._notice_clock_set_back()
        doubts.resolve(node)
        room = self._room() + len(self._working.intersection(self._ended))
        moment = self._moment()
        names = self._gather(room, moment)
        if names and (node.live or not node.stopping):
            self._visit(names, max(room, 0), moment)
        if node.stopping and not node.live:
            node.drained.set()
            return None
        return self._next_turn()

    def _room(self) -> int:
        return self.node.snapshot.framework.max_concurrent_runs - len(self._working)

    def _notice_clock_set_back(self) -> None:
        before, self._last_reading = self._last_reading, self.node.clock.now()
        if before - self._last_reading > CLOCK_SLACK:
            self.note(messages.Visit(None))

    def _end_delayed_start(self) -> None:
        if (start_at := self.node.start_at) is not None and self.node.clock.uptime() >= start_at:
            self.node.start_at = None
            self.note(messages.Visit(None))

    def _moment(self) -> datetime:
        """Now; or with nothing else to do, a slot so near that its claim can be made ready."""
        clock, first = self.node.clock, self._agenda.first()
        now = clock.now()
        is_idle = not (self._ended or self._changed or self._urgent or self._line.first())
        if is_idle and first and now < first[0] <= now + clock.lead:
            # Not if the job has a run going, which may yet end in time.
            dues = (self._agenda.rank(job) for job in self.node.live)
            return now if any(due and due[0] <= first[0] for due in dues) else first[0]
        return now

    def _next_turn(self) -> Uptime | None:
        node, first = self.node, self._agenda.first()
        clock, node.next_due = node.clock, first and first[0]
        if not self._line.first():
            node.crowded_since = None
        elif node.crowded_since is None:
            node.crowded_since = clock.uptime()
        if first and first[0] <= clock.now():
            # Claiming faster than runs begin would only fill the queue.
            node.host.threads.wait_until_all_begun(_SECONDS_TO_BEGIN)
        if self._changed or (self._line.first() and self._room() > 0):
            return clock.uptime()
        if first is None or node.start_at is not None:
            return node.start_at
        left = first[0] - clock.now()
        return clock.uptime() + (left - clock.lead if left > clock.lead else left)

    def _gather(self, room: int, moment: datetime) -> list[str]:
        """Jobs stay in `_urgent` until a visit succeeds, so a store error loses none."""
        urgent = self._urgent
        urgent.update((run.record.job, None) for run in self._ended)
        # No more than can start: to queue a run and start it later costs a second visit.
        for _ in range(min(room, _JOBS_PER_VISIT) if room > 0 else _JOBS_PER_VISIT):
            if not (due := self._agenda.first()) or due[0] > moment:
                break
            urgent[self._agenda.pop()] = None
        for _ in range(room):
            if not self._line.first():
                break
            urgent[self._line.pop()] = None
        for job in list(islice(self._changed, max(1, _JOBS_PER_VISIT - len(urgent)))):
            urgent[job] = self._changed.pop(job)
        return list(urgent)

    def _visit(self, names: list[str], room: int, moment: datetime) -> None:
        node, ended = self.node, list(self._ended)
        for run in ended:
            if run.journal.dirty:  # its workers were abandoned
                with contextlib.suppress(LeaseLostError):
                    run.journal.flush()
        stuck: dict[str, str] = {}
        while True:
            try:
                visit = Visit(node, names, ended, room, moment, self._deferred, self._cache, stuck)
                break
            except StuckError as error:
                stuck.update([error.args])
        self._urgent.clear()
        self._ended.clear()
        for run in ended:
            self._forget(run)
        for name in names:
            if node.problems or name in stuck or name in visit.faults:
                faults = [stuck[name]] if name in stuck else visit.faults.get(name, ())
                node.problems.replace(f"job {name}", faults)
            self._agenda.put(name, visit.due.get(name))
            self._line.put(name, visit.waiting.get(name))
            self._deferred.pop(name, None)
            self._steer(visit, name)
            self._note_starving(visit, name)
        for live, job, record in self._released:
            self._let_on(live, job, record)
        self._released.clear()
        node.in_doubt = False
        self._deferred.update(visit.deferred)
        node.gatekeeper.tell(messages.Visit(names))

    def _forget(self, run: LiveRun) -> None:
        here = self.node.live.get(run.record.job, {})
        if here.get(run.record.id) is run:
            del here[run.record.id]
            self._working.discard(run)
            self.node.reporter.tally.run_left(run.record)
            if not here:
                del self.node.live[run.record.job]

    def _steer(self, visit: Visit, name: str) -> None:
        """Make what runs here agree with the store.

        That also starts a run whose claim was committed though the answer never came.
        """
        node, job = self.node, visit.jobs.get(name)
        records = job.runs if job else ()
        if not records and name not in node.live:
            return
        ours = {r.id: r for r in records if r.node == node.id and r.state is RunState.RUNNING}
        for live in node.live.get(name, {}).values():
            record = ours.pop(live.record.id, None)
            if job is None or record is None or record.token != live.token:
                live.request_stop(LEASE_LOST)
            elif name in visit.definitions:
                self._pass_orders(visit, job, record, live)
        for record in ours.values():
            if job is not None and name in visit.definitions:
                self._launch(visit, job, record)

    def _launch(self, visit: Visit, job: JobRecord, record: RunRecord) -> None:
        node = self.node
        config, name = visit.snapshot.jobs[job.job], record.trigger or record.data_of or ""
        stored = job.triggers.get(name)
        trigger = stored if stored and stored.added else config.triggers.get(name)
        ledger, data = StoreLedger(node.store, record), trigger.data if trigger else {}
        live = LiveRun(record, visit.definitions[job.job], config.settings, node.host, ledger, data)
        node.live.setdefault(job.job, {})[record.id] = live
        self._working.add(live)
        node.crowded_since = None
        self._pass_orders(visit, job, record, live)
        record.app = node.store.app
        node.reporter.run_started(record, resumed=record.id in visit.resumed)
        live.start()
        node.host.deadlines_moved(live)

    def _pass_orders(self, visit: Visit, job: JobRecord, record: RunRecord, live: LiveRun) -> None:
        verdict = visit.verdict(job, record)
        if verdict is rules.GO and live not in self._working:
            self._released.append((live, job, record))
        else:
            self.node.steer(live, verdict)
            if verdict is not rules.GO:
                self._working.discard(live)
        live.note_skips(_busy_skips(job))
        if record.cancel:
            live.request_stop(Stop(RunState.CANCELLED, record.cancel))
        elif (barrier := self.node.barrier(job.job)) and barrier.stop:
            if not live.record.progress.complete:
                live.request_stop(barrier.stop)
        elif self.node.stopping:
            live.request_stop(SHUTDOWN)

    def _let_on(self, live: LiveRun, job: JobRecord, record: RunRecord) -> None:
        """A run that was held needs room again."""
        if self._room() > 0:
            self._working.add(live)
            self.node.steer(live, rules.GO)
        else:
            self.node.steer(live, rules.Verdict("hold", Reason.NO_ROOM))
            self._line.put(job.job, (-record.priority, record.scheduled_at))

    def _note_starving(self, visit: Visit, name: str) -> None:
        if name in visit.waiting and _busy_skips(visit.jobs[name]) >= 2:
            self.node.starved.add(name)
        else:
            self.node.starved.discard(name)


def _busy_skips(job: JobRecord) -> int:
    return sum([t.skips for t in job.triggers.values() if t.skip_reason in rules.BUSY])
