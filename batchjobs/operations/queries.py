"""Looking at jobs and runs."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from batchjobs.errors import OperationError, ScheduleError
from batchjobs.model.info import (
    Activity,
    DroppedBatch,
    JobInfo,
    JobState,
    RunInfo,
    RunState,
    TriggerInfo,
)
from batchjobs.model.records import BatchState, PlannedBatch, RunRecord
from batchjobs.operations.lookup import find_job, find_run
from batchjobs.store import Store, catalog, plans, runs
from batchjobs.store.catalog import JobRecord, TriggerRecord

_ALL = 2**31 - 1


class Nearby(NamedTuple):
    """What only the node that runs them knows of its runs."""

    actors: Mapping[str, Sequence[Activity]] = {}
    """By job."""
    run_times: Mapping[str, timedelta] = {}
    """By run."""


def run(store: Store, run_id: str) -> RunRecord:
    with store.read() as tx:
        return find_run(tx, run_id)


def runs_of(store: Store, key: str, limit: int | None) -> list[RunInfo]:
    if limit is not None and not (isinstance(limit, int) and limit >= 0):
        raise OperationError(f"limit must be a whole number from 0 up, or None; not {limit!r}.")
    with store.read() as tx:
        found = runs.newest(
            tx,
            find_job(tx, key, even_removed=True).job,
            _ALL if limit is None else min(limit, _ALL),
        )
    return [record.info() for record in found]


def dropped(store: Store, of: RunRecord, decode: Callable[[str], Any] | None) -> list[DroppedBatch]:
    """A batch comes back as its declared type where it can, else as plain JSON values."""

    def value(text: str) -> Any:
        if decode is not None:
            with contextlib.suppress(Exception):
                return decode(text)
        return json.loads(text)

    return [
        DroppedBatch(
            batch_id=batch.id,
            batch=value(batch.text),
            attempts=batch.attempts,
            error=batch.error or "",
            traceback=batch.traceback,
        )
        for batch in _setbacks(store, of.progress.plan)
        if batch.state is BatchState.DROPPED
    ]


def _setbacks(store: Store, plan: str | None) -> Iterator[PlannedBatch]:
    start = 0
    while plan is not None:
        with store.read() as tx:
            page = plans.setbacks_from(tx, plan, start)
        if not page:
            return
        yield from page
        start = page[-1].index + 1


def jobs(store: Store, now: datetime, nearby: Nearby, key: str | None = None) -> list[JobInfo]:
    with store.read() as tx:
        names = catalog.keys(tx) if key is None else [find_job(tx, key).job]
        found, last_runs = catalog.load(tx, names), runs.last_started(tx, names)
        all_paused = catalog.app_state(tx)[1]
    return [
        _job_info(found[name], last_runs.get(name), now, nearby, all_paused)
        for name in names
        if name in found
    ]


def _job_info(
    job: JobRecord, last: RunRecord | None, now: datetime, nearby: Nearby, all_paused: bool
) -> JobInfo:
    paused = job.paused or all_paused
    return JobInfo(
        key=job.key,
        description=job.description,
        state=_state(job, last),
        paused=paused,
        cancelled=job.cancelled,
        next_run=None if paused or job.cancelled else next_run(job),
        last_run=last.info() if last else None,
        elapsed=(last.ended_at or now) - last.started_at if last and last.started_at else None,
        run_time=nearby.run_times.get(last.id, last.progress.run_time) if last else None,
        triggers=list(_triggers(job)),
        actors=nearby.actors.get(job.job, ()),
    )


def _state(job: JobRecord, last: RunRecord | None) -> JobState:
    running = any(run.state is RunState.RUNNING for run in job.runs)
    if job.cancelled:
        return JobState.CANCELLED if running else JobState.STOPPED
    if running:
        return JobState.STARTED
    return JobState.NEW if last is None else JobState.COMPLETED


def next_run(job: JobRecord) -> datetime | None:
    coming = [trigger.next_run for trigger in _triggers(job) if trigger.next_run]
    return min(coming, key=datetime.timestamp, default=None)


def _triggers(job: JobRecord) -> Iterator[TriggerInfo]:
    for _, record in sorted(job.triggers.items()):
        if record.spec is not None:
            with contextlib.suppress(ScheduleError):  # a newer release wrote it
                yield _trigger_info(record)


def _trigger_info(record: TriggerRecord) -> TriggerInfo:
    trigger, slot, success = record.trigger, record.position.next_slot, record.previous_success
    return TriggerInfo(
        key=record.name,
        trigger=trigger,
        paused=record.paused,
        next_run=slot.astimezone(trigger.zone) if slot and not record.paused else None,
        previous_success=success and success.astimezone(trigger.zone),
    )
