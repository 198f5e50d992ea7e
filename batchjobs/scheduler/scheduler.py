"""What `init` returns."""

from collections.abc import Mapping
from typing import Any

from batchjobs.jobs.actor import ScheduledJobActor
from batchjobs.jobs.definition import Job
from batchjobs.jobs.function import FunctionJob
from batchjobs.model.info import Activity, DroppedBatch, Health, JobInfo, RunInfo
from batchjobs.model.records import RunRecord
from batchjobs.operations import queries, run_commands
from batchjobs.scheduler.handle import RunHandle
from batchjobs.scheduler.life_cycle import LifeCycle
from batchjobs.supervisor.health import health
from batchjobs.supervisor.messages import Visit


class Scheduler(LifeCycle):
    """Thread safe. Wherever it takes a job's key, it takes the job itself too."""

    # Runs

    def run_now(self, key: str | Job, data: Mapping[str, Any] | None = None) -> RunHandle:
        """Ask for a run outside the schedule. The job's dedup strategy applies."""
        node = self._open_node
        return self._sent(run_commands.run_now(node.store, node.clock.now(), _key(key), data))

    def retry(self, run_id: str) -> RunHandle:
        """Ask for a new run of the batches that this one dropped or never reached."""
        node = self._open_node
        return self._sent(run_commands.retry(node.store, node.clock.now(), run_id))

    def cancel_run(self, run_id: str) -> None:
        """Stop a run after its batches in flight. What is left is kept for `retry`."""
        node = self._open_node
        self._sent(run_commands.cancel_run(node.store, node.clock.now(), run_id))

    def _sent(self, run: RunRecord) -> RunHandle:
        self._node.dispatcher.tell(Visit([run.job]))
        return RunHandle(self, run.id)

    # Looking

    def jobs(self) -> list[JobInfo]:
        node = self._node
        return queries.jobs(node.store, node.clock.now(), self._activities())

    def job(self, key: str | Job) -> JobInfo:
        node = self._node
        return queries.jobs(node.store, node.clock.now(), self._activities(), _key(key))[0]

    def runs(self, key: str | Job, limit: int | None = None) -> list[RunInfo]:
        """The job's history, newest first."""
        return queries.runs_of(self._node.store, _key(key), limit)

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

    def _activities(self) -> dict[str, list[Activity]]:
        doing: dict[str, list[Activity]] = {}
        for run in self._node.live_runs():
            doing.setdefault(run.record.job, []).extend(w.activity() for w in list(run.workers))
        return doing


def _key(job: str | Job) -> str:
    is_class = isinstance(job, type) and issubclass(job, ScheduledJobActor)
    return job.key if is_class or isinstance(job, FunctionJob) else str(job)  # type: ignore[union-attr]
