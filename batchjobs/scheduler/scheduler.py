"""What `init` returns."""

from collections.abc import Mapping, Sequence
from typing import Any

from batchjobs.jobs.definition import Job
from batchjobs.model.info import (
    Activity,
    DroppedBatch,
    Health,
    JobInfo,
    JobSummary,
    NodeInfo,
    RunInfo,
    RunState,
)
from batchjobs.operations import overview, queries, run_commands
from batchjobs.operations.run_commands import Moment
from batchjobs.scheduler.handle import RunHandle
from batchjobs.scheduler.job_control import JobControl, key_of
from batchjobs.scheduling.changes import Changes
from batchjobs.settings import Setting, trace, with_consul
from batchjobs.status.health import health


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
        return [RunHandle(self, run.id) for run in changes.added.values()]

    # Looking

    def jobs(self, keys: Sequence[str] | None = None) -> list[JobInfo]:
        """All jobs, or those of `keys` that exist."""
        node = self._node
        return queries.jobs(node.store, node.clock.now(), self._nearby(), keys)

    def job(self, key: str | Job) -> JobInfo:
        node = self._node
        return queries.job(node.store, node.clock.now(), self._nearby(), key_of(key))

    def overview(self) -> list[JobSummary]:
        """A line for each job; much quicker than `jobs()` when there are thousands."""
        return overview.job_summaries(self._node.store)

    def neglect(self) -> list[str]:
        """Why work would not start, in sentences: there is no node for it."""
        return overview.neglect(self._node.store)

    def nodes(self, key: str | Job | None = None) -> list[NodeInfo]:
        """The schedulers on the store, or those that offer to run this job."""
        return overview.nodes(self._node.store, None if key is None else key_of(key))

    def runs(
        self,
        key: str | Job | None = None,
        limit: int | None = None,
        *,
        state: RunState | str | None = None,
        before: str | None = None,
    ) -> list[RunInfo]:
        """The history of one job or of all, newest first. `before` is a run's id, for paging."""
        name = None if key is None else key_of(key)
        return queries.runs_of(self._node.store, name, limit, state, before)

    def run(self, run_id: str) -> RunInfo:
        return queries.run(self._node.store, run_id).info()

    def dropped(self, run_id: str, limit: int | None = None) -> list[DroppedBatch]:
        node = self._node
        run = queries.run(node.store, run_id)
        definition = node.definitions.get(run.job)
        return queries.dropped(node.store, run, definition.codec if definition else None, limit)

    def settings(self, key: str | Job | None = None) -> dict[str, Setting]:
        """Each value in force on this node, with its source, by paths such as "my-job.retries".

        A scheduler that was never started reads Consul for this, and may raise ConsulError.
        """
        node = self._node
        snapshot = node.snapshot if node.tuner.ref else with_consul(node.snapshot)
        return trace(snapshot, None if key is None else key_of(key))

    def health(self) -> Health:
        """It answers at once, without the store."""
        return health(self._node)

    def all_paused(self) -> bool:
        """Whether `pause_all` is in force."""
        return overview.all_paused(self._node.store)

    @property
    def http_url(self) -> str | None:
        """Where `http-address` is served, with the port that was chosen for port 0."""
        return self._node.http_url

    def _nearby(self) -> queries.Nearby:
        live, actors = self._node.live_runs(), dict[str, list[Activity]]()
        for run in live:
            actors.setdefault(run.record.job, []).extend(w.activity() for w in list(run.workers))
        return queries.Nearby(actors, {run.record.id: run.run_time() for run in live})
