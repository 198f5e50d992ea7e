"""Looking at jobs and runs."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from batchjobs.errors import OperationError, ScheduleError
from batchjobs.model.info import Activity, DroppedBatch, JobInfo, JobState, RunInfo, RunState
from batchjobs.model.records import BatchState, PlannedBatch, RunRecord
from batchjobs.operations.lookup import find_job, find_run
from batchjobs.store import Store, catalog, plans, runs
from batchjobs.store.catalog import JobRecord

Activities = Mapping[str, Sequence[Activity]]
"""What actors are doing, by job."""


def run(store: Store, run_id: str) -> RunRecord:
    with store.read() as tx:
        return find_run(tx, run_id)


def runs_of(store: Store, key: str, limit: int | None) -> list[RunInfo]:
    if limit is not None and not (isinstance(limit, int) and limit >= 0):
        raise OperationError(f"limit must be a whole number from 0 up, or None; not {limit!r}.")
    with store.read() as tx:
        found = runs.newest(tx, find_job(tx, key).job, 2**31 - 1 if limit is None else limit)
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


def jobs(store: Store, now: datetime, doing: Activities, key: str | None = None) -> list[JobInfo]:
    with store.read() as tx:
        names = catalog.keys(tx) if key is None else [find_job(tx, key).job]
        found, last_runs = catalog.load(tx, names), runs.last_started(tx, names)
        all_paused = catalog.app_state(tx)[1]
    return [
        _job_info(found[name], last_runs.get(name), now, doing.get(name, ()), all_paused)
        for name in names
        if name in found
    ]


def _job_info(
    job: JobRecord,
    last: RunRecord | None,
    now: datetime,
    doing: Sequence[Activity],
    all_paused: bool,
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
        run_time=last.progress.run_time if last else None,
        actors=doing,
    )


def _state(job: JobRecord, last: RunRecord | None) -> JobState:
    running = any(run.state is RunState.RUNNING for run in job.runs)
    if job.cancelled:
        return JobState.CANCELLED if running else JobState.STOPPED
    if running:
        return JobState.STARTED
    return JobState.NEW if last is None else JobState.COMPLETED


def next_run(job: JobRecord) -> datetime | None:
    slots = [(t.position.next_slot, t) for t in job.triggers.values() if not t.paused]
    coming = [(slot, record) for slot, record in slots if slot is not None]
    if not coming:
        return None
    slot, record = min(coming, key=lambda pair: pair[0])
    try:
        return slot.astimezone(record.trigger.zone)
    except ScheduleError:  # a newer release wrote it
        return slot
