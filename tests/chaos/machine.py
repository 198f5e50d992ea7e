"""A place where one node process after another runs, with its own clock and network."""

import itertools
import multiprocessing
import os
import signal
import threading
import time
from multiprocessing.connection import wait
from pathlib import Path

from tests.chaos import node, workload
from tests.chaos.bank import Tripwire
from tests.chaos.evidence import Exit, Freeze
from tests.chaos.ledger import now
from tests.chaos.proxy import Proxy
from tests.servers.postgres import Postgres
from tests.support import eventually

# A node forked from a server that has done the imports costs a fraction of a new interpreter.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["batchjobs", "psycopg", "sqlalchemy.dialects.postgresql"])
# A start polls every child. Of two threads that poll an ended one, the second reads status 255.
_polling = threading.Lock()


class Machine:
    def __init__(
        self,
        name: str,
        release: str,
        database: Postgres,
        folder: Path,
        *,
        check_tokens: bool,
        receipts: bool,
    ) -> None:
        self.release = release
        self.proxy = Proxy(database.port)
        self.skew = _processes.RawValue("d", 0)
        self.exits: list[Exit] = []
        self.freezes: list[Freeze] = []
        self.process_lock, self.network_lock = threading.Lock(), threading.Lock()
        self._names = (f"{name}{n}" for n in itertools.count())
        self._url = f"{database.url(self.proxy.port)}?sslmode=disable"  # the proxy reads commits
        self._folder, self._switches = folder, (check_tokens, receipts)
        self.start()

    def start(self) -> None:
        self._name, self._ready = next(self._names), _processes.RawValue("b", False)
        self.tripwire = Tripwire(self._folder, self._name)
        place = self._name, self.release, self._url, self._folder
        arguments = *place, self.skew, self._ready, *self._switches
        self._process = _processes.Process(target=node.serve, args=arguments)
        with _polling:
            self._process.start()

    def await_ready(self) -> None:
        eventually(lambda: self._ready.value or self._status() is not None, timeout=60)
        self._check_alive()

    def end(self, number: signal.Signals) -> None:
        if number is signal.SIGTERM:
            self.await_ready()  # until then it has no handler
        began = now()
        self._send(number)
        wait([self._process.sentinel], 2 * workload.SHUTDOWN_TIMEOUT)
        self.exits.append(Exit(self._name, number, self._status(), began, now()))
        self._process.kill()

    def freeze(self, seconds: float) -> None:
        began = now()
        self._send(signal.SIGSTOP)
        time.sleep(seconds)
        self._send(signal.SIGCONT)
        self.freezes.append(Freeze(self._name, began, now()))

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.proxy.close()

    def _send(self, number: signal.Signals) -> None:
        self._check_alive()
        os.kill(self._process.pid, number)

    def _check_alive(self) -> None:
        if (status := self._status()) is not None:
            raise RuntimeError(f"{self._name} ended unasked, with status {status}")

    def _status(self) -> int | None:
        with _polling:
            return self._process.exitcode
