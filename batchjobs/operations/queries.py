"""Looking at jobs and runs."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from batchjobs.errors import OperationError, ScheduleError
from batchjobs.jobs.codec import Codec
from batchjobs.jobs.stored_values import dropped_batch
from batchjobs.model import Activity, JobRecord, RunRecord
from batchjobs.model.info import DroppedBatch, JobInfo, RunState, TriggerInfo, job_state
from batchjobs.model.records import ReadResult, as_plain_json
from batchjobs.model.stored_jobs import TriggerRecord
from batchjobs.operations.lookup import find_job, find_run
from batchjobs.settings import normal_key
from batchjobs.store import Store, catalog, outcomes, runs

_ALL = 2**31 - 1


class Nearby(NamedTuple):
    """What only a node knows: of the runs that it has in hand, and of the jobs' types."""

    actors: Mapping[str, Sequence[Activity]] = {}
    """By job."""
    run_times: Mapping[str, timedelta] = {}
    """By run."""
    read_result: ReadResult = as_plain_json


def run(store: Store, run_id: str) -> RunRecord:
    with store.read() as tx:
        return find_run(tx, run_id)


def runs_of(
    store: Store, key: str | None, limit: int | None, state: str | None, before: str | None
) -> list[RunRecord]:
    if state is not None and state not in list(RunState):
        raise OperationError(f"A run's state is one of {', '.join(RunState)}; not {state!r}.")
    with store.read() as tx:
        job = None if key is None else find_job(tx, key, even_removed=True).job
        before = None if before is None else find_run(tx, before).id
        return runs.newest(tx, job, RunState(state) if state else None, before, _checked(limit))


def _checked(limit: int | None) -> int:
    if limit is not None and not (isinstance(limit, int) and limit >= 0):
        raise OperationError(f"limit must be a whole number from 0 up, or None; not {limit!r}.")
    return _ALL if limit is None else min(limit, _ALL)


def dropped(
    store: Store, of: RunRecord, codec: Codec | None, limit: int | None
) -> list[DroppedBatch]:
    rows = itertools.islice(outcomes.dropped_by(store, of.progress), _checked(limit))
    return [dropped_batch(row, codec) for row in rows]


def results(store: Store, of: RunRecord, codec: Codec | None) -> Iterator[Any]:
    """Of its whole piece of work, of which the last retry knows most."""
    while of.retried_by is not None and (of.progress.resumable or of.progress.origin):
        of = run(store, of.retried_by)
    found = (kept for _, kept in outcomes.results_of(store, of.progress))
    return (codec.decode_for_display(*kept) if codec else json.loads(kept.text) for kept in found)


def job_name(store: Store, key: str) -> str:
    with store.read() as tx:
        return find_job(tx, key).job


def job(store: Store, now: datetime, nearby: Nearby, key: str) -> JobInfo:
    with store.read() as tx:
        found = find_job(tx, key)
        last = runs.last_started(tx, [found.job]).get(found.job)
        return _job_info(found, last, now, nearby, catalog.app_state(tx).paused)


def jobs(store: Store, now: datetime, nearby: Nearby, keys: Sequence[str] | None) -> list[JobInfo]:
    wanted = None if keys is None else [normal_key(key) for key in keys if key.isprintable()]
    with store.read() as tx:
        names = catalog.keys(tx) if wanted is None else wanted
        found, last_runs = catalog.load(tx, names), runs.last_started(tx, names)
        all_paused = catalog.app_state(tx).paused
    return [
        _job_info(found[name], last_runs.get(name), now, nearby, all_paused)
        for name in names
        if name in found and not found[name].removed
    ]


def _job_info(
    job: JobRecord, last: RunRecord | None, now: datetime, nearby: Nearby, all_paused: bool
) -> JobInfo:
    paused = job.paused or all_paused
    running = any(run.state is RunState.RUNNING for run in job.runs)
    return JobInfo(
        key=job.key,
        description=job.description,
        state=job_state(cancelled=job.cancelled, running=running, has_run=last is not None),
        paused=paused,
        cancelled=job.cancelled,
        next_run=None if paused or job.cancelled else next_run(job),
        last_run=last.info(nearby.read_result) if last else None,
        elapsed=(last.ended_at or now) - last.started_at if last and last.started_at else None,
        run_time=nearby.run_times.get(last.id, last.progress.run_time) if last else None,
        triggers=list(_triggers(job)),
        actors=nearby.actors.get(job.job, ()),
    )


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
