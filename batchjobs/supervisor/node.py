"""What one scheduler's actors and runs share."""

import asyncio
import os
import socket
import threading
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from batchjobs.clock import Clock, Uptime
from batchjobs.cluster import Gate
from batchjobs.executors.dask.executor import Dask
from batchjobs.executors.event_loop import EventLoop
from batchjobs.executors.processes import Processes
from batchjobs.executors.sending import Bindings
from batchjobs.executors.threads import ThreadPool
from batchjobs.jobs.definition import JobDefinition
from batchjobs.jobs.failure import Failure
from batchjobs.jobs.live_run import LiveRun
from batchjobs.jobs.ports import Executor, Pending
from batchjobs.model.events import Event, EventKind
from batchjobs.model.info import RunState
from batchjobs.model.records import RunRecord
from batchjobs.monitoring.log import Log
from batchjobs.monitoring.problems import Problems
from batchjobs.monitoring.tally import Tally
from batchjobs.monitoring.waiters import Waiters
from batchjobs.settings import Feeds, Snapshot
from batchjobs.store import Store
from batchjobs.supervisor import barriers, rules
from batchjobs.supervisor.actor import Post
from batchjobs.supervisor.changes import Changes
from batchjobs.supervisor.lease import Lease
from batchjobs.supervisor.messages import WAKE, Ended
from batchjobs.supervisor.placement import Placement
from batchjobs.supervisor.term import Term

MAX_ABANDONED = 8
_MAX_EVENTS = 100_000


