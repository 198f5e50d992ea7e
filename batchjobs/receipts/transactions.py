"""The kinds of transaction that `batch_transaction` may return, behind one interface."""

import contextlib
import functools
import re
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import sqlalchemy

from batchjobs.errors import MisuseError
from batchjobs.receipts.table import DEFINITION, TABLE, Database

T = TypeVar("T")

_KINDS = (
    "Return SQLAlchemy's engine.begin() or sessionmaker.begin(), sync or async, or Django's "
    "transaction.atomic()."
)
_text = functools.cache(sqlalchemy.text)


class Transaction:
    """One that is open. It is used from a coroutine, which waits only if the transaction does."""

    def __init__(self, given: Any, database: Database, call: Any = None) -> None:
        self.given = given
        """`self.run.transaction`."""
        self._database, self._call = database, call
        self.is_async = call is not None

    async def do(self, work: Callable[[Database], T]) -> T:
        if self._call is None:
            return work(self._database)
        return await self._call(lambda _: work(self._database))  # type: ignore[no-any-return]


def is_async(manager: Any) -> bool:
    return not hasattr(manager, "__enter__") and hasattr(manager, "__aenter__")


@contextlib.asynccontextmanager
async def opened(manager: Any) -> AsyncIterator[Transaction]:
    """It commits if the block ends without an error, and only then."""
    if not (is_async(manager) or hasattr(manager, "__enter__")):
        raise _unknown(manager)
    async with contextlib.AsyncExitStack() as stack:
        if is_async(manager):
            given = await stack.enter_async_context(manager)
        else:
            given = stack.enter_context(manager)
        django = sys.modules.get("django.db.transaction")
        if django and (isinstance(manager, django.Atomic) or given is None):
            connection = django.get_connection(getattr(manager, "using", None))
            if not connection.in_atomic_block:
                raise _unknown(given)
            yield Transaction(connection, _Django(connection))
            return
        # `begin()` on a session or a connection gives the transaction, and not its owner.
        owner = getattr(given, "session", None) or given
        if type(given).__name__.endswith("Transaction") and owner is given:
            owner = getattr(given, "connection", given)
        database = _SqlAlchemy()
        transaction = Transaction(owner, database, getattr(owner, "run_sync", None))
        await transaction.do(lambda _: database.attach(owner, given))
        try:
            yield transaction
        finally:
            database.detach()
        if not database.commits_at_exit or given is manager is owner:  # as `engine.connect()`
            await transaction.do(lambda _: database.commit())


class _SqlAlchemy:
    _connection: sqlalchemy.Connection

    def attach(self, owner: Any, given: Any) -> None:
        owner = getattr(owner, "sync_session", None) or getattr(owner, "sync_connection", owner)
        orm = sys.modules.get("sqlalchemy.orm")
        is_session = orm and isinstance(owner, orm.Session)
        if not (is_session or isinstance(owner, sqlalchemy.Connection)):
            raise _unknown(given)
        self._owner, self.commits_at_exit = owner, owner.in_transaction()
        self._connection = connection = owner.connection() if is_session else owner
        self._begun = connection.get_transaction() or connection.begin()
        if _is_in_autocommit(connection):
            raise MisuseError(f"batch_transaction returned a connection in autocommit. {_KINDS}")
        self._guards: dict[str, Any] = {"commit": _refuse_commit}
        if connection.dialect.name == "sqlite":
            self._guards["savepoint"] = _really_begin
        for event, guard in self._guards.items():
            sqlalchemy.event.listen(connection, event, guard)

    def detach(self) -> None:
        for event, guard in self._guards.items():
            sqlalchemy.event.remove(self._connection, event, guard)

    def commit(self) -> None:
        self._owner.commit()

    def rows(self, sql: str, **values: Any) -> list[Any]:
        return list(self._connection.execute(_text(sql), values))

    def change(self, sql: str, **values: Any) -> int:
        if not self._begun.is_active:
            raise MisuseError(
                "the batch's transaction was ended before the hook returned. To undo all of it, "
                "raise; to undo a part, use begin_nested()."
            )
        return self._connection.execute(_text(sql), values).rowcount

    def has_table(self) -> bool:
        return sqlalchemy.inspect(self._connection).has_table(TABLE)

    def definition(self) -> list[str]:
        dialect = self._connection.dialect
        text = sqlalchemy.Text(2**24 if dialect.name in ("mysql", "mariadb") else None)
        types = {"text": text.compile(dialect), "number": sqlalchemy.BigInteger().compile(dialect)}
        return [statement.format(**types) for statement in DEFINITION]


class _Django:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def rows(self, sql: str, **values: Any) -> list[Any]:
        with self._connection.cursor() as cursor:
            cursor.execute(*_positional(sql, values))
            return list(cursor.fetchall())

    def change(self, sql: str, **values: Any) -> int:
        with self._connection.cursor() as cursor:
            cursor.execute(*_positional(sql, values))
            return int(cursor.rowcount)

    def has_table(self) -> bool:
        return TABLE in self._connection.introspection.table_names()

    def definition(self) -> list[str]:
        from django.db import models

        fields = {"text": models.TextField(), "number": models.BigIntegerField()}
        types = {name: field.db_type(self._connection) for name, field in fields.items()}
        return [statement.format(**types) for statement in DEFINITION]


def _positional(sql: str, values: dict[str, Any]) -> tuple[str, list[Any]]:
    return re.sub(r":\w+", "%s", sql), [values[name] for name in re.findall(r":(\w+)", sql)]


def _unknown(value: Any) -> MisuseError:
    kind = type(value).__name__
    return MisuseError(f"batch_transaction gave a {kind}, which cannot hold a receipt. {_KINDS}")


def _really_begin(connection: sqlalchemy.Connection, name: object) -> None:
    """sqlite3 begins only at the first write, so an earlier savepoint would commit by itself."""
    if not getattr(connection.connection.driver_connection, "in_transaction", True):
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def _is_in_autocommit(connection: sqlalchemy.Connection) -> bool:
    pooled = connection.connection
    if getattr(pooled.driver_connection, "in_transaction", None) is True:
        return False  # as SQLAlchemy advises for SQLite, with a BEGIN of the user's own
    with contextlib.suppress(NotImplementedError):
        return connection.dialect.detect_autocommit_setting(pooled.dbapi_connection)  # type: ignore[arg-type]
    return False


def _refuse_commit(connection: sqlalchemy.Connection) -> None:
    # SQLAlchemy takes a failed commit for ended, and would return it to the pool still open.
    connection.connection.rollback()
    raise MisuseError(
        "commit() would save the batch's writes without their receipt. "
        "Remove that call, or use flush(): the transaction commits when the hook returns."
    )
