"""Reads across all jobs. These stay quick with many jobs and a long history."""

from collections.abc import Sequence

from sqlalchemy import bindparam, false, func, select

from batchjobs.model.info import RunState
from batchjobs.store.schema import UNFINISHED, jobs, runs, triggers
from batchjobs.store.sql import Row, Transaction, matching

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
        func.min(triggers.c.next_slot).filter(triggers.c.paused == false()),
        func.max(triggers.c.previous_success),
    )
    .where(*matching(triggers, "app"))
    .group_by(triggers.c.job)
)
_UNFINISHED = (
    select(runs.c.job, func.count().filter(runs.c.state == bindparam("running")), func.count())
    .where(OURS, UNFINISHED)
    .group_by(runs.c.job)
)


def all_jobs(tx: Transaction, *, last_runs: bool) -> Sequence[Row]:
    """Name, key, paused, cancelled; then the last run's id, state, reason, start and end."""
    return tx.rows(_WITH_LAST_RUNS if last_runs else _JOBS)


def slots(tx: Transaction) -> dict[str, tuple[int | None, int | None]]:
    """Each job's next slot, and its last one that succeeded."""
    return {job: (upcoming, success) for job, upcoming, success in tx.rows(_SLOTS)}


def unfinished(tx: Transaction) -> dict[str, tuple[int, int]]:
    """How many of each job's runs are running, and how many wait."""
    rows = tx.rows(_UNFINISHED, running=RunState.RUNNING.value)
    return {job: (running, count - running) for job, running, count in rows}
