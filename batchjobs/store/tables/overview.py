"""Reads across all jobs. These stay quick with many jobs and a long history."""

import functools
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Select, bindparam, false, func, select

from batchjobs.model import RunState
from batchjobs.store.schema import UNFINISHED, jobs, runs, triggers
from batchjobs.store.sql import Transaction, matching, named

# The + keeps the planner off the index by job, which holds all of history. SQLite rates it as high
# as the index of unfinished runs, and takes whichever was created last.
OURS = runs.c.app + "" == bindparam("app")

_earlier = runs.alias()
LAST_STARTED = (
    select(_earlier.c.seq)
    .where(_earlier.c.app == jobs.c.app, _earlier.c.job == jobs.c.job)
    .where(_earlier.c.started_at.is_not(None))
    .order_by(_earlier.c.seq.desc())
    .limit(1)
    .correlate(jobs)
    .scalar_subquery()
)
_LIVE_JOBS = (*matching(jobs, "app"), jobs.c.removed == false())
_JOBS = select(jobs.c.job, jobs.c.key, jobs.c.paused, jobs.c.cancelled).where(*_LIVE_JOBS)
_WITH_LAST_RUNS = (
    _JOBS.add_columns(runs.c.id, runs.c.state, runs.c.reason, runs.c.started_at, runs.c.ended_at)
    .select_from(jobs.outerjoin(runs, runs.c.seq == LAST_STARTED))
    .order_by(jobs.c.job)
)
_SLOTS = (
    select(
        triggers.c.job,
        func.min(triggers.c.next_slot).filter(triggers.c.paused == false()).label("next_slot"),
        func.max(triggers.c.previous_success).label("previous_success"),
    )
    .where(*matching(triggers, "app"))
    .group_by(triggers.c.job)
)
_UNFINISHED = (
    select(runs.c.job, func.count().filter(runs.c.state == bindparam("running")), func.count())
    .where(OURS, UNFINISHED)
    .group_by(runs.c.job)
)


def all_jobs(tx: Transaction) -> Iterator[Any]:
    return named(_JOBS, tx.rows(_JOBS))


def jobs_with_last_runs(tx: Transaction, only: str | None) -> Iterator[Any]:
    return named(_WITH_LAST_RUNS, tx.rows(_narrowed(_WITH_LAST_RUNS, bool(only)), job=only))


def slots(tx: Transaction, only: str | None) -> dict[str, Any]:
    """Each job's `next_slot` and `previous_success`."""
    return {row.job: row for row in named(_SLOTS, tx.rows(_narrowed(_SLOTS, bool(only)), job=only))}


def unfinished(tx: Transaction, only: str | None = None) -> dict[str, tuple[int, int]]:
    """How many of each job's runs are running, and how many wait."""
    rows = tx.rows(_narrowed(_UNFINISHED, bool(only)), job=only, running=RunState.RUNNING.value)
    return {job: (running, count - running) for job, running, count in rows}


@functools.cache
def _narrowed(query: Select[Any], to_one_job: bool) -> Select[Any]:
    return query.where(query.selected_columns.job == bindparam("job")) if to_one_job else query
