"""Statements over many rows.

Python's sqlite3 lets go of the GIL for every row, and beside a busy thread it takes 5 ms to get it
back. So on SQLite many rows travel as one JSON text, in either direction.
"""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, Table, bindparam, func, insert, select, text, true, update
from sqlalchemy.engine import Dialect

_Given = Mapping[str, Any]
"""What stands for each of a row's values."""


@dataclass(frozen=True, eq=False)
class Write:
    """A statement that writes one row, or with `of_all` each row of the JSON in `rows`."""

    names: Sequence[str]
    _build: Callable[[Dialect, _Given, bool], Any]

    def __call__(self, dialect: Dialect) -> Any:
        return self._build(dialect, {name: bindparam(name) for name in self.names}, False)

    def of_all(self, dialect: Dialect) -> Any:
        # Even `app` is in the rows. With a constant to seek, SQLite might loop over the table.
        each = func.json_each(bindparam("rows")).table_valued("value")
        # The offset keeps the subquery apart, or a row would be written out anew for each column.
        row = select(each.c.value).offset(0).subquery().c.value
        paths = {name: text(f"'$[{at}]'") for at, name in enumerate(self.names)}
        return self._build(dialect, {n: func.json_extract(row, p) for n, p in paths.items()}, True)


@functools.cache
def inserting(table: Table, names: tuple[str, ...]) -> Write:
    return Write(names, lambda _, given, many: _filled(insert(table), given, many))


def upsert(
    table: Table, on: Sequence[str], changing: Sequence[str] = (), adding: Sequence[str] = ()
) -> Write:
    """Insert a whole row; where `on` is taken, set only `changing`, and add to `adding`."""

    def build(dialect: Dialect, given: _Given, many: bool) -> Any:
        insert = importlib.import_module(f"sqlalchemy.dialects.{dialect.name}").insert(table)
        insert = _filled(insert, given, many)
        changes = {name: insert.excluded[name] for name in changing}
        changes |= {name: table.c[name] + insert.excluded[name] for name in adding}
        if changes:
            return insert.on_conflict_do_update(index_elements=on, set_=changes)
        return insert.on_conflict_do_nothing(index_elements=on)

    return Write([c.name for c in table.c if c is not table.autoincrement_column], build)


def replacing(table: Table) -> Write:
    """Insert a row, or overwrite the one with its primary key."""
    others = [column.name for column in table.c if not column.primary_key]
    return upsert(table, table.primary_key.columns.keys(), others)


@functools.cache
def updating(table: Table, on: tuple[str, ...], changing: tuple[str, ...], **held: str) -> Write:
    """`held` names further columns to match, each with the value that it must have."""

    def build(dialect: Dialect, given: _Given, many: bool) -> Any:
        pairs = {name: name for name in on} | held
        matches = (table.c[column] == given[name] for column, name in pairs.items())
        return update(table).where(*matches).values({name: given[name] for name in changing})

    return Write([*on, *held.values(), *changing], build)


@functools.cache
def gathered(query: Select[Any]) -> Select[Any]:
    """Its rows as one JSON text."""
    return select(func.json_group_array(func.json_array(*query.subquery().c)))


def _filled(insert: Any, given: _Given, many: bool) -> Any:
    if many:  # without a WHERE, SQLite takes an ON CONFLICT for the ON of a join
        return insert.from_select(list(given), select(*given.values()).where(true()))
    return insert.inline().values(given)
