"""Wakes those who wait for a run to end."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from weakref import WeakValueDictionary


class Waiters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_run: dict[str, list[Callable[[], object]]] = {}
        self.handles: WeakValueDictionary[str, object] = WeakValueDictionary()
        """By run id. A run is not pruned while its handle might yet be waited on."""

    @contextlib.contextmanager
    def watching(self, run_id: str, wake: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._by_run.setdefault(run_id, []).append(wake)
        try:
            yield
        finally:
            with self._lock:
                self._by_run[run_id].remove(wake)
                if not self._by_run[run_id]:
                    del self._by_run[run_id]

    def ended(self, run_id: str) -> None:
        if run_id in self._by_run:
            with self._lock:
                for wake in self._by_run.get(run_id, ()):
                    with contextlib.suppress(RuntimeError):  # the waiter's event loop is closed
                        wake()
