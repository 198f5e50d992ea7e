"""Jobs, and the revisions by which nodes notice changes."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from sqlalchemy import bindparam, delete, exists, false, select, update

from batchjobs.model.stored_jobs import JobRecord
from batchjobs.store.bulk import upsert
from batchjobs.store.damage import Reading
from batchjobs.store.schema import apps, jobs
from batchjobs.store.schema import runs as runs_table
from batchjobs.store.sql import (
    Row,
    Transaction,
    all_but,
    among,
    listed,
    matching,
)
from batchjobs.store.tables import positions, runs

_JOBS = select(*all_but(jobs, "app", "revision")).where(
    *matching(jobs, "app"), among(jobs.c.job, "jobs")
)
_ALL_KEYS = select(jobs.c.job).where(*matching(jobs, "app")).order_by(jobs.c.job)
_KEYS = _ALL_KEYS.where(jobs.c.removed == false())
_ALL_DEFINITIONS = select(jobs.c.job, jobs.c.key, jobs.c.definition, jobs.c.removed).where(
    *matching(jobs, "app")
)
_DEFINITIONS = _ALL_DEFINITIONS.where(among(jobs.c.job, "jobs"))
_ALL_AUTHORS = select(jobs.c.job, jobs.c.author).where(
    *matching(jobs, "app"), jobs.c.author.is_not(None)
)
_AUTHORS = _ALL_AUTHORS.where(among(jobs.c.job, "jobs"))
_CODE = select(jobs.c.job, jobs.c.code).where(*matching(jobs, "app"), jobs.c.code.is_not(None))
_OTHER_APP = select(jobs.c.app).where(
    jobs.c.app != bindparam("app"), among(jobs.c.code, "paths"), jobs.c.removed == false()
)
_FORGET = delete(jobs).where(
    *matching(jobs, "app"),
    among(jobs.c.job, "jobs"),
    jobs.c.removed,
    ~exists().where(runs_table.c.app == jobs.c.app, runs_table.c.job == jobs.c.job),
)
_PAUSE_ALL = update(apps).where(*matching(apps, "app")).values(paused=bindparam("paused"))
_SAVE_JOB = upsert(jobs, ["app", "job"], [c.name for c in jobs.c if not c.primary_key])
_APPS = select(apps.c.app).order_by(apps.c.app)
_APP = select(apps.c.revision, apps.c.paused, apps.c.edits).where(*matching(apps, "app"))
_REVISE = update(apps).where(*matching(apps, "app")).values(revision=apps.c.revision + 1)
_COUNT_EDIT = update(apps).where(*matching(apps, "app")).values(edits=apps.c.edits + 1)
_TOUCH = (
    update(jobs)
    .where(*matching(jobs, "app"), among(jobs.c.job, "jobs"))
    .values(revision=bindparam("revision"))
)
_SIGN = (
    update(jobs)
    .where(*matching(jobs, "app"), among(jobs.c.job, "jobs"))
    .values(author=bindparam("author"))
)
_CHANGED = select(jobs.c.job).where(*matching(jobs, "app"), jobs.c.revision > bindparam("seen"))


def keys(tx: Transaction, *, even_removed: bool = False) -> list[str]:
    return [job for (job,) in tx.rows(_ALL_KEYS if even_removed else _KEYS)]


def definitions(tx: Transaction, wanted: Iterable[str] | None) -> Iterator[Row]:
    """The normal key, key, definition and removal of each job."""
    if wanted is None:
        return tx.stream(_ALL_DEFINITIONS)
    return tx.stream(_DEFINITIONS, jobs=listed(wanted))


def authors(tx: Transaction, wanted: Iterable[str] | None) -> dict[str, str]:
    """The node that wrote each job's schedule, where that is known."""
    if wanted is None:
        return dict(tx.many_rows(_ALL_AUTHORS))
    return dict(tx.many_rows(_AUTHORS, jobs=listed(wanted)))


def code_paths(tx: Transaction) -> dict[str, str]:
    """The jobs that some program has registered."""
    return dict(tx.rows(_CODE))


def other_application_with(tx: Transaction, paths: Iterable[str]) -> str | None:
    """One that has registered any of this code."""
    return next((app for (app,) in tx.rows(_OTHER_APP, paths=listed(paths))), None)


def forget_removed(tx: Transaction, wanted: Iterable[str]) -> None:
    """Delete those that are removed and have no history left."""
    tx.run(_FORGET, jobs=listed(wanted))


def pause_all(tx: Transaction, paused: bool) -> None:
    tx.run(_PAUSE_ALL, paused=paused)


def load(tx: Transaction, wanted: Iterable[str], *, backlog: bool = False) -> dict[str, JobRecord]:
    """The jobs that exist, each with its triggers and its unfinished runs."""
    names = listed(wanted)
    found = {row[0]: _job(row) for row in tx.many_rows(_JOBS, jobs=names)}
    for trigger in positions.of_jobs(tx, names):
        if job := found.get(trigger.job):
            job.triggers[trigger.name] = trigger
    for run in runs.unfinished(tx, names, backlog=backlog):
        if job := found.get(run.job):
            job.runs.append(run)
    return found


def save_jobs(tx: Transaction, records: Collection[JobRecord]) -> None:
    """Write the jobs' own rows, and have every node look at them."""
    if records:
        revision = revise(tx)
        tx.run_many(_SAVE_JOB, [_job_row(job, revision) for job in records])


def touch(tx: Transaction, changed: Collection[str]) -> None:
    """Have every node look at these jobs."""
    if changed:
        tx.run(_TOUCH, jobs=listed(changed), revision=revise(tx))


def sign(tx: Transaction, wanted: Collection[str], author: str) -> None:
    """Make a node the author of schedules that already are as it would write them."""
    if wanted:
        tx.run(_SIGN, jobs=listed(wanted), author=author)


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
    job, key, description, zone, dedup, most, paused, cancelled, code, definition, *rest = row
    about = job, key, description, Reading().zone(zone), dedup, most, bool(paused), bool(cancelled)
    transient, everywhere, removed = map(bool, rest[:3])
    return JobRecord(*about, code, definition, transient, everywhere, removed, author=rest[3])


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
        "author": job.author,
    }
