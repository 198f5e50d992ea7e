"""What one scheduler's actors and runs share."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from batchjobs.clock import Clock, Uptime
from batchjobs.election import Gate
from batchjobs.election.term import Term
from batchjobs.executors.sending import Bindings
from batchjobs.jobs.definition import JobDefinition
from batchjobs.jobs.live_run import LiveRun
from batchjobs.model.lease import Lease
from batchjobs.model.reasons import Reason
from batchjobs.model.records import RunRecord
from batchjobs.monitoring.log import Log
from batchjobs.monitoring.problems import Problems
from batchjobs.scheduling import barriers, rules
from batchjobs.scheduling.changes import Changes
from batchjobs.scheduling.placement import Placement
from batchjobs.settings import Feeds, Snapshot
from batchjobs.store import Store
from batchjobs.supervisor.actor import Post
from batchjobs.supervisor.host import RunHost
from batchjobs.supervisor.reporter import Reporter

if TYPE_CHECKING:  # it is slow to import, and the command line seldom needs it
    from prometheus_client import CollectorRegistry


class Node:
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
        self.doubted: list[Changes] = []
        """Changes whose commit got no answer, so that they are yet to be reported."""
        self.store = store
        self.clock = clock
        self.log = Log(snapshot.framework)
        self.problems = Problems(self.log)
        self.registry: CollectorRegistry | None = None
        self.http_url: str | None = None
        self.on_close: list[Callable[[], object]] = []
        """Called once it has stopped."""
        self.lease = Lease()
        self.dispatcher, self.watcher, self.keeper, self.janitor = Post(), Post(), Post(), Post()
        self.notifier, self.tuner, self.publisher = Post(), Post(), Post()
        self.gatekeeper = Post()
        self.reporter = Reporter(self.log, clock, self.notifier, self.janitor)
        self.host = RunHost(self, bindings, loop)

        self.live: dict[str, dict[str, LiveRun]] = {}
        """By job and run id. Only the dispatcher changes it."""
        self.in_doubt = False
        """Whether the store may have runs in our name that are not in `live`."""
        self.next_due: datetime | None = None
        """The earliest slot that the dispatcher has yet to claim."""
        self.crowded_since: Uptime | None = None
        """Since when runs have waited for room, with none starting."""
        self.starved: set[str] = set()
        """Jobs that lose slots because an earlier run waits for room."""
        self.placement = Placement()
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
        return (
            barriers.of_gate(self.term.admitted_of(job) if self.term else None, run)
            if gated
            else None
        ) or barriers.of_datacenter(
            framework, is_covered=is_covered, may_resume=settings.recover != "no"
        )

    def steer(self, run: LiveRun, verdict: rules.Verdict | None = None) -> None:
        """Pass on the newest settings, so that a slow visit cannot undo a kill switch."""
        with self._steer_lock:
            config = self.snapshot.jobs.get(run.record.job)
            settings = config.settings if config else run.settings
            hold = run.hold if verdict is None else verdict.reason
            run.steer(settings, hold or (None if settings.do_process else Reason.SWITCHED_OFF))

    def live_runs(self) -> list[LiveRun]:
        return [run for runs in self.live.copy().values() for run in runs.copy().values()]

    def redact(self, text: str) -> str:
        return self.snapshot.redact(text)
