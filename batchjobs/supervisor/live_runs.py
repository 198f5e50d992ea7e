"""The runs that are on this node."""

import threading

from batchjobs.executors.live_run import LiveRun


class LiveRuns:
    """Only the dispatcher changes it. Others reach runs here, even while the store is stalled."""

    def __init__(self) -> None:
        self._by_job: dict[str, dict[str, LiveRun]] = {}
        self.drained = threading.Event()
        """The node is stopping, and its last run has been recorded."""

    def __bool__(self) -> bool:
        return bool(self._by_job)

    def __contains__(self, job: object) -> bool:
        return job in self._by_job

    def all(self) -> list[LiveRun]:
        return [run for job in self._by_job.copy() for run in self.of(job)]

    def of(self, job: str) -> list[LiveRun]:
        return list(self._by_job.get(job, {}).values())

    def add(self, run: LiveRun) -> None:
        self._by_job.setdefault(run.record.job, {})[run.record.id] = run

    def remove(self, run: LiveRun) -> bool:
        """False if it was not here."""
        here = self._by_job.get(run.record.job, {})
        if is_here := here.get(run.record.id) is run:
            del here[run.record.id]
            if not here:
                del self._by_job[run.record.job]
        return is_here
