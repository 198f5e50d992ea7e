"""Jobs and their triggers, and the revisions by which nodes notice changes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

from sqlalchemy import bindparam, select, update

from batchjobs.model.records import RunRecord
from batchjobs.store import runs
from batchjobs.store.schema import apps, jobs, triggers
from batchjobs.store.sql import (
    Row,
    Transaction,
    among,
    instant,
    listed,
    matching,
    micros,
    upsert,
)
from batchjobs.triggers import Position, Trigger, trigger_from_json, zone_named


@dataclass(slots=True)
class TriggerRecord:
    job: str
    name: str
    spec: str | None
    position: Position
    paused: bool = False
    previous_success: datetime | None = None
    skip_run: str | None = None
    skip_reason: str | None = None
    skips: int = 0
    """How many slots in a row were skipped for `skip_reason`."""

    @property
    def trigger(self) -> Trigger:
        assert self.spec is not None
        return trigger_from_json(self.spec)


@dataclass(slots=True)
class JobRecord:
    job: str
    key: str
    description: str | None = None
    zone: tzinfo = UTC
    dedup: str = "drop"
    max_unfinished: int = 1
    paused: bool = False
    cancelled: bool = False
    triggers: dict[str, TriggerRecord] = field(default_factory=dict)
    runs: list[RunRecord] = field(default_factory=list)
    """The unfinished ones, oldest first."""


def _all_but(table: Any, *names: str) -> list[Any]:
    return [column for column in table.c if column.name not in names]


_JOBS = select(*_all_but(jobs, "app", "revision")).where(
    *matching(jobs, "app"), among(jobs.c.job, "jobs")
)
_TRIGGERS = select(*_all_but(triggers, "app")).where(
    *matching(triggers, "app"), among(triggers.c.job, "jobs")
)
_KEYS = select(jobs.c.job).where(*matching(jobs, "app")).order_by(jobs.c.job)
_SAVE_JOB = upsert(jobs, ["app", "job"], [c.name for c in jobs.c if not c.primary_key])
_SAVE_TRIGGER = upsert(
    triggers, ["app", "job", "name"], [c.name for c in triggers.c if not c.primary_key]
)
_APP = select(apps.c.revision, apps.c.paused).where(*matching(apps, "app"))
_REVISE = update(apps).where(*matching(apps, "app")).values(revision=apps.c.revision + 1)
_TOUCH = (
    update(jobs)
    .where(*matching(jobs, "app"), among(jobs.c.job, "jobs"))
    .values(revision=bindparam("revision"))
)
_CHANGED = select(jobs.c.job).where(*matching(jobs, "app"), jobs.c.revision > bindparam("seen"))


def keys(tx: Transaction) -> list[str]:
    return [job for (job,) in tx.rows(_KEYS)]


def load(tx: Transaction, wanted: Iterable[str]) -> dict[str, JobRecord]:
    """The jobs that exist, each with its triggers and its unfinished runs."""
    names = listed(wanted)
    found = {row[0]: _job(row) for row in tx.rows(_JOBS, jobs=names)}
    for row in tx.rows(_TRIGGERS, jobs=names):
        if job := found.get(row[0]):
            job.triggers[row[1]] = _trigger(row)
    for run in runs.unfinished(tx, names):
        if job := found.get(run.job):
            job.runs.append(run)
    return found


def save_jobs(tx: Transaction, records: Collection[JobRecord]) -> None:
    """Write the jobs' own rows, and have every node look at them."""
    if records:
        revision = _revise(tx)
        tx.run_many(_SAVE_JOB, (_job_row(job, revision) for job in records))


def save_triggers(tx: Transaction, records: Iterable[TriggerRecord]) -> None:
    tx.run_many(_SAVE_TRIGGER, map(_trigger_row, records))


def touch(tx: Transaction, changed: Collection[str]) -> None:
    """Have every node look at these jobs."""
    if changed:
        tx.run(_TOUCH, jobs=listed(changed), revision=_revise(tx))


def app_state(tx: Transaction) -> tuple[int, bool]:
    """The revision, and whether everything is paused."""
    ((revision, paused),) = tx.rows(_APP)
    return revision, bool(paused)


def changed_since(tx: Transaction, revision: int) -> list[str]:
    return [job for (job,) in tx.rows(_CHANGED, seen=revision)]


def _revise(tx: Transaction) -> int:
    tx.run(_REVISE)
    return app_state(tx)[0]


def _job(row: Row) -> JobRecord:
    job, key, description, zone, dedup, max_unfinished, paused, cancelled = row
    return JobRecord(
        job,
        key,
        description,
        zone_named(zone),
        dedup,
        max_unfinished,
        bool(paused),
        bool(cancelled),
    )


def _job_row(job: JobRecord, revision: int) -> dict[str, Any]:
    return {
        "job": job.job,
        "key": job.key,
        "description": job.description,
        "zone": str(job.zone),
        "dedup": job.dedup,
        "max_unfinished": job.max_unfinished,
        "paused": job.paused,
        "cancelled": job.cancelled,
        "revision": revision,
    }


def _trigger(row: Row) -> TriggerRecord:
    job, name, spec, paused, first, last, following, fired, success, *skips = row
    position = Position(instant(first), instant(last), instant(following), fired)
    return TriggerRecord(job, name, spec, position, bool(paused), instant(success), *skips)


def _trigger_row(record: TriggerRecord) -> dict[str, Any]:
    position = record.position
    return {
        "job": record.job,
        "name": record.name,
        "spec": record.spec,
        "paused": record.paused,
        "first_slot": micros(position.first_slot),
        "last_slot": micros(position.last_slot),
        "next_slot": micros(position.next_slot),
        "fired": position.fired,
        "previous_success": micros(record.previous_success),
        "skip_run": record.skip_run,
        "skip_reason": record.skip_reason,
        "skips": record.skips,
    }
