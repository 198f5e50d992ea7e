"""The gate in Consul: a key that a session locks."""

import os
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from batchjobs.cluster.gate import REQUEST_SECONDS, SESSION_SECONDS, Seat, segment, transactions
from batchjobs.consul import Consul
from batchjobs.errors import ConsulDeniedError, ConsulError, GateError

_LOCK_DELAY_SECONDS = 2
"""Time for a leader to notice that an operator has destroyed its session."""


class ConsulGate:
    validity = timedelta(seconds=0.8 * SESSION_SECONDS)

    def __init__(self, address: str | None, seat: Seat) -> None:
        self._client = Consul(address, timeout=REQUEST_SECONDS)
        self._seat = seat
        self._lock, self._states = f"{seat.path}/leader", f"{seat.path}/state/"
        self._session: str | None = None

    def contend(self) -> str | None:
        with self._explained():
            holder: str | None = self._look().get("Session")
            if holder and holder == self._session:
                self._client.session.renew(holder)
                return self._session
            self._end_session()
            if not holder:
                # No health checks: one that failed would end the session before its TTL.
                self._session = self._client.session.create(
                    self._seat.node, checks=[], lock_delay=_LOCK_DELAY_SECONDS, ttl=SESSION_SECONDS
                )
                won = self._client.kv.put(self._lock, self._seat.node, acquire=self._session)
                holder = self._session if won is True else None
            return holder if holder == self._session else None

    def read(self, names: Collection[str]) -> dict[str, bytes]:
        # A token that may not read gets an empty list. It may not write either, so nothing starts.
        with self._explained():
            _, items = self._client.kv.get(self._states, recurse=True, consistency="consistent")
        found = {item["Key"]: item["Value"] or b"" for item in items or ()}
        return {name: found[key] for name in names if (key := self._key(name)) in found}

    def write(self, values: Mapping[str, bytes]) -> None:
        with self._explained():
            for piece in transactions(values):
                # The index must move with each write, or one that timed out could land after its
                # successor. Consul moves it only for a new value.
                mark = f"{self._seat.node} {os.urandom(4).hex()}".encode()
                operations = [
                    _operation("check-session", self._lock, Session=self._session),
                    _operation("cas", self._lock, mark, Index=self._look().get("ModifyIndex", 0)),
                    *(_operation("set", self._key(name), value) for name, value in piece.items()),
                ]
                self._client.txn.put(operations)

    def resign(self) -> None:
        if self._session:
            with self._explained():
                # Ending the session alone would bring the lock delay on.
                self._client.kv.put(self._lock, "", release=self._session)
                self._end_session()

    def close(self) -> None:
        self._client.close()

    def _key(self, name: str) -> str:
        return self._states + segment(name)

    def _look(self) -> dict[str, Any]:
        return self._client.kv.get(self._lock, consistency="consistent")[1] or {}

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


def _operation(verb: str, key: str, value: bytes = b"", **fields: object) -> dict[str, Any]:
    return {"KV": {"Verb": verb, "Key": key, "Value": b64encode(value).decode(), **fields}}
