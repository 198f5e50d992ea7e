"""What has happened in a run and is not yet in the store."""

import time
from datetime import timedelta

from batchjobs.model.plans import PlannedBatch


class Journal:
    """Nothing leaves it until the store has it, so a write that fails loses nothing."""

    def __init__(self) -> None:
        self.version = 0
        """Rises with each change that must be written."""
        self.setbacks: dict[int, PlannedBatch | None] = {}
        """The new row of each batch, or None where its row is to go."""
        self._written = 0
        # Real time, under any clock: it bounds the real work that a crash repeats.
        self._written_at = time.monotonic()

    def has_written(self, version: int) -> bool:
        return self._written >= version

    def is_overdue(self, version: int, interval: timedelta) -> bool:
        return (
            self._written < version
            and time.monotonic() - self._written_at >= interval.total_seconds()
        )

    def note_written(self, version: int, setbacks: dict[int, PlannedBatch | None]) -> None:
        self._written, self._written_at = version, time.monotonic()
        for index, row in setbacks.items():
            if self.setbacks[index] is row:
                del self.setbacks[index]
