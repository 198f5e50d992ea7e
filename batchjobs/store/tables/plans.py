"""Plans: chunks of batches, and a row for each batch that has met a setback.

A batch that succeeds at once costs no write of its own: the cursor in its run's checkpoint
passes it.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, delete, select

from batchjobs.common.spans import TICK, from_micros
from batchjobs.model import BatchState, Chunk, Gain, PlannedBatch, Progress, Verdict
from batchjobs.store.many_rows import replacing, upsert
from batchjobs.store.schema import chunks, setbacks
from batchjobs.store.sql import Row, Transaction, columns_for, fields_of, matching, micros

_SAVE_CHUNK = upsert(chunks, ["plan", "last"], ["texts"])
_CHUNK_FROM = (
    select(*columns_for(Chunk, chunks))
    .where(*matching(chunks, "plan"), chunks.c.last >= bindparam("index"))
    .order_by(chunks.c.last)
    .limit(1)
)
_DELETE_CHUNK = delete(chunks).where(*matching(chunks, "plan", "last"))
_DELETE_FROM = delete(chunks).where(*matching(chunks, "plan"), chunks.c.last >= bindparam("index"))

_COLUMNS = columns_for(PlannedBatch, setbacks, index="position", after="delay")
_AS_THEY_ARE = ("id", "text", "mark", "masked", "attempts", "commit_attempts", "error", "traceback")
_SETBACKS = select(*_COLUMNS).where(*matching(setbacks, "plan"))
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
_SAVE_SETBACK = replacing(setbacks)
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


def delete_chunks_from(tx: Transaction, plan: str, index: int) -> None:
    tx.run(_DELETE_FROM, plan=plan, index=index)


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
    indexes = tx.column(_SOME_POSITIONS, plan=plan)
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
    untouched = min(i for i in (*progress.open, max(progress.cursor, start)) if i >= start)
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
        **fields_of(batch, _AS_THEY_ARE),
        "plan": plan,
        "position": batch.index,
        "state": batch.state.value,
        "failed_at": micros(batch.failed_at),
        "delay": None if batch.after is None else batch.after // TICK,
        "due": micros(batch.due),
        "verdict": batch.verdict and str(batch.verdict),
        "gain": batch.gain and batch.gain.text(),
    }


def _batch(row: Row) -> PlannedBatch:
    batch: Any = PlannedBatch(*row)  # as stored, until each field is converted
    batch.state, batch.verdict = BatchState(batch.state), batch.verdict and Verdict(batch.verdict)
    batch.failed_at = None if batch.failed_at is None else from_micros(batch.failed_at)
    batch.due = None if batch.due is None else from_micros(batch.due)
    batch.after = None if batch.after is None else TICK * batch.after
    batch.gain = batch.gain and Gain.parse(batch.gain)
    return batch  # type: ignore[no-any-return]
