"""Serves the app at `http-address`, on a thread of its own."""

import asyncio
import functools
import ipaddress
import secrets
import socket
import sys
from collections.abc import Callable
from typing import Any

import uvicorn
from pydantic import SecretStr

from batchjobs import forks
from batchjobs.errors import OperationError, SettingsError
from batchjobs.scheduler import Scheduler
from batchjobs.settings.models import split_address
from batchjobs.web.app import create_app
from batchjobs.web.clients import Client

_SHORTEST_TOKEN = 16
_GRACE_SECONDS = 1
_ACCEPTS_AT_ONCE = 4
"""asyncio accepts a whole backlog before any of it can be counted."""


class CannotListenError(OperationError):
    pass


def serve(scheduler: Scheduler, address: str) -> Callable[[], None]:
    """Returns, once the port is open, the function that closes it."""
    node = scheduler._node
    generated = None if node.snapshot.framework.http_token else secrets.token_urlsafe(24)
    protocol: Any = functools.partial(Client, {})
    config = uvicorn.Config(
        create_app(scheduler, token=generated),
        http=protocol,
        backlog=_ACCEPTS_AT_ONCE,
        ws="none",
        lifespan="off",
        log_config=None,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    listener, server = _listen(address, node.snapshot.framework.http_token), _Server(config)
    host, port = listener.getsockname()[:2]
    scheduler.http_url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    # Off the main thread uvicorn leaves signals alone. Its own run() would choose the event loop.
    thread = forks.start_thread("batchjobs-http", lambda: asyncio.run(server.serve([listener])))

    def stop() -> None:
        server.should_exit = True
        thread.join(2 * _GRACE_SECONDS)

    node.log.info(f"The dashboard is at {scheduler.http_url}/.")
    if generated:
        # Not logged: logging may not be set up, and logs travel. A browser sends no fragment.
        link = f"{scheduler.http_url}/#token={generated}"
        print(f"Sign in to the dashboard of {node.store.app}: {link}", file=sys.stderr, flush=True)
    return stop


def resolve(address: str, token: SecretStr | None) -> tuple[socket.AddressFamily, Any]:
    try:
        found = socket.getaddrinfo(*split_address(address), type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"http-address: cannot find the host of {address}: {error}") from None
    family, _, _, _, where = min(found, key=lambda each: each[0])  # IPv4, if the name has both
    is_guessable = token is None or len(token) < _SHORTEST_TOKEN
    if is_guessable and not ipaddress.ip_address(where[0]).is_loopback:
        raise SettingsError(
            f"http-address: other machines can reach {address}, so it needs `http-token`. "
            f"Set that to {_SHORTEST_TOKEN} or more random characters, or listen on 127.0.0.1."
        )
    return family, where


def _listen(address: str, token: SecretStr | None) -> socket.socket:
    family, where = resolve(address, token)
    try:
        listener = socket.create_server(where, family=family)
    except OSError as error:
        raise CannotListenError(
            f"http-address: cannot listen on {address}: {error.strerror}. If several processes "
            "share these settings, as gunicorn's workers do, unset it and mount "
            "batchjobs.web.create_app(scheduler) in their app, or give each its own port."
        ) from None
    # Connections inherit it. Without it each small answer would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    forks.withhold(listener)
    return listener


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        forks.preserve(asyncio.get_running_loop())
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(socket.SOMAXCONN)  # those in the kernel's queue take none of our files
