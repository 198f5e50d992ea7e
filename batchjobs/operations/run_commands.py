"""Asking for runs, and cancelling them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import JsonValue, TypeAdapter, ValidationError

from batchjobs.errors import OperationError
from batchjobs.model.info import RunState
from batchjobs.model.records import RunRecord
from batchjobs.operations.lookup import find_job, find_run
from batchjobs.store import Store, Transaction
from batchjobs.store.catalog import JobRecord
from batchjobs.supervisor.changes import Changes

_DATA = TypeAdapter(dict[str, JsonValue])


def run_now(store: Store, now: datetime, key: str, data: Mapping[str, Any] | None) -> RunRecord:
    checked = checked_data(data)
    with store.write() as tx:
        job = _runnable(tx, key)
        run = RunRecord(job=job.job, key=job.key, scheduled_at=now, zone=job.zone, data=checked)
        changes = Changes(now)
        changes.request(job, run)
        changes.write(tx)
    return run


def retry(store: Store, now: datetime, run_id: str) -> RunRecord:
    """A new run for what the given one dropped or never reached."""
    with store.write() as tx:
        earlier = find_run(tx, run_id)
        _check_retriable(earlier)
        job = _runnable(tx, earlier.job)
        has_plan = earlier.progress.total is not None
        run = RunRecord(
            job=job.job,
            key=job.key,
            scheduled_at=earlier.scheduled_at,
            zone=earlier.zone,
            previous_success=earlier.previous_success,
            data=earlier.data,
            priority=earlier.priority,
            retry_of=earlier.id if has_plan else earlier.retry_of or earlier.id,
            data_of=earlier.trigger or earlier.data_of,
        )
        changes = Changes(now)
        changes.request(job, run)
        if run.state is not RunState.SKIPPED:
            changes.edit(earlier).retried_by = run.id
        changes.write(tx)
    return run


def cancel_run(store: Store, now: datetime, run_id: str) -> RunRecord:
    """Does nothing to a run that has already ended."""
    with store.write() as tx:
        found = find_run(tx, run_id)
        if not found.state.finished:
            job, changes = find_job(tx, found.job), Changes(now)
            found = next(run for run in job.runs if run.id == run_id)
            changes.cancel(job, found, "it was cancelled on request")
            changes.write(tx)
    return found


def checked_data(data: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        return _DATA.validate_python({} if data is None else data)
    except ValidationError as error:
        where = error.errors()[0]["loc"][:1]
    what = f"data[{where[0]!r}] is not" if where else f"a {type(data).__name__} is not"
    raise OperationError(
        f"A run's data is stored, so it must be a mapping of text to JSON values; {what}."
    )


def _runnable(tx: Transaction, key: str) -> JobRecord:
    job = find_job(tx, key)
    if job.cancelled:
        raise OperationError(f"{job.key} is cancelled. Resume it first.")
    return job


def _check_retriable(run: RunRecord) -> None:
    progress = run.progress
    if run.state not in (RunState.FAILED, RunState.CANCELLED):
        problem = f"its state is {run.state}, and only a failed or cancelled run can be"
    elif run.retried_by is not None:
        problem = f"run {run.retried_by} has already retried it. Retry that one if it failed"
    elif progress.total is not None and progress.succeeded == progress.total:
        problem = "all its batches succeeded"
    elif progress.succeeded and not progress.resumable:
        problem = (
            "its plan could not be stored, so the batches that succeeded would be repeated. "
            "If that is safe, start a new run"
        )
    else:
        return
    raise OperationError(f"Run {run.id} cannot be retried: {problem}.")
