"""The gate in ZooKeeper: an ephemeral node.

Taking the lock and every write raise the version of its parent, and are conditional on that.
A second ephemeral node, the witness, shows that the lock was deleted under a living session.
kazoo's own recipes block without a timeout, and do not say when their lock has been lost.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from math import inf
from typing import Any

from kazoo import exceptions  # type: ignore[import-untyped]
from kazoo.client import KazooClient, KazooState  # type: ignore[import-untyped]
from kazoo.handlers.threading import KazooTimeoutError  # type: ignore[import-untyped]
from kazoo.protocol.paths import normpath  # type: ignore[import-untyped]

from batchjobs.election.gate import REQUEST_SECONDS, SESSION_SECONDS, Seat, segment, transactions
from batchjobs.errors import GateError, SettingsError


class ZooKeeperGate:
    validity = timedelta(seconds=0.6 * SESSION_SECONDS)

    def __init__(self, hosts: Sequence[str], seat: Seat, on_doubt: Callable[[], None]) -> None:
        self._hosts, self._seat, self._on_doubt = ",".join(hosts), seat, on_doubt
        # The chroot is made part of our paths, as kazoo cannot create what lies above its root.
        self._servers, _, chroot = self._hosts.partition("/")
        self._connected = threading.Event()
        self._has_started = self._may_hold = False
        self._version_seen = 0
        self._replace_client_at = inf
        self.vacant_at = 0.0
        try:
            self._root = normpath(f"/{chroot}/{seat.path}")
            self._client = self._new_client()
        except ValueError:
            raise SettingsError('zookeeper-hosts should be like "zk1:2181,zk2:2181".') from None
        self._lock, self._states = f"{self._root}/leader", f"{self._root}/state"
        self._witness = f"{self._root}/witness"

    def contend(self) -> str | None:
        with self._asking():
            version, lock = self._look()
            if lock is None:
                self._take(version)
                _, lock = self._look()
            return str(lock.czxid) if self._is_ours(lock) else None

    def revision(self) -> object:
        with self._asking():
            version, lock = self._look()
            return version, lock and lock.czxid

    def read(self, names: Collection[str]) -> dict[str, bytes]:
        found = {}
        with self._asking():
            requests = {name: self._client.get_async(self._path(name)) for name in names}
            for name, request in requests.items():
                with suppress(exceptions.NoNodeError):
                    found[name] = _answer(request)[0] or b""
        return found

    def write(self, values: Mapping[str, bytes]) -> None:
        with self._asking():
            for piece in transactions({self._path(name): value for name, value in values.items()}):
                version, lock = self._look()
                if not self._is_ours(lock):
                    raise GateError(f"The lock in ZooKeeper at {self._hosts} has been lost")
                exists = {path: self._client.exists_async(path) for path in piece}
                writing = self._client.transaction()
                for path, value in piece.items():
                    (writing.set_data if _answer(exists[path]) else writing.create)(path, value)
                self._commit(writing, version)

    def resign(self) -> None:
        if self._may_hold:
            with self._asking():
                version, lock = self._look()
                if self._is_ours(lock):
                    leaving = self._client.transaction()
                    leaving.delete(self._lock)
                    if time.monotonic() >= self.vacant_at and self._has_witness():
                        leaving.delete(self._witness)
                    self._commit(leaving, version)
            self._may_hold = False

    def close(self) -> None:
        self._client.remove_listener(self._follow)
        # On a thread, as kazoo waits ten seconds for a server that does not answer.
        with suppress(RuntimeError):  # the interpreter is exiting
            threading.Thread(
                target=_disconnect, args=[self._client], name="batchjobs-kazoo", daemon=True
            ).start()

    def _new_client(self) -> Any:
        client = KazooClient(
            self._servers,
            timeout=SESSION_SECONDS,
            connection_retry={"max_tries": -1, "max_delay": 1},
            logger=logging.Logger("kazoo", logging.CRITICAL),  # it warns at every attempt
        )
        client.add_listener(self._follow)
        return client

    def _take(self, version: int) -> None:
        _answer(self._client.ensure_path_async(self._states))
        self._may_hold = True
        taking = self._client.transaction()
        if self._has_witness():
            self._wait_out_the_last_term()
            taking.delete(self._witness)
        for path in self._lock, self._witness:
            taking.create(path, self._seat.node.encode(), ephemeral=True)
        outrun = exceptions.NodeExistsError, exceptions.BadVersionError, exceptions.NoNodeError
        with suppress(*outrun):
            self._commit(taking, version)

    def _has_witness(self) -> bool:
        return _answer(self._client.exists_async(self._witness)) is not None

    def _wait_out_the_last_term(self) -> None:
        self.vacant_at = time.monotonic() + self.validity.total_seconds()

    def _follow(self, state: str) -> None:
        if state == KazooState.CONNECTED:
            self._replace_client_at = inf
            self._connected.set()
        else:  # SUSPENDED counts: LOST comes only once the server is reached again
            self._connected.clear()
            self._replace_client_at = time.monotonic() + SESSION_SECONDS
            self._on_doubt()

    def _path(self, name: str) -> str:
        return f"{self._states}/{segment(name)}"

    def _look(self) -> tuple[int, Any]:
        """The version, and then the lock. In that order, a commit proves the lock unchanged."""
        client = self._client
        # Without the sync, a server that is cut off from its quorum would answer from memory.
        requests = (
            client.sync_async(self._root),
            client.exists_async(self._root),
            client.exists_async(self._lock),
        )
        _, root, lock = map(_answer, requests)
        version = root.version if root else 0
        if version < self._version_seen:  # it has lost data
            self._wait_out_the_last_term()
        self._version_seen = version
        return version, lock

    def _is_ours(self, lock: Any) -> bool:
        session = self._client.client_id
        return bool(lock and session and lock.ephemeralOwner == session[0])

    def _commit(self, transaction: Any, version: int) -> None:
        transaction.set_data(self._root, b"", version)
        for result in _answer(transaction.commit_async()):  # errors are returned, not raised
            if isinstance(result, Exception) and not isinstance(result, exceptions.RolledBackError):
                raise result

    @contextmanager
    def _asking(self) -> Iterator[None]:
        if time.monotonic() > self._replace_client_at:
            # A server that has lost data refuses, for good, a client that has seen more than it.
            self.close()
            self._client = self._new_client()
            self._has_started, self._replace_client_at = False, inf
        if not self._has_started:
            self._has_started = True
            self._client.start_async()
        try:
            if not self._connected.wait(REQUEST_SECONDS):  # or kazoo would queue the requests
                raise exceptions.ConnectionLoss
            yield
            return
        except (exceptions.ConnectionLoss, exceptions.SessionExpiredError):
            problem = "cannot be reached"
        except KazooTimeoutError:
            problem = "does not answer"
        except exceptions.NoAuthError:
            problem = f"denied the request. Its ACLs must allow all under {self._root}"
        except exceptions.KazooException as error:
            problem = f"answered {type(error).__name__}"
        raise GateError(f"ZooKeeper at {self._hosts} {problem}")


def _disconnect(client: Any) -> None:
    with suppress(exceptions.KazooException):
        client.stop()
        client.close()


def _answer(request: Any) -> Any:
    return request.get(timeout=REQUEST_SECONDS)
