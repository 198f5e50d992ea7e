"""Lends out a database's connections: one for all writes, and one to each reader."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Engine

_Errors = tuple[type[Exception], ...]


class Connections:
    def __init__(self, engine: Engine) -> None:
        self.write_lock = threading.Lock()
        """Our own threads queue here; in the database they would sleep and try again."""
        self.writer: Any = None
        self._engine = engine
        self._closed = False

    def open_writer(self) -> Any:
        self.writer = self.writer or self._engine.raw_connection()
        return self.writer

    def discard_writer(self) -> None:
        self.writer.invalidate()
        self.writer = None

    def writer_done(self) -> None:
        if self._closed:
            self._disconnect()

    @contextlib.contextmanager
    def reader(self, errors: _Errors) -> Iterator[Any]:
        """One that meets any of `errors` is not used again."""
        connection = self._take()
        try:
            yield connection
        except errors:
            connection.invalidate()
            raise
        finally:
            if self._closed and connection.is_valid:
                connection.invalidate()
            self._give_back(connection)

    def close(self) -> None:
        self._closed = True
        if self.write_lock.acquire(blocking=False):  # or else the writer does it
            try:
                self._disconnect()
            finally:
                self.write_lock.release()

    def _take(self) -> Any:
        return self._engine.raw_connection()

    def _give_back(self, connection: Any) -> None:
        connection.close()

    def _disconnect(self) -> None:
        if self.writer is not None:
            self.writer.close()
            self.writer = None
        self._engine.dispose()


class FileConnections(Connections):
    """Keeps a reader at hand. Going to the pool would be half of what an idle node costs."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._at_hand: list[Any] = []

    def _take(self) -> Any:
        try:
            return self._at_hand.pop()
        except IndexError:
            return super()._take()

    def _give_back(self, connection: Any) -> None:
        if connection.is_valid and not self._at_hand:
            self._at_hand.append(connection)
        else:
            connection.close()

    def _disconnect(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._at_hand.pop().close()
        super()._disconnect()


class OneConnection(Connections):
    """For a database in memory. It outlives `close`, so that history can still be read."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        weakref.finalize(self, engine.dispose).atexit = False

    @contextlib.contextmanager
    def reader(self, errors: _Errors) -> Iterator[Any]:
        with self.write_lock:
            yield self.open_writer()

    def _disconnect(self) -> None:
        pass
