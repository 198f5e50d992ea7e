"""Passes what happens on a node to the log, the metrics, listeners, and those who wait."""

from collections import deque
from collections.abc import Callable
from typing import Any

from batchjobs.clock import Clock
from batchjobs.model.events import Event, EventKind
from batchjobs.model.failure import Failure
from batchjobs.model.info import RunState
from batchjobs.model.records import RunRecord
from batchjobs.monitoring.log import Log
from batchjobs.monitoring.tally import Tally
from batchjobs.monitoring.waiters import Waiters
from batchjobs.scheduling.changes import Changes
from batchjobs.supervisor.actor import Post
from batchjobs.supervisor.messages import WAKE

Listener = Callable[[Event], Any]

_MAX_EVENTS = 100_000


class Reporter:
    def __init__(self, log: Log, clock: Clock, notifier: Post, janitor: Post) -> None:
        self.tally = Tally()
        self.waiters = Waiters()
        self.listeners: tuple[Listener, ...] = ()
        self.events: deque[Event] = deque(maxlen=_MAX_EVENTS)
        """For the notifier."""
        self.untidy: set[str] = set()
        """The jobs with new history, for the janitor."""
        self._log = log
        self._clock = clock
        self._notifier = notifier
        self._janitor = janitor

    def emit(
        self,
        kind: EventKind,
        key: str | None = None,
        run: RunRecord | None = None,
        detail: str | None = None,
    ) -> None:
        if self.listeners:
            if len(self.events) == _MAX_EVENTS:
                self._log.warn_once("events", "A listener is so slow that it misses events.")
            info = run.info() if run else None
            self.events.append(Event(kind, self._clock.now(), key, info, detail))
            self._notifier.tell(WAKE)

    def committed(self, changes: Changes) -> None:
        for run in changes.finished:
            self.run_ended(run)
            self.untidy.add(run.job)
        for run in changes.left:
            self.run_ended(run)
        for kind, key, detail in changes.events:
            self.emit(kind, key, detail=detail)
        if any(run.progress.plan for run in changes.finished):
            self._janitor.tell(WAKE)

    def run_started(self, run: RunRecord, *, resumed: bool) -> None:
        self.tally.run_started(run, resumed=resumed)
        self._log.run_started(run, resumed=resumed)
        self.emit(EventKind.RUN_STARTED, run.key, run)

    def run_ended(self, run: RunRecord) -> None:
        skipped = run.state is RunState.SKIPPED
        self.tally.run_ended(run)
        self._log.run_ended(run)
        self.emit(EventKind.RUN_SKIPPED if skipped else EventKind.RUN_ENDED, run.key, run)
        self.waiters.ended(run.id)

    def attempt_failed(self, run: RunRecord, failure: Failure, what: str) -> None:
        self._log.attempt_failed(run, failure, what)
        self.emit(EventKind.ATTEMPT_FAILED, run.key, run, failure.summary)
