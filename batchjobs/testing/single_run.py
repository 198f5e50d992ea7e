"""One run of one job, through the real batch loop, on the calling thread."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict, Unpack

from batchjobs.clock import Clock, Signal, Uptime
from batchjobs.common.zones import in_utc
from batchjobs.errors import BatchJobsError
from batchjobs.executors.event_loop import running_loop
from batchjobs.executors.sending import Bindings
from batchjobs.jobs.definition import Job, define_all
from batchjobs.jobs.live_run import LiveRun
from batchjobs.model.failure import Failure
from batchjobs.model.info import RunInfo, RunState
from batchjobs.model.reasons import Stop
from batchjobs.model.records import RunRecord
from batchjobs.operations.run_commands import checked_data
from batchjobs.settings import JobSettings, load_settings
from batchjobs.store import Store
from batchjobs.store.ledger import StoreLedger
from batchjobs.store.tables import runs
from batchjobs.supervisor.host import RunHost
from batchjobs.supervisor.node import Node

_MAX_WAITS = 100


class RunOptions(TypedDict, total=False):
    settings: Mapping[str, Any] | JobSettings | None
    """The job's own table, such as {"page-size": 2}, or a whole document with its root key."""
    scheduled_at: datetime | None
    previous_success: datetime | None
    data: Mapping[str, Any] | None
    raise_errors: bool
    """If the run fails, raise the job's last exception in place of returning."""


def run_job(job: Job, bindings: Any = None, **options: Unpack[RunOptions]) -> RunInfo:
    """Run a job once. Pauses and backoffs take no time.

    Timeouts, `concurrency` and `executor` do not apply.
    """
    return _run(job, bindings, options, loop=None)


async def run_job_async(job: Job, bindings: Any = None, **options: Unpack[RunOptions]) -> RunInfo:
    """`run_job` with the job's coroutines on the running loop."""
    return await asyncio.to_thread(_run, job, bindings, options, running_loop())


def _run(
    job: Job, bindings: Any, options: RunOptions, loop: asyncio.AbstractEventLoop | None
) -> RunInfo:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"run_job() has no argument {min(unknown)!r}")
    definitions = define_all([job])
    ((name, definition),) = definitions.items()
    document = _document(definition.declared.key, options.get("settings"))
    snapshot = load_settings("test", [definition.declared], document, ambient=False)
    config, clock = snapshot.jobs[name], _HurriedClock()
    slot, previous = options.get("scheduled_at") or clock.now(), options.get("previous_success")
    record = RunRecord(
        job=name,
        key=definition.declared.key,
        state=RunState.RUNNING,
        scheduled_at=in_utc(slot),
        previous_success=previous and in_utc(previous),
        data=checked_data(options.get("data")),
        started_at=clock.now(),
    )
    if not config.settings.do_process:
        record.state, record.reason = RunState.SKIPPED, "do-process is false"
        return record.info()

    given = Bindings(bindings, None)
    node = Node(definitions, snapshot, Store("memory", "test"), given, clock, loop)
    host = _InlineHost(node, given, loop)
    with node.store.write() as tx:
        runs.add(tx, [record])
    record.zone = slot.tzinfo or UTC
    inline = config.settings.model_copy(update={"concurrency": 1, "executor": "thread"})
    live = LiveRun(record, definition, inline, host, StoreLedger(node.store, record), {})
    try:
        live.start()
        while host.work:
            host.work.popleft()()
    finally:
        host.close()
        node.store.backend.engine.dispose()
    info = live.final_info()
    if isinstance(host.last_error, KeyboardInterrupt):
        raise host.last_error
    if options.get("raise_errors") and (info.state is RunState.FAILED or info.traceback):
        raise host.last_error or BatchJobsError(info.reason)
    return info


def _document(key: str, settings: Mapping[str, Any] | JobSettings | None) -> Mapping[str, Any]:
    if isinstance(settings, JobSettings):
        settings = {name: getattr(settings, name) for name in settings.model_fields_set}
    if settings and "scheduledjobs" in settings:
        return settings
    return {"scheduledjobs": {key: settings or {}}}


class _InlineHost(RunHost):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.work: deque[Callable[[], None]] = deque()
        self._hold_until: datetime | None = None
        self._waits: Counter[int] = Counter()
        self.last_error: BaseException | None = None

    def spawn(self, work: Callable[[], None]) -> None:
        self.work.append(work)

    def obstacle(self, run: LiveRun) -> str | None:
        progress = run.record.progress
        if progress.hold_until != self._hold_until:
            self._hold_until = progress.hold_until
            self._waits[progress.succeeded + progress.dropped] += 1
            if self._waits[progress.succeeded + progress.dropped] >= _MAX_WAITS:
                reason = f"a batch returned wait() {_MAX_WAITS} times, so run_job gave up"
                run.request_stop(Stop(RunState.FAILED, reason))
        return None

    def attempt_failed(self, run: LiveRun, failure: Failure, what: str) -> None:
        super().attempt_failed(run, failure, what)
        if isinstance(self.last_error, KeyboardInterrupt):
            return
        self.last_error = failure.error
        if isinstance(failure.error, KeyboardInterrupt):  # on this thread, it is the user's Ctrl-C
            run.request_stop(Stop(RunState.CANCELLED, "Ctrl-C"))


class _HurriedClock(Clock):
    """Skips every wait."""

    def __init__(self) -> None:
        self.skipped = timedelta(0)

    def now(self) -> datetime:
        return super().now() + self.skipped

    def uptime(self) -> Uptime:
        return super().uptime() + self.skipped

    def signal(self) -> Signal:
        return _HurriedSignal(self)


class _HurriedSignal(Signal):
    _clock: _HurriedClock

    def wait(self, until: Uptime | None = None, *, poll: float | None = None) -> None:
        if until is not None:
            self._clock.skipped += max(until - self._clock.uptime(), timedelta(0))
