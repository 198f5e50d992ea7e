"""Plans: chunks of batches, and a row for each batch that has met a setback.

A batch that succeeds at once costs no write of its own: the cursor in its run's checkpoint
passes it.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, delete, select

from batchjobs.common.spans import TICK
from batchjobs.model.plans import BatchState, Chunk, PlannedBatch, Progress, Verdict
from batchjobs.store.bulk import upsert
from batchjobs.store.schema import chunks, setbacks
from batchjobs.store.sql import Row, Transaction, instant, matching, micros

_SAVE_CHUNK = upsert(chunks, ["plan", "last"], ["texts"])
_CHUNK_FROM = (
    select(chunks.c.first, chunks.c.texts, chunks.c.ids, chunks.c.marks)
    .where(*matching(chunks, "plan"), chunks.c.last >= bindparam("index"))
    .order_by(chunks.c.last)
    .limit(1)
)
_DELETE_CHUNK = delete(chunks).where(*matching(chunks, "plan", "last"))

_SETBACKS = select(*(c for c in setbacks.c if c.name != "plan")).where(*matching(setbacks, "plan"))
_BY_DUE = (
    _SETBACKS.where(*matching(setbacks, "state"))
    .order_by(setbacks.c.due, setbacks.c.position)
    .limit(bindparam("limit"))
)
_IN_ORDER = (
    _SETBACKS.where(setbacks.c.position >= bindparam("start"))
    .order_by(setbacks.c.position)
    .limit(bindparam("limit"))
)
_SAVE_SETBACK = upsert(
    setbacks, ["plan", "position"], [c.name for c in setbacks.c if not c.primary_key]
)
_SOME_POSITIONS = select(setbacks.c.position).where(*matching(setbacks, "plan")).limit(500)
_DELETE_SETBACK = delete(setbacks).where(*matching(setbacks, "plan", "position"))


def save_chunk(tx: Transaction, plan: str, chunk: Chunk) -> None:
    lines = {name: "\n".join(getattr(chunk, name)) for name in ("texts", "ids", "marks")}
    tx.run(_SAVE_CHUNK, plan=plan, first=chunk.first, last=chunk.last, **lines)


def chunk_from(tx: Transaction, plan: str, index: int) -> Chunk | None:
    """The chunk that holds batch `index`, or else the next one."""
    for first, texts, *more in tx.rows(_CHUNK_FROM, plan=plan, index=index):
        return Chunk(first, texts.split("\n"), *(each.split("\n") if each else [] for each in more))
    return None


def delete_chunk(tx: Transaction, plan: str, chunk: Chunk) -> None:
    tx.run(_DELETE_CHUNK, plan=plan, last=chunk.last)


def save_setbacks(tx: Transaction, plan: str, batches: Iterable[PlannedBatch]) -> None:
    tx.run_many(_SAVE_SETBACK, [_row(plan, batch) for batch in batches])


def delete_setbacks(tx: Transaction, plan: str, indexes: Iterable[int]) -> None:
    tx.run_many(_DELETE_SETBACK, [{"plan": plan, "position": index} for index in indexes])


def setbacks_by_due(
    tx: Transaction, plan: str, state: BatchState, limit: int
) -> list[PlannedBatch]:
    return [_batch(row) for row in tx.rows(_BY_DUE, plan=plan, state=state.value, limit=limit)]


def delete_some_setbacks(tx: Transaction, plan: str) -> bool:
    """False if there were none."""
    indexes = [index for (index,) in tx.rows(_SOME_POSITIONS, plan=plan)]
    delete_setbacks(tx, plan, indexes)
    return bool(indexes)


def setbacks_from(tx: Transaction, progress: Progress, start: int) -> list[PlannedBatch]:
    """A page of setbacks in plan order."""
    rows = tx.rows(_IN_ORDER, plan=progress.plan, start=start, limit=progress.page)
    return [_batch(row) for row in rows]


def leftovers(tx: Transaction, progress: Progress, start: int) -> list[PlannedBatch]:
    """A page, in order, of the batches from `start` on that did not succeed."""
    plan = progress.plan
    assert plan is not None
    page = setbacks_from(tx, progress, start)
    untouched = min(
        [index for index in (*progress.open, max(progress.cursor, start)) if index >= start]
    )
    chunk = chunk_from(tx, plan, untouched)
    if chunk is None:
        return page
    indexes = range(max(chunk.first, start), chunk.last + 1)
    end = min(chunk.last, page[-1].index) if len(page) == progress.page else chunk.last
    page += [chunk.batch(plan, index) for index in indexes if progress.is_untouched(index)]
    return sorted((batch for batch in page if batch.index <= end), key=lambda batch: batch.index)


def _row(plan: str, batch: PlannedBatch) -> dict[str, Any]:
    assert batch.state is not None
    return {
        "plan": plan,
        "position": batch.index,
        "id": batch.id,
        "text": batch.text,
        "mark": batch.mark,
        "state": batch.state.value,
        "attempts": batch.attempts,
        "failed_at": micros(batch.failed_at),
        "delay": None if batch.after is None else batch.after // TICK,
        "due": micros(batch.due),
        "error": batch.error,
        "traceback": batch.traceback,
        "verdict": batch.verdict and str(batch.verdict),
        "commit_attempts": batch.commit_attempts,
    }


def _batch(row: Row) -> PlannedBatch:
    (
        index,
        batch_id,
        text,
        state,
        attempts,
        failed_at,
        delay,
        due,
        error,
        trace,
        verdict,
        commits,
        mark,
    ) = row
    after = None if delay is None else TICK * delay
    times = instant(failed_at), after, instant(due)
    return PlannedBatch(
        index,
        batch_id,
        text,
        mark,
        BatchState(state),
        attempts,
        *times,
        error,
        trace,
        verdict and Verdict(verdict),
        commits,
    )
