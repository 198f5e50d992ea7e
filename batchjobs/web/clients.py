"""Bounds what HTTP clients can take. Each connection is one of the files that jobs need too."""

import asyncio
import logging
import sys
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from batchjobs import forks

PATIENCE_SECONDS = 10.0
_LEAST_BYTES = 10_000
"""What a client must send or take in that time, unless it completes its request."""
_MOST_CLIENTS = 128

_errors_only = logging.getLogger("batchjobs.http")
_errors_only.setLevel(logging.ERROR)  # uvicorn warns of every malformed request


def most_clients() -> int:
    if sys.platform == "win32":
        return _MOST_CLIENTS
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_CLIENTS if files < 0 else min(_MOST_CLIENTS, files // 8)


class Client(H11Protocol):
    """One too many displaces the stalest. Refusing it instead would shut out a health probe."""

    def __init__(self, clients: dict["Client", None], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # An open page asks every second. `access_log=False` would silence the host's server too.
        self.access_log = False
        self.logger = _errors_only
        self._clients = clients
        """All of this server's, stalest first."""
        self._timer: asyncio.TimerHandle | None = None
        self._received = self._unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        forks.withhold(self)
        if len(self._clients) >= most_clients():
            min(self._clients, key=Client._waits_for_us)._drop()
        self._renew()

    def fileno(self) -> int:
        return int(self.transport.get_extra_info("socket").fileno())

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def on_response_complete(self) -> None:
        if self in self._clients:
            self._renew()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def _waits_for_us(self) -> bool:
        has_asked = self.conn.their_state not in (h11.IDLE, h11.SEND_BODY)
        is_unanswered = self.conn.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY)
        return has_asked and is_unanswered and not self.transport.get_write_buffer_size()

    def _renew(self) -> None:
        self._forget()
        self._clients[self] = None
        self._received, self._unsent = 0, self.transport.get_write_buffer_size()
        self._timer = self.loop.call_later(PATIENCE_SECONDS, self._judge)

    def _judge(self) -> None:
        taken = self._unsent - self.transport.get_write_buffer_size()
        if self._waits_for_us() or max(self._received, taken) >= _LEAST_BYTES:
            self._renew()
        else:
            self._drop()

    def _drop(self) -> None:
        self._forget()
        self.transport.abort()  # `close` would wait for it to read

    def _forget(self) -> None:
        self._clients.pop(self, None)
        if self._timer is not None:
            self._timer.cancel()
