"""What `init` returns."""

from collections.abc import Mapping
from typing import Any

from batchjobs.jobs.definition import Job
from batchjobs.model.info import Activity, DroppedBatch, Health, JobInfo, RunInfo
from batchjobs.operations import queries, run_commands
from batchjobs.operations.run_commands import Moment
from batchjobs.scheduler.handle import RunHandle
from batchjobs.scheduler.job_control import JobControl, key_of
from batchjobs.supervisor.changes import Changes
from batchjobs.supervisor.health import health


class Scheduler(JobControl):
    """Thread safe. Wherever it takes a job's key, it takes the job itself too."""

    # Runs

    def run_now(self, key: str | Job, data: Mapping[str, Any] | None = None) -> RunHandle:
        """Ask for a run outside the schedule. The job's dedup strategy applies."""
        return self._handles(self._command(run_commands.run_now, key, data))[0]

    def retry(self, run_id: str) -> RunHandle:
        """Ask for a new run of the batches that this one dropped or never reached."""
        return self._handles(self._command(run_commands.retry, run_id))[0]

    def backfill(self, key: str | Job, start: Moment, end: Moment) -> list[RunHandle]:
        """Run the past slots from `start` to `end` inclusive, in order and one at a time."""
        return self._handles(self._command(run_commands.backfill, key, start, end))

    def cancel_run(self, run_id: str) -> None:
        """Stop a run after its batches in flight. What is left is kept for `retry`."""
        self._command(run_commands.cancel_run, run_id)

    def _handles(self, changes: Changes) -> list[RunHandle]:
        return [RunHandle(self, run.id) for run in changes.new_runs]

    # Looking

    def jobs(self) -> list[JobInfo]:
        node = self._node
        return queries.jobs(node.store, node.clock.now(), self._nearby())

    def job(self, key: str | Job) -> JobInfo:
        node = self._node
        return queries.jobs(node.store, node.clock.now(), self._nearby(), key_of(key))[0]

    def runs(self, key: str | Job, limit: int | None = None) -> list[RunInfo]:
        """The job's history, newest first."""
        return queries.runs_of(self._node.store, key_of(key), limit)

    def run(self, run_id: str) -> RunInfo:
        return queries.run(self._node.store, run_id).info()

    def dropped(self, run_id: str) -> list[DroppedBatch]:
        node = self._node
        run = queries.run(node.store, run_id)
        definition = node.definitions.get(run.job)
        return queries.dropped(node.store, run, definition.codec.decode if definition else None)

    def health(self) -> Health:
        """It answers at once, without the store."""
        return health(self._node)

    def _nearby(self) -> queries.Nearby:
        live, actors = self._node.live_runs(), dict[str, list[Activity]]()
        for run in live:
            actors.setdefault(run.record.job, []).extend(w.activity() for w in list(run.workers))
        return queries.Nearby(actors, {run.record.id: run.run_time() for run in live})
