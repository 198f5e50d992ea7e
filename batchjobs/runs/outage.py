"""Notices that what a run's batches call is down, and lets one at a time through to probe it."""

from datetime import datetime, timedelta

from batchjobs.model import PlannedBatch, Progress
from batchjobs.runs.pacing import Sleeper

IN_A_ROW = 5
_LONGEST_PAUSE_SECONDS = 30


class Outage:
    """That there is one, and since when, is in the progress, so that it outlasts a restart."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.suspects: list[PlannedBatch] = []
        """The latest batches in a row whose first attempts failed as in an outage."""
        self.prober: Sleeper | None = None
        self._line: dict[Sleeper, None] = {}

    @property
    def is_on(self) -> bool:
        return self._progress.outage_since is not None

    def begins_with(self, batch: PlannedBatch, now: datetime) -> bool:
        self.suspects.append(batch)
        if len(self.suspects) >= IN_A_ROW:
            self._progress.outage_since = now
        return self.is_on

    def next_pause(self) -> timedelta:
        self._progress.probes += 1
        return timedelta(
            seconds=min(2 ** min(self._progress.probes - 1, 9), _LONGEST_PAUSE_SECONDS)
        )

    def end(self) -> None:
        self._progress.outage_since, self._progress.probes = None, 0
        self.suspects.clear()
        self.prober = None
        self._wake_line()

    def admits(self, lane: Sleeper) -> bool:
        """As the prober. If not, the lane is woken when that may have changed."""
        if self.prober in (None, lane):
            self.prober = lane
            return True
        self._line[lane] = None
        return False

    def release(self, lane: Sleeper) -> None:
        if self.prober is lane:
            self.prober = None
            self._wake_line()

    def _wake_line(self) -> None:
        while self._line:
            self._line.popitem()[0].wake()
