"""The batches' results: a row for each, under a key that a run shares with its retries."""

import importlib
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json
from sqlalchemy import JSON, BigInteger, Text, bindparam, cast, delete, func, select, text, true
from sqlalchemy.engine import Dialect

from batchjobs.model import Kept
from batchjobs.store.schema import results
from batchjobs.store.sql import Transaction, matching

_OF_WORK = matching(results, "work")
_PAGE = (
    select(*results.c["position", "text", "mark"])
    .where(*_OF_WORK, results.c.position >= bindparam("start"))
    .order_by(results.c.position)
    .limit(bindparam("limit"))
)
_SOME = select(results.c.position).where(*_OF_WORK).order_by(results.c.position).limit(2000)
_DELETE_SOME = delete(results).where(*_OF_WORK, results.c.position.in_(_SOME.correlate(None)))


def _save_all(dialect: Dialect) -> Any:
    """One statement for all the rows, which travel as JSON. Only a restart meets its own rows."""
    rows = bindparam("rows", type_=Text)
    if dialect.name == "sqlite":
        row = func.json_each(rows).table_valued("value").c.value
        parts: list[Any] = [func.json_extract(row, text(f"'$[{at}]'")) for at in range(3)]
    else:
        row = func.json_array_elements(cast(rows, JSON)).table_valued("value").c.value
        parts = [row.op("->>")(text(str(at))) for at in range(3)]
    given = select(bindparam("work", type_=Text), cast(parts[0], BigInteger), *parts[1:])
    insert = importlib.import_module(f"sqlalchemy.dialects.{dialect.name}").insert(results)
    insert = insert.from_select(results.c.keys(), given.where(true()))
    changes = {"text": insert.excluded.text, "mark": insert.excluded.mark}
    return insert.on_conflict_do_update(index_elements=["work", "position"], set_=changes)


def save(tx: Transaction, work: str, by_position: Mapping[int, Kept], longest: int) -> None:
    rows = [(position, *kept) for position, kept in by_position.items()]
    step = max(1, 16_000_000 // max(longest, 100))
    for at in range(0, len(rows), step):
        tx.run(_save_all, work=work, rows=to_json(rows[at : at + step]).decode())


def page(tx: Transaction, work: str, start: int, limit: int) -> list[tuple[int, Kept]]:
    rows = sorted(tx.many_rows(_PAGE, work=work, start=start, limit=limit))
    return [(position, Kept(text, mark)) for position, text, mark in rows]


def delete_some(tx: Transaction, work: str) -> bool:
    """False if there were none."""
    return tx.run(_DELETE_SOME, work=work) > 0
