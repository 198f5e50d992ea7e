"""Reused threads. ThreadPoolExecutor will not do: one hung task keeps the process from ending."""

import queue
import threading
from collections.abc import Callable

_IDLE_SECONDS = 30.0

_Mailbox = queue.SimpleQueue[Callable[[], None] | None]


class ThreadPool:
    """Work never queues: it gets an idle daemon thread, or a new one."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._idle: dict[_Mailbox, None] = {}
        self._closed = False

    def spawn(self, work: Callable[[], None]) -> None:
        with self._lock:
            # The most recently used, so that the others can time out.
            mailbox = self._idle.popitem()[0] if self._idle else None
        if mailbox is None:
            mailbox = _Mailbox()
            threading.Thread(None, self._serve, self._name, (mailbox,), daemon=True).start()
        mailbox.put(work)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.popitem()[0].put(None)

    def _serve(self, mailbox: _Mailbox) -> None:
        while work := self._next(mailbox):
            work()
            del work  # or an idle thread would keep its last run alive
            with self._lock:
                if self._closed:
                    return
                self._idle[mailbox] = None

    def _next(self, mailbox: _Mailbox) -> Callable[[], None] | None:
        try:
            return mailbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            with self._lock:
                if mailbox in self._idle:
                    del self._idle[mailbox]
                    return None
            return mailbox.get()  # it was picked just now
