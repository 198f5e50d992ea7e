"""A run's progress in memory, and when it must reach the store."""

import threading
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from batchjobs.jobs.ports import Ledger
from batchjobs.model.plans import Chunk, PlannedBatch, Progress

if TYPE_CHECKING:
    from batchjobs.jobs.live_run import LiveRun


class LeaseLostError(Exception):
    """The run belongs to another node now."""


class Journal:
    """Gathers outcomes and writes them as one checkpoint. Hold `lock` to change anything."""

    def __init__(self, progress: Progress, ledger: Ledger, run: "LiveRun") -> None:
        self.lock = threading.RLock()
        self.progress = progress
        self.ledger = ledger
        self.dirty = False
        self.setbacks: dict[int, PlannedBatch] = {}
        self.cleared: set[int] = set()
        self._run = run
        # Real time, under any clock: it bounds the real work that a crash repeats.
        self._written_at = time.monotonic()

    def is_older_than(self, interval: timedelta) -> bool:
        return self.dirty and time.monotonic() - self._written_at >= interval.total_seconds()

    def flush(self) -> None:
        with self.lock:
            if self.dirty:
                self.write()

    def write(self, chunk: Chunk | None = None, discard: str | None = None) -> None:
        with self.lock:
            self.progress.run_time = self._run.run_time()
            setbacks = self.setbacks.values()
            if not self.ledger.write(self.progress, setbacks, self.cleared, chunk, discard):
                raise LeaseLostError
            self.setbacks.clear()
            self.cleared.clear()
            self.dirty = False
            self._written_at = time.monotonic()
