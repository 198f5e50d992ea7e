"""SQLite: a file that the processes of one machine share, or this process's memory."""

import contextlib
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, QueuePool, StaticPool, create_engine

from batchjobs.errors import StoreError
from batchjobs.store.backends import sqlite_files
from batchjobs.store.backends.backend import DAMAGED, Backend, no_store
from batchjobs.store.backends.connections import Connections, FileConnections, OneConnection
from batchjobs.store.backends.sqlite_files import BUSY_SECONDS, StoreFiles

if TYPE_CHECKING:
    import filelock

_HAS_EFFECTIVE_IDS = os.access in os.supports_effective_ids
OWN_FOLDER = ".batchjobs"
_UNWRITABLE = "Let this user write to the file and its folder, or set `store` to another place."
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_ADVICE = {
    **dict.fromkeys(_DAMAGE, DAMAGED),
    sqlite3.SQLITE_BUSY: "Close the program that is holding a transaction open on it.",
    sqlite3.SQLITE_FULL: "Free some space on its disk.",
    sqlite3.SQLITE_IOERR: "Check that its disk has space and works.",
    sqlite3.SQLITE_CANTOPEN: _UNWRITABLE,
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
}


class SqliteMemory(Backend):
    location = "memory"
    reach = "this scheduler alone, and nothing survives it"
    connections: type[Connections] = OneConnection

    def __init__(self, connect: Callable[[], Any] | None = None, **pool: Any) -> None:
        if sqlite3.sqlite_version_info < (3, 33):
            raise StoreError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and batchjobs needs 3.33 or "
                "newer. Upgrade it, or set `store` to a PostgreSQL database."
            )
        self.engine = create_engine(
            "sqlite://",
            creator=connect or (lambda: sqlite_files.connect(":memory:")),
            pool_reset_on_return=None,
            **(pool or {"poolclass": StaticPool}),
        )

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def can_try_again(self, connection: Connection, error: Any) -> bool:
        return _code(error) == sqlite3.SQLITE_BUSY

    def begin(self, cursor: Any, app: str, *, exclusive: bool, durable: bool) -> None:
        cursor.execute("BEGIN IMMEDIATE")

    def advice(self, error: Any) -> str:
        return _ADVICE.get(_code(error), "")

    def is_alive(self, node: str, *, lease_expired: bool) -> bool:
        return True


class SqliteFile(SqliteMemory):
    """A node holds an OS lock on a file of its own, which only its death frees."""

    reach = "the processes on this machine"
    connections = FileConnections
    settles = True
    _was_durable = False
    _lock_mode = 0o600
    """As the store's, once that exists: whoever may use it must be able to try a node's lock."""

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self._path = path = Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 (never raises)
        self.location = str(path)
        self._nodes = path.with_name(f"{path.name}-nodes")
        self._locks: dict[str, filelock.BaseFileLock] = {}
        try:
            if create:
                self._refuse_to_replace_one_in_use()
                sqlite_files.create_privately(path, own_folder=path.parent.name == OWN_FOLDER)
            self._files = StoreFiles(path)
            self._lock_mode = path.stat().st_mode & 0o666
        except OSError as error:
            if not create:
                raise no_store(self.location, error.strerror) from None
            raise StoreError(f"Cannot create the store {path}: {error}. {_UNWRITABLE}") from None
        # SQLite would leave read-only -wal and -shm files, which outlast a chmod of the store.
        if create and not os.access(path, os.W_OK, effective_ids=_HAS_EFFECTIVE_IDS):
            raise StoreError(f"The store {path} is read-only. {_UNWRITABLE}")
        connect = self._files.connect
        super().__init__(connect, poolclass=QueuePool, max_overflow=-1, pool_use_lifo=True)

    def _refuse_to_replace_one_in_use(self) -> None:
        """A new store would delete the log of the old, and run its slots a second time."""
        if self._path.exists() or not self._nodes.is_dir():
            return
        nodes = (each.name for each in self._nodes.iterdir())
        live = [node for node in nodes if self.is_alive(node, lease_expired=False)]
        if live and not self._path.exists():  # they may have created it just now
            raise StoreError(
                f"The store {self._path} was deleted or moved while in use by {', '.join(live)}. "
                "Put it back, or stop those schedulers to start with an empty store."
            )

    def begin(self, cursor: Any, app: str, *, exclusive: bool, durable: bool) -> None:
        if exclusive:
            self._files.check()
        if durable or self._was_durable:
            cursor.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._was_durable = durable
        super().begin(cursor, app, exclusive=exclusive, durable=durable)
        self._files.note_logs_of(cursor.connection)

    def after_failure(self, connection: Any, error: Any, app: str) -> None:
        if _code(error) in _DAMAGE:
            raise error  # ends the connection, whose cache would keep the bad pages after a repair

    def check(self, connection: Connection) -> None:
        finding = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
        if finding != "ok":
            detail = finding.splitlines()[-1]
            raise StoreError(f"The store {self.location} is damaged ({detail}). {DAMAGED}")

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()
        super().lock_schema(connection)

    def settle(self, cursor: Any) -> None:
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def restart_log(self, cursor: Any) -> None:
        # The file may be shared with a program that uses this number.
        (version,) = cursor.execute("PRAGMA user_version").fetchone()
        cursor.execute(f"PRAGMA user_version = {version}")

    def appear(self, node: str) -> None:
        if node in self._locks and (self._nodes / node).exists():
            return
        self._files.check()
        try:
            self._nodes.mkdir(mode=0o700, exist_ok=True)
            self._locks[node] = self._lock(node)
            self._locks[node].acquire(timeout=BUSY_SECONDS)
        except OSError as error:
            problem = f"Cannot lock a file in {self._nodes}: {error}"
            raise StoreError(f"{problem}. {_UNWRITABLE}") from None

    def vanish(self, node: str) -> None:
        if lock := self._locks.pop(node, None):
            lock.release(force=True)
        with contextlib.suppress(OSError):
            (self._nodes / node).unlink()

    def is_alive(self, node: str, *, lease_expired: bool) -> bool:
        try:
            if not (self._nodes / node).exists():
                return False
            if node in self._locks:
                return True
            with self._lock(node).acquire(blocking=False):
                return False
        except OSError:  # it is locked; or we cannot tell, and an error never grants ownership
            return True

    def _lock(self, node: str) -> "filelock.BaseFileLock":
        import filelock

        return filelock.FileLock(self._nodes / node, mode=self._lock_mode, thread_local=False)


def _code(error: Any) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
