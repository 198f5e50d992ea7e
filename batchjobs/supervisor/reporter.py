"""Passes what happens on a node to the log, the metrics, listeners, and those who wait."""

from batchjobs.clock import Clock
from batchjobs.model import Event, EventKind, RunRecord, RunState
from batchjobs.monitoring.log import Log
from batchjobs.monitoring.tally import Tally
from batchjobs.monitoring.waiters import Waiters
from batchjobs.runs.steps import AttemptFailed, Notice
from batchjobs.scheduling.changes import Changes
from batchjobs.supervisor.messages import Post, RunsEnded


class Reporter:
    def __init__(self, log: Log, clock: Clock, post: Post) -> None:
        self.tally = Tally()
        self.waiters = Waiters()
        self._log, self._clock, self._post = log, clock, post

    def emit(
        self,
        kind: EventKind,
        key: str | None = None,
        run: RunRecord | None = None,
        detail: str | None = None,
    ) -> None:
        if self._post.is_heard(Event):
            info = run.info() if run else None
            self._post.send(Event(kind, self._clock.now(), key, info, detail))

    def committed(self, changes: Changes) -> None:
        for run in (*changes.finished, *changes.left):
            self._run_ended(run)
        for kind, key, detail in changes.events:
            self.emit(kind, key, detail=detail)
        if finished := changes.finished:
            had_plans = any(run.progress.plan for run in finished)
            self._post.send(RunsEnded([run.job for run in finished], had_plans))

    def run_started(self, run: RunRecord, *, resumed: bool) -> None:
        self.tally.run_started(run, resumed=resumed)
        self._log.run_started(run, resumed=resumed)
        self.emit(EventKind.RUN_STARTED, run.key, run)

    def notice(self, run: RunRecord, notice: Notice) -> None:
        if isinstance(notice, AttemptFailed):
            self._log.attempt_failed(run, *notice)
            self.emit(EventKind.ATTEMPT_FAILED, run.key, run, notice.failure.summary)
        else:
            self._log.warn_once(f"{notice.topic} {run.job}", notice.text)

    def _run_ended(self, run: RunRecord) -> None:
        skipped = run.state is RunState.SKIPPED
        self.tally.run_ended(run)
        self._log.run_ended(run)
        self.emit(EventKind.RUN_SKIPPED if skipped else EventKind.RUN_ENDED, run.key, run)
        self.waiters.ended(run.id)
