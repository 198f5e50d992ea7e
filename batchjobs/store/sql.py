"""Runs SQLAlchemy Core statements on a driver's cursor, and converts what goes in and out.

A statement is compiled once for each kind of database. Going through `Connection.execute` each
time would cost several times what SQLite does.
"""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, overload

from sqlalchemy import BigInteger, ClauseElement, ColumnElement, Table, Text, bindparam
from sqlalchemy.dialects import sqlite
from sqlalchemy.engine import Dialect
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

Row = tuple[Any, ...]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class Transaction:
    """Binds `app` in every statement, so that applications in one database never meet."""

    def __init__(self, cursor: Any, compiler: "Compiler", app: str, *, writing: bool) -> None:
        self.cursor = cursor
        self.app = app
        self.writing = writing
        self._compile = compiler.compile

    def run(self, statement: ClauseElement, **values: Any) -> int:
        """Returns the number of rows changed."""
        sql, constants = self._compile(statement)
        self.cursor.execute(sql, {**constants, **values, "app": self.app})
        return self.cursor.rowcount  # type: ignore[no-any-return]

    def rows(self, statement: ClauseElement, **values: Any) -> Sequence[Row]:
        self.run(statement, **values)
        return self.cursor.fetchall()  # type: ignore[no-any-return]

    def run_many(self, statement: ClauseElement, rows: Iterable[dict[str, Any]]) -> None:
        sql, constants = self._compile(statement)
        if values := [{**constants, **row, "app": self.app} for row in rows]:
            self.cursor.executemany(sql, values)


class Compiler:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self.compile: Callable[[ClauseElement], tuple[str, dict[str, Any]]]
        self.compile = functools.cache(self._compile)

    def _compile(self, statement: ClauseElement) -> tuple[str, dict[str, Any]]:
        compiled: Any = statement.compile(dialect=self._dialect)
        names = compiled.bind_names.items()
        return str(compiled), {name: bind.value for bind, name in names if not bind.required}


def matching(table: Table, *names: str) -> list[ColumnElement[bool]]:
    """`column = :column` for each name."""
    return [table.c[name] == bindparam(name) for name in names]


def placeholders(names: Iterable[str]) -> dict[str, Any]:
    return {name: bindparam(name) for name in names}


def upsert(table: Table, on: Sequence[str], changing: Iterable[str] = (), **values: Any) -> Any:
    """Insert a whole row; where `on` is taken, set only `changing` and `values`.

    SQLite and PostgreSQL spell this alike, so one form serves both.
    """
    columns = [column.name for column in table.c if column is not table.autoincrement_column]
    insert = sqlite.insert(table).inline().values(placeholders(columns))
    changes = {name: insert.excluded[name] for name in changing} | values
    if changes:
        return insert.on_conflict_do_update(index_elements=on, set_=changes)
    return insert.on_conflict_do_nothing(index_elements=on)


class _Listed(FunctionElement[str]):
    inherit_cache = True


def among(column: ColumnElement[str], name: str) -> ColumnElement[bool]:
    """Whether the column is in a list that is bound, through `listed`, as one value."""
    return column.bool_op("IN")(_Listed(bindparam(name, type_=Text)))


def listed(values: Iterable[str]) -> str:
    return json.dumps(list(values))


@compiles(_Listed, "sqlite")
def _listed_in_sqlite(element: _Listed, compiler: Any, **options: Any) -> str:
    return f"(SELECT value FROM json_each({compiler.process(element.clauses, **options)}))"


class DatabaseNow(FunctionElement[int]):
    """The one clock that all nodes share."""

    type = BigInteger()
    inherit_cache = True


@compiles(DatabaseNow, "sqlite")
def _now_in_sqlite(element: DatabaseNow, compiler: Any, **options: Any) -> str:
    return "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)"


def micros(instant: datetime | None) -> int | None:
    return None if instant is None else (instant - _EPOCH) // MICROSECOND


@overload
def instant(number: int) -> datetime: ...
@overload
def instant(number: None) -> None: ...
def instant(number: int | None) -> datetime | None:
    return None if number is None else _EPOCH + MICROSECOND * number
