"""When a worker may make its next attempt: after its pause, its backoff and the rate limit."""

from datetime import timedelta

from batchjobs.clock import Uptime
from batchjobs.jobs.backoff import backoff
from batchjobs.jobs.worker import Worker
from batchjobs.model.plans import PlannedBatch


class Pacing:
    """Each answer is worked out from the present settings. None means now."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._run = worker.run
        self._clock = worker.run.host.clock

    def ready_at(self) -> Uptime | None:
        worker, settings = self._worker, self._run.settings
        due, turnstile = self.retry_due(), self._run.turnstile
        if settings.batch_interval and worker.processed_at is not None:
            rested = worker.processed_at + settings.batch_interval
            due = rested if due is None else max(due, rested)
        due = self._if_ahead(due)
        if settings.rate_limit is None or due is not None:
            turnstile.leave(worker.signal)
            return due
        return turnstile.try_pass(
            worker.signal, self._clock.uptime(), settings.rate_limit.per_second
        )

    def retry_due(self) -> Uptime | None:
        batch = self._worker.batch
        if batch is None or batch.failed_at is None:
            return None
        return self._if_ahead(self._run.uptime_at(batch.failed_at + self.delay(batch)))

    def _if_ahead(self, due: Uptime | None) -> Uptime | None:
        return due if due is not None and due > self._clock.uptime() else None

    def delay(self, batch: PlannedBatch) -> timedelta:
        if batch.after is not None:
            return batch.after
        return backoff(self._run.settings, batch.commit_attempts or batch.attempts, batch.id)
