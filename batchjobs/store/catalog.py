"""Jobs and their triggers, and the revisions by which nodes notice changes."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

from sqlalchemy import bindparam, delete, exists, false, select, update

from batchjobs.model.records import RunRecord
from batchjobs.store import runs
from batchjobs.store.schema import apps, jobs, own_triggers, triggers
from batchjobs.store.schema import runs as runs_table
from batchjobs.store.sql import (
    Row,
    Transaction,
    among,
    instant,
    listed,
    matching,
    micros,
    placeholders,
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
    added: bool = False
    data: dict[str, Any] = field(default_factory=dict)
    node: str | None = None
    """Set on one node's copy of a trigger, which `shared` then is."""
    shared: "TriggerRecord | None" = None
    _read: tuple[str, Trigger] | None = field(default=None, compare=False, repr=False)

    def retire(self) -> "TriggerRecord":
        self.spec, self.paused = None, False
        self.position = self.position._replace(next_slot=None)
        return self

    @property
    def trigger(self) -> Trigger:
        assert self.spec is not None
        if self._read is None or self._read[0] is not self.spec:
            self._read = self.spec, trigger_from_json(self.spec)
        return self._read[1]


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
    code: str | None = None
    definition: str | None = None
    transient: bool = False
    everywhere: bool = False
    removed: bool = False
    triggers: dict[str, TriggerRecord] = field(default_factory=dict)
    runs: list[RunRecord] = field(default_factory=list)
    """The unfinished ones, oldest first."""

    def has_trigger(self, name: str) -> bool:
        return name in self.triggers and self.triggers[name].spec is not None


def _all_but(table: Any, *names: str) -> list[Any]:
    return [column for column in table.c if column.name not in names]


_JOBS = select(*_all_but(jobs, "app", "revision")).where(
    *matching(jobs, "app"), among(jobs.c.job, "jobs")
)
_TRIGGERS = select(*_all_but(triggers, "app")).where(
    *matching(triggers, "app"), among(triggers.c.job, "jobs")
)
_ALL_KEYS = select(jobs.c.job).where(*matching(jobs, "app")).order_by(jobs.c.job)
_KEYS = _ALL_KEYS.where(jobs.c.removed == false())
_ALL_DEFINITIONS = select(jobs.c.job, jobs.c.key, jobs.c.definition, jobs.c.removed).where(
    *matching(jobs, "app")
)
_DEFINITIONS = _ALL_DEFINITIONS.where(among(jobs.c.job, "jobs"))
_CODE = select(jobs.c.job, jobs.c.code).where(*matching(jobs, "app"), jobs.c.code.is_not(None))
_FORGET = delete(jobs).where(
    *matching(jobs, "app"),
    among(jobs.c.job, "jobs"),
    jobs.c.removed,
    ~exists().where(runs_table.c.app == jobs.c.app, runs_table.c.job == jobs.c.job),
)
_PAUSE_ALL = update(apps).where(*matching(apps, "app")).values(paused=bindparam("paused"))
_SAVE_JOB = upsert(jobs, ["app", "job"], [c.name for c in jobs.c if not c.primary_key])
_SAVE_TRIGGER = upsert(
    triggers, ["app", "job", "name"], [c.name for c in triggers.c if not c.primary_key]
)
_OWN_TRIGGERS = select(*_all_but(own_triggers, "app", "node")).where(
    *matching(own_triggers, "app", "node"), among(own_triggers.c.job, "jobs")
)
_SAVE_OWN_TRIGGER = upsert(
    own_triggers, ["app", "node", "job", "name"], [c.name for c in triggers.c if not c.primary_key]
)
_APPS = select(apps.c.app).order_by(apps.c.app)
_APP = select(apps.c.revision, apps.c.paused, apps.c.edits).where(*matching(apps, "app"))
_REVISE = update(apps).where(*matching(apps, "app")).values(revision=apps.c.revision + 1)
_COUNT_EDIT = update(apps).where(*matching(apps, "app")).values(edits=apps.c.edits + 1)
_OF_TRIGGER = update(triggers).where(*matching(triggers, "app", "job", "name"))
_ADVANCE = _OF_TRIGGER.values(placeholders(["last_slot", "next_slot", "fired"]))
_SUCCEED = _OF_TRIGGER.values(placeholders(["previous_success"]))
_TOUCH = (
    update(jobs)
    .where(*matching(jobs, "app"), among(jobs.c.job, "jobs"))
    .values(revision=bindparam("revision"))
)
_CHANGED = select(jobs.c.job).where(*matching(jobs, "app"), jobs.c.revision > bindparam("seen"))


def keys(tx: Transaction, *, even_removed: bool = False) -> list[str]:
    return [job for (job,) in tx.rows(_ALL_KEYS if even_removed else _KEYS)]


def definitions(tx: Transaction, wanted: Iterable[str] | None) -> Sequence[Row]:
    """The normal key, key, definition and removal of each job."""
    return (
        tx.rows(_ALL_DEFINITIONS) if wanted is None else tx.rows(_DEFINITIONS, jobs=listed(wanted))
    )


