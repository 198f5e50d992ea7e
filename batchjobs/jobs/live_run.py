"""A run while it is on this node: its workers, and the orders that reach them."""

import copy
import dataclasses
import functools
import threading
import weakref
from collections.abc import Mapping
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from batchjobs.clock import Uptime
from batchjobs.jobs.journal import Journal
from batchjobs.jobs.ports import Host, Ledger
from batchjobs.jobs.turnstile import Turnstile
from batchjobs.jobs.worker import Worker
from batchjobs.model.info import RunInfo, RunState
from batchjobs.model.reasons import LEASE_LOST, SHUTDOWN, Stop
from batchjobs.model.records import RunRecord
from batchjobs.settings import JobSettings
from batchjobs.settings.masking import Secrets

if TYPE_CHECKING:
    from batchjobs.jobs.definition import JobDefinition
    from batchjobs.jobs.plan import Plan

_SUCCESS = Stop(RunState.SUCCEEDED, None)
_NO_TIME = timedelta(0)


class LiveRun:
    """Shared by a run's workers and the supervisor. `lock` is never held across I/O."""

    def __init__(
        self,
        record: RunRecord,
        job: "JobDefinition",
        settings: JobSettings,
        host: Host,
        ledger: Ledger,
        trigger_data: Mapping[str, Any],
    ) -> None:
        self.record = record
        self.token = record.token
        self.job = job
        self.settings = settings
        self.recover, self.executor = settings.recover, settings.executor  # fixed for the run
        self.host = host
        self.journal = Journal(record.progress, ledger, weakref.proxy(self))
        self.lock = threading.Lock()
        self.workers: list[Worker] = []
        self.turnstile = Turnstile()
        self.loops = 0
        """How many workers are in the batch loop, or on their way into it."""
        self.plan: Plan | None = None
        self.stop: Stop | None = None
        self.hold: str | None = None
        self.must_finish = self.recover != "resume"
        """It could not resume, so a shutdown lets it go on."""
        self.careful = record.progress.crashes > 1
        """It may be what kills the process, so each attempt is recorded before it starts."""
        self.idle_skips = 0
        """Slots that were skipped behind it since it last made progress."""
        self.progressed_at = host.clock.uptime()
        self._skips: int | None = None
        self.outcome: Stop | None = None
        self._has_ended = False
        self._remark: tuple[str, str | None] | None = None
        self._trigger_data = trigger_data
        self._began = host.clock.now(), host.clock.uptime()
        self._run_time_before = record.progress.run_time
        self._held_for = _NO_TIME
        self._held_since: Uptime | None = None
        self._workers_on_hold = 0

    @functools.cached_property
    def data(self) -> Mapping[str, Any]:
        merged = {**self.settings.data, **self._trigger_data, **self.record.data}
        return MappingProxyType(copy.deepcopy(merged))

    def redact(self, text: str) -> str:
        """Data that is given at run time is in no settings, so its secrets are found here."""
        return self._secrets.redact(self.host.redact(text))

    @functools.cached_property
    def _secrets(self) -> Secrets:
        secrets = Secrets()
        secrets.find([self._trigger_data, self.record.data, self.job.arguments])
        return secrets

    def start(self) -> None:
        if self.record.progress.failure:
            self.stop = Stop(RunState.FAILED, self.record.progress.failure)
        self.workers.append(Worker(self))
        self.workers[0].start()

    # Concurrency

    def wanted_loops(self) -> int:
        plan = self.plan
        if plan is None or plan.suspects or (plan.is_in_memory and self.executor == "thread"):
            return 1
        return self.settings.concurrency

    def enter_loop(self, worker: Worker) -> None:
        with self.lock:
            self.loops += not worker.in_loop
            worker.in_loop = True

    def grow(self) -> None:
        """Add workers while there are too few, and batches that none has in hand."""
        while self.plan and 0 < self.loops < min(self.wanted_loops(), self.plan.remaining):
            worker = Worker(self)
            with self.lock:
                is_needed = self.stop is None and 0 < self.loops < self.wanted_loops()
                if is_needed:
                    self.loops += 1
                    self.workers.append(worker)
            if not is_needed:
                return worker.signal.close()
            worker.in_loop = True
            worker.start()
        return None

    def leave_loop(self, *, only_if_surplus: bool = False) -> bool:
        with self.lock:
            leaves = not only_if_surplus or self.loops > self.wanted_loops()
            self.loops -= leaves
            return leaves

    # Orders

    def request_stop(self, stop: Stop) -> None:
        with self.lock:
            if self.stop is None or self.stop is SHUTDOWN or stop is LEASE_LOST:
                self.stop = stop
        self._wake_workers()

    def fail(self, reason: str, traceback: str | None = None) -> None:
        """Have it end as failed once the batches in hand are settled, even across a restart."""
        with self.journal.lock:
            self.record.progress.failure = self.record.progress.failure or reason
        self.request_stop(Stop(RunState.FAILED, reason, traceback))

    def steer(self, settings: JobSettings, hold: str | None) -> None:
        if settings is not self.settings or hold != self.hold:
            self.settings, self.hold = settings, hold
            self._wake_workers()
            self.grow()
            self.host.deadlines_moved(self)

    def note_progress(self) -> None:
        self.idle_skips, self.progressed_at = 0, self.host.clock.uptime()

    def note_skips(self, skips: int) -> None:
        """Hear how many slots in a row have been skipped because the job was busy."""
        self.idle_skips += 0 if self._skips is None else max(0, skips - self._skips)
        self._skips = skips

    def abandon(self) -> None:
        """End the run now, without the workers that are still in it."""
        for worker in list(self.workers):
            worker.abandon()
        self.leave(None)

    def _wake_workers(self) -> None:
        for worker in list(self.workers):
            worker.signal.set()

    @property
    def stopping(self) -> bool:
        return self.stop is not None and not (self.stop is SHUTDOWN and self.must_finish)

    # Time

    def steady_now(self) -> datetime:
        """The wall time as it would be had nobody set the clock; for delays that are stored."""
        return self._began[0] + (self.host.clock.uptime() - self._began[1])

    def uptime_at(self, instant: datetime) -> Uptime:
        return self._began[1] + (instant - self._began[0])

    def run_time(self) -> timedelta:
        with self.lock:
            until = self.host.clock.uptime() if self._held_since is None else self._held_since
            return self._run_time_before + (until - self._began[1]) - self._held_for

    @property
    def on_hold(self) -> bool:
        return self._held_since is not None

    def count_hold(self, change: int) -> None:
        """A worker begins (+1) or ends (-1) a wait that does not count as run time."""
        now = self.host.clock.uptime()
        with self.lock:
            self._workers_on_hold += change
            if self._held_since is None:
                self._held_since = now
            elif not self._workers_on_hold:
                self._held_for += now - self._held_since
                self._held_since = None
        if change < 0:
            self.host.deadlines_moved(self)

    # The end

    def note_complete(self) -> None:
        with self.journal.lock:
            self.record.progress.complete = True
            # Closing hooks take time, and a crash in one must not bring the work back.
            self.journal.dirty = self.journal.dirty or not self.job.own_hooks.isdisjoint(
                ("on_run_end", "on_stop")
            )

    def remark(self, reason: str, traceback: str | None) -> None:
        self._remark = self._remark or (reason, traceback)

    def retire(self, worker: Worker) -> bool:
        """Note that a worker has no more to do. True for the last one, which concludes the run."""
        with self.lock:
            worker.retired = True
            is_last = not worker.abandoned and all(other.retired for other in self.workers)
            return is_last and self.outcome is None

    def conclude(self) -> Stop:
        """Fix how the run ends."""
        if self.outcome is None:
            run_time = self.run_time()
            with self.lock:
                self.record.progress.run_time = run_time
                self.outcome = self.outcome or self._verdict()
        return self.outcome

    def final_info(self) -> RunInfo:
        state, reason, traceback = self.conclude()
        return dataclasses.replace(
            self.record.info(),
            state=state,
            reason=reason,
            traceback=traceback,
            ended_at=self.host.clock.now() if state.finished else None,
        )

    def leave(self, worker: Worker | None) -> None:
        """Note that a worker's thread is done. The run ends with the last."""
        with self.lock:
            if worker is not None and not worker.abandoned:
                self.workers.remove(worker)
            is_last = not self.workers and not self._has_ended
            self._has_ended = not self.workers
        if worker is not None and worker.abandoned:
            self.host.thread_abandoned(self, -1)
        if is_last:
            outcome = self.conclude()
            if outcome.reason is None and self._remark:
                self.outcome = Stop(outcome.state, *self._remark)
            self.host.run_ended(self)

    def _verdict(self) -> Stop:
        stop, progress = self.stop, self.record.progress
        if stop is not None and (stop is not SHUTDOWN or not progress.complete):
            if stop is SHUTDOWN and self.recover == "no":
                return Stop(RunState.FAILED, 'a shutdown stopped it, and recover is "no"')
            return stop
        if progress.dropped:
            reason = f"{progress.dropped} of {progress.total} batches were dropped"
            last = self.plan and self.plan.last_error
            return Stop(RunState.FAILED, f"{reason}; the last: {last}" if last else reason)
        return _SUCCESS
