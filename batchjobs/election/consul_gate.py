"""The gate in Consul: a key that a session locks.

A session can be destroyed under a leader that is cut off, and a lock delay does not outlast a
restart of Consul. So the holder keeps changing the lock's value, which stays when the session goes,
and its successor waits until that value is old. A holder that resigns leaves it empty.
"""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta

from batchjobs.consul import Consul, Entry, RolledBackError, operation
from batchjobs.election.gate import REQUEST_SECONDS, SESSION_SECONDS, Seat, segment, transactions
from batchjobs.errors import ConsulDeniedError, ConsulError, GateError

_LOCK_DELAY_SECONDS = 2
"""For standbys of the first release, which wait for nothing else."""
_BEAT_SECONDS = 2.0
_BEAT = b" beat "
_NO_LOCK = Entry(b"", None, 0)


class ConsulGate:
    validity = timedelta(seconds=0.8 * SESSION_SECONDS)

    def __init__(self, address: str | None, seat: Seat) -> None:
        self._client = Consul(address, timeout=REQUEST_SECONDS)
        self._seat = seat
        self._lock, self._states = f"{seat.path}/leader", f"{seat.path}/state/"
        self._session: str | None = None
        self._seen = _NO_LOCK
        self._value_seen_at = self._beat_at = self.vacant_at = 0.0
        self._has_lost_data = False

    def contend(self) -> str | None:
        with self._explained():
            lock = self._look()
            # After a restore, what this tenure wrote is gone. The next writes it again.
            if lock.session and lock.session == self._session and not self._has_lost_data:
                self._client.session.renew(self._session)
                if time.monotonic() >= self._beat_at:
                    self._commit(lock, _revision_of(lock), {})
                return self._session
            self._end_session()
            if not lock.session:
                self._take(lock)
            self._has_lost_data = False
            return self._session

    def revision(self) -> object:
        with self._explained():
            lock = self._look()
        return _revision_of(lock) or lock.modified

    def read(self, names: Collection[str]) -> dict[str, bytes]:
        # A token that may not read gets an empty list. It may not write either, so nothing starts.
        with self._explained():
            found = self._client.tree(self._states)
        return {name: found[key].value for name in names if (key := self._key(name)) in found}

    def write(self, values: Mapping[str, bytes]) -> None:
        with self._explained():
            for piece in transactions(values):
                self._commit(self._look(), self._new_revision(), piece)

    def resign(self) -> None:
        if self._session:
            unlock = operation("unlock", self._lock, Session=self._session)
            with self._explained():
                if time.monotonic() >= self.vacant_at:  # or the next holder has to wait too
                    with suppress(RolledBackError):
                        self._client.transact(unlock)
                self._end_session()

    def close(self) -> None:
        self._client.close()

    def _key(self, name: str) -> str:
        return self._states + segment(name)

    def _look(self) -> Entry:
        lock = self._client.tree(self._lock).get(self._lock, _NO_LOCK)
        self._has_lost_data |= lock.modified < self._seen.modified
        self._see(lock)
        return lock

    def _see(self, lock: Entry) -> None:
        if lock.value != self._seen.value:
            self._value_seen_at = time.monotonic()
        self._seen = lock

    def _take(self, lock: Entry) -> None:
        self.vacant_at = max(self.vacant_at, self._end_of_last_term(lock))
        # No health checks: one that failed would end the session before its TTL.
        self._session = self._client.session.create(
            self._seat.node, checks=[], lock_delay=_LOCK_DELAY_SECONDS, ttl=SESSION_SECONDS
        )
        unchanged = "check-index" if lock.modified else "check-not-exists"
        try:
            self._client.transact(
                operation(unchanged, self._lock, Index=lock.modified),
                operation("lock", self._lock, self._new_revision(), Session=self._session),
            )
        except RolledBackError:
            self._end_session()

    def _end_of_last_term(self, lock: Entry) -> float:
        """The latest that it can be, given this free lock."""
        validity = self.validity.total_seconds()
        if _BEAT in lock.value and not self._has_lost_data:
            return self._value_seen_at + _BEAT_SECONDS + validity
        was_deleted = not lock.modified and self._client.tree(self._states)
        is_in_doubt = lock.value or was_deleted or self._has_lost_data
        return time.monotonic() + validity if is_in_doubt else 0

    def _commit(self, lock: Entry, revision: bytes, values: Mapping[str, bytes]) -> None:
        # The index must move with each write, or one that timed out could land after its
        # successor. Consul moves it only for a new value.
        value, sent_at = revision + _BEAT + os.urandom(4).hex().encode(), time.monotonic()
        written = self._client.transact(
            operation("check-session", self._lock, Session=self._session),
            operation("cas", self._lock, value, Index=lock.modified),
            *(operation("set", self._key(name), state) for name, state in values.items()),
        )
        self._see(written[self._lock]._replace(value=value))
        self._beat_at = sent_at + _BEAT_SECONDS

    def _new_revision(self) -> bytes:
        return f"{self._seat.node} {os.urandom(4).hex()}".encode()

    def _end_session(self) -> None:
        if self._session:
            self._client.session.destroy(self._session)
            self._session = None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ConsulDeniedError as error:
            raise GateError(
                f'{error}. Its token needs key_prefix "{self._seat.path}/" {{ policy = "write" }} '
                'and session_prefix "" { policy = "write" }'
            ) from None
        except ConsulError as error:
            raise GateError(str(error)) from None


def _revision_of(lock: Entry) -> bytes:
    return lock.value.rpartition(_BEAT)[0] or lock.value
