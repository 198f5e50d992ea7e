"""A SQLite store's files: who may create them, and whether they are still the ones we opened."""

import contextlib
import functools
import sqlite3
import stat
from pathlib import Path
from typing import Any

from batchjobs.errors import StoreError

BUSY_SECONDS = 5.0
_PRAGMAS = (
    "synchronous = NORMAL",
    "fullfsync = ON",  # on macOS, a plain fsync stops at the drive's cache
    "cache_size = -1000",  # KB. Another's commit empties it anyway.
    "wal_autocheckpoint = 4000",  # a backstop for `settle`: that commit waits for the disk
)

_Identity = tuple[int, int] | None


class FileConnection(sqlite3.Connection):
    is_open = True

    def close(self) -> None:
        self.is_open = False
        super().close()


class StoreFiles:
    """SQLite would go on in a deleted file, while new processes ran the same slots again."""

    def __init__(self, path: Path) -> None:
        found = path.stat()
        self._path, self._identity = path, (found.st_dev, found.st_ino)
        self._logs: tuple[FileConnection | None, dict[Path, _Identity]] = None, {}

    def connect(self) -> FileConnection:
        # On any other file in its place, SQLite would delete our log or play it into that file.
        self.check()
        return connect(f"{self._path.as_uri()}?mode=rw")

    def note_logs_of(self, writer: Any) -> None:
        """They come and go with the connections, but not while this one is open."""
        if writer is not self._logs[0]:
            logs = (Path(f"{self._path}-{ending}") for ending in ("wal", "shm"))
            self._logs = writer, {log: _identity(log) for log in logs}

    def check(self) -> None:
        if _identity(self._path) != self._identity:
            raise _gone(f"The store {self._path}")
        writer, logs = self._logs
        for log, identity in logs.items():
            if _identity(log) != identity and writer and writer.is_open:
                raise _gone(f"The store's file {log}")


def connect(uri: str) -> FileConnection:
    connection = sqlite3.connect(
        uri,
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=FileConnection,
    )
    # Or one damaged text would make every query fail that touches its row.
    connection.text_factory = functools.partial(str, errors="replace")
    try:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def create_privately(path: Path, *, own_folder: bool) -> None:
    """SQLite gives the log files the store's own permissions."""
    folder = path.parent
    # Only a folder that is ours: a `*` in the user's project would hide all of it from git.
    if not folder.exists() or (own_folder and not path.exists()):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(PermissionError):  # a mounted volume has another owner
            folder.chmod(0o700)
        (folder / ".gitignore").write_text("*\n")
    # Never open a file that exists: closing it would drop this process's SQLite locks on it.
    with contextlib.suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    found = path.stat()
    # An empty file is about to become a store. One that was made for a group is left to it.
    if stat.S_ISREG(found.st_mode) and found.st_size == 0 and found.st_mode & stat.S_IRWXO:
        with contextlib.suppress(PermissionError):
            path.chmod(found.st_mode & stat.S_IRWXU)


def _identity(path: Path) -> _Identity:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _gone(what: str) -> StoreError:
    return StoreError(f"{what} was deleted or replaced. Put it back, or restart the program.")