def code_paths(tx: Transaction) -> dict[str, str]:
    """The jobs that some program has registered."""
    return dict(tx.rows(_CODE))


def forget_removed(tx: Transaction, wanted: Iterable[str]) -> None:
    """Delete those that are removed and have no history left."""
    tx.run(_FORGET, jobs=listed(wanted))


def pause_all(tx: Transaction, paused: bool) -> None:
    tx.run(_PAUSE_ALL, paused=paused)


def load(tx: Transaction, wanted: Iterable[str], *, backlog: bool = False) -> dict[str, JobRecord]:
    """The jobs that exist, each with its triggers and its unfinished runs."""
    names = listed(wanted)
    found = {row[0]: _job(row) for row in tx.rows(_JOBS, jobs=names)}
    for row in tx.rows(_TRIGGERS, jobs=names):
        if job := found.get(row[0]):
            job.triggers[row[1]] = _trigger(row)
    for run in runs.unfinished(tx, names, backlog=backlog):
        if job := found.get(run.job):
            job.runs.append(run)
    return found


def save_jobs(tx: Transaction, records: Collection[JobRecord]) -> None:
    """Write the jobs' own rows, and have every node look at them."""
    if records:
        revision = revise(tx)
        tx.run_many(_SAVE_JOB, [_job_row(job, revision) for job in records])


def save_triggers(tx: Transaction, records: Collection[TriggerRecord]) -> None:
    tx.run_many(_SAVE_TRIGGER, [_trigger_row(r) for r in records if r.node is None])
    tx.run_many(_SAVE_OWN_TRIGGER, [_trigger_row(r) for r in records if r.node is not None])


def save_advances(tx: Transaction, records: Iterable[TriggerRecord]) -> None:
    rows = [
        {
            "job": record.job,
            "name": record.name,
            "last_slot": micros(record.position.last_slot),
            "next_slot": micros(record.position.next_slot),
            "fired": record.position.fired,
        }
        for record in records
    ]
    tx.run_many(_ADVANCE, rows)


def save_successes(tx: Transaction, records: Iterable[TriggerRecord]) -> None:
    rows = [
        {"job": r.job, "name": r.name, "previous_success": micros(r.previous_success)}
        for r in records
    ]
    tx.run_many(_SUCCEED, rows)


def own_triggers_of(
    tx: Transaction, node: str, wanted: Collection[str]
) -> dict[str, dict[str, TriggerRecord]]:
    found: dict[str, dict[str, TriggerRecord]] = {job: {} for job in wanted}
    for record in map(_trigger, tx.rows(_OWN_TRIGGERS, node=node, jobs=listed(wanted))):
        record.node = node
        found[record.job][record.name] = record
    return found


def touch(tx: Transaction, changed: Collection[str]) -> None:
    """Have every node look at these jobs."""
    if changed:
        tx.run(_TOUCH, jobs=listed(changed), revision=revise(tx))


def applications(tx: Transaction) -> list[str]:
    """All that share the database."""
    return [app for (app,) in tx.rows(_APPS)]


def app_state(tx: Transaction) -> tuple[int, bool]:
    """The revision, and whether everything is paused."""
    return app_state_and_edits(tx)[:2]


def app_state_and_edits(tx: Transaction) -> tuple[int, bool, int]:
    ((revision, paused, edits),) = tx.rows(_APP)
    return revision, bool(paused), edits


def count_edit(tx: Transaction) -> None:
    """Every transaction that changes a job, a trigger or an unfinished run must; see JobCache."""
    tx.run(_COUNT_EDIT)


def changed_since(tx: Transaction, revision: int) -> list[str]:
    return [job for (job,) in tx.rows(_CHANGED, seen=revision)]


def revise(tx: Transaction) -> int:
    tx.run(_REVISE)
    return app_state(tx)[0]


def _job(row: Row) -> JobRecord:
    job, key, description, zone, dedup, most, paused, cancelled, code, definition, *flags = row
    about = job, key, description, zone_named(zone), dedup, most, bool(paused), bool(cancelled)
    return JobRecord(*about, code, definition, *map(bool, flags))  # type: ignore[arg-type]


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
        "code": job.code,
        "definition": job.definition,
        "transient": job.transient,
        "everywhere": job.everywhere,
        "removed": job.removed,
        "revision": revision,
    }


def _trigger(row: Row) -> TriggerRecord:
    job, name, spec, paused, first, last, following, fired, success, *skips, added, data = row
    position = Position(instant(first), instant(last), instant(following), fired)
    record = TriggerRecord(job, name, spec, position, bool(paused), instant(success), *skips)
    if added:
        record.added, record.data = True, json.loads(data or "{}")
    return record


def _trigger_row(record: TriggerRecord) -> dict[str, Any]:
    position = record.position
    return {
        "job": record.job,
        "node": record.node,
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
        "added": record.added,
        "data": json.dumps(record.data) if record.data else None,
    }