class Node:
    """It is the `Host` of the runs that execute here."""

    feeds: Feeds
    """Set when it starts."""

    def __init__(
        self,
        definitions: dict[str, JobDefinition],
        snapshot: Snapshot,
        store: Store,
        bindings: Bindings,
        clock: Clock,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self.id = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(4).hex()}"
        self.code = dict(definitions)
        """The jobs that the program registered, which stored definitions may name."""
        self._roster = snapshot, definitions
        self.roster_lock = threading.RLock()
        """Held while jobs are taken on, let go or written to the store."""
        self.settings_lock = threading.Lock()
        """Held from reading the snapshot to setting the next, and never across a store call."""
        self._steer_lock = threading.Lock()
        self.unpublished: dict[str, object] = {}
        """Jobs whose new schedule the store lacks, with a mark of the change. Never altered."""
        self.store = store
        self.bindings = bindings.value
        self.clock = clock
        self.log = Log(snapshot.framework)
        self.executors: dict[str, Executor] = {
            "process": Processes(bindings),
            "dask": Dask(bindings, snapshot.framework.dask_address, self.log.warning),
        }
        self.problems = Problems(self.log)
        self.tally = Tally()
        self.waiters = Waiters()
        self.on_close: list[Callable[[], object]] = []
        """Called once it has stopped."""
        self.lease = Lease()
        self.threads = ThreadPool("batchjobs-worker")
        self.loop = EventLoop(loop, "batchjobs-loop")
        self.dispatcher, self.watcher, self.keeper, self.janitor = Post(), Post(), Post(), Post()
        self.notifier, self.tuner, self.publisher = Post(), Post(), Post()

        self.live: dict[str, dict[str, LiveRun]] = {}
        """By job and run id. Only the dispatcher changes it."""
        self.next_due: datetime | None = None
        """The earliest slot that the dispatcher has yet to claim."""
        self.untidy: set[str] = set()
        """The jobs with new history, for the janitor."""
        self.listeners: tuple[Callable[[Event], Any], ...] = ()
        self.events: deque[Event] = deque(maxlen=_MAX_EVENTS)
        self.placement = Placement()
        self.gatekeeper = Post()
        self.gate: Gate | None = None
        self.term: Term | None = None
        self.standby = False
        self.only_job: str | None = None
        """Set if it is here for a single run of this job, and so must write no schedule."""
        self.start_at: Uptime | None = None
        self.stopping = False
        self.drained = threading.Event()
        """It is stopping, and its last run has been recorded."""
        self.closed = threading.Event()
        self.abandoned: Counter[str] = Counter()
        self._abandoned_lock = threading.Lock()

    def roster(self) -> tuple[Snapshot, dict[str, JobDefinition]]:
        """The settings and the jobs that this node runs, as a pair that agrees. Never altered."""
        return self._roster

    def set_roster(self, snapshot: Snapshot, definitions: dict[str, JobDefinition]) -> None:
        self._roster = snapshot, definitions

    @property
    def snapshot(self) -> Snapshot:
        return self._roster[0]

    @property
    def definitions(self) -> dict[str, JobDefinition]:
        return self._roster[1]

    @property
    def is_standing_by(self) -> bool:
        return self.standby or self.start_at is not None or self.only_job is not None

    @property
    def is_willing(self) -> bool:
        return not (self.is_standing_by or self.stopping)

    @property
    def is_leader(self) -> bool | None:
        """None without leader election."""
        if self.snapshot.framework.leader_election is None:
            return None
        return (term := self.term) is not None and not term.is_over

    @property
    def takes_work(self) -> bool:
        """Whether it offers to run jobs for the other nodes on its store."""
        return self.is_willing and self.is_leader is not False

    def barrier(self, job: str, run: RunRecord | None = None) -> barriers.Barrier | None:
        snapshot = self.snapshot
        framework = snapshot.framework
        if not framework.has_barriers or job not in snapshot.jobs:
            return None
        settings = snapshot.jobs[job].settings
        on_one = settings.run_on == "one"
        gated = on_one and framework.leader_election
        is_covered = on_one and self.placement.covers(job, framework.active_datacenter)
        return (barriers.of_gate(self.term, job, run) if gated else None) or barriers.of_datacenter(
            framework, is_covered=is_covered, may_resume=settings.recover != "no"
        )

    def emit(
        self,
        kind: EventKind,
        key: str | None = None,
        run: RunRecord | None = None,
        detail: str | None = None,
    ) -> None:
        if self.listeners:
            if len(self.events) == _MAX_EVENTS:
                self.log.warn_once("events", "A listener is so slow that it misses events.")
            info = run.info() if run else None
            self.events.append(Event(kind, self.clock.now(), key, info, detail))
            self.notifier.tell(WAKE)

    def report(self, changes: Changes) -> None:
        """Pass on what has been committed."""
        for run in changes.finished:
            self.report_end(run)
            self.untidy.add(run.job)
        for kind, key, detail in changes.events:
            self.emit(kind, key, detail=detail)
        if any(run.progress.plan for run in changes.finished):
            self.janitor.tell(WAKE)

    def report_start(self, run: RunRecord, *, resumed: bool) -> None:
        run.app = self.store.app
        self.tally.run_started(run, resumed=resumed)
        self.log.run_started(run, resumed=resumed)
        self.emit(EventKind.RUN_STARTED, run.key, run)

    def report_end(self, run: RunRecord) -> None:
        skipped = run.state is RunState.SKIPPED
        self.tally.run_ended(run)
        self.log.run_ended(run)
        self.emit(EventKind.RUN_SKIPPED if skipped else EventKind.RUN_ENDED, run.key, run)
        self.waiters.ended(run.id)

    def steer(self, run: LiveRun, verdict: rules.Verdict | None = None) -> None:
        """Pass on the newest settings, so that a slow visit cannot undo a kill switch."""
        with self._steer_lock:
            config = self.snapshot.jobs.get(run.record.job)
            settings = config.settings if config else run.settings
            hold = run.hold if verdict is None else verdict.reason
            run.steer(settings, hold or (None if settings.do_process else rules.SWITCHED_OFF))

    def live_runs(self) -> list[LiveRun]:
        return [run for runs in self.live.copy().values() for run in runs.copy().values()]

    def would_block_jobs(self) -> bool:
        """Whether the calling thread runs the event loop that some job's coroutines need."""
        return self.loop.is_current() and any(d.is_async for d in self.definitions.values())

    def spawn(self, work: Callable[[], None]) -> None:
        self.threads.spawn(work)

    def schedule(self, awaitable: Awaitable[Any]) -> Pending:
        return self.loop.schedule(awaitable)

    def executor(self, run: LiveRun) -> Executor:
        return self.executors[run.executor]

    def obstacle(self, run: LiveRun) -> str | None:
        if self.lease.overdue:
            return "the lease is overdue"
        if barrier := self.barrier(run.record.job, run.record):
            return barrier.reason
        if self.abandoned and self.abandoned[run.record.job] >= MAX_ABANDONED:
            return "too many of its threads hang"
        return None if run.executor == "thread" else self.executor(run).obstacle()

    def redact(self, text: str) -> str:
        return self.snapshot.redact(text)

    def attempt_failed(self, run: LiveRun, failure: Failure, what: str) -> None:
        self.log.attempt_failed(run.record, failure, what)
        self.emit(EventKind.ATTEMPT_FAILED, run.record.key, run.record, failure.summary)

    def not_resumable(self, run: LiveRun, why: str) -> None:
        text = f"{run.record.key} cannot resume where it stopped after a crash or restart: {why}"
        self.log.warn_once(f"resume {run.record.job}", text)

    def deadlines_moved(self, run: LiveRun) -> None:
        settings = run.settings
        if settings.process_timeout or settings.fetch_timeout or settings.run_timeout:
            self.watcher.tell(WAKE)

    def thread_abandoned(self, run: LiveRun, change: int) -> None:
        with self._abandoned_lock:
            self.abandoned[run.record.job] += change
            if not self.abandoned[run.record.job]:
                del self.abandoned[run.record.job]

    def run_ended(self, run: LiveRun) -> None:
        self.dispatcher.tell(Ended(run))
