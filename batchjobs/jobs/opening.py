"""The step that opens a run, `execute` or fetch, with its attempts."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from batchjobs.clock import Uptime
from batchjobs.jobs.backoff import backoff
from batchjobs.jobs.result import BatchResult
from batchjobs.jobs.worker import Worker
from batchjobs.model.failure import Failure
from batchjobs.model.reasons import Halt


def execute_once(worker: Worker) -> None:
    run = worker.run
    if _has_batches_left(worker):
        worker.fail_run(
            "it has batches left, but the job no longer processes batches. The plan is kept: "
            "deploy a job that does, then retry the run."
        )

    def delay(attempts: int) -> timedelta:
        return backoff(run.settings, attempts, run.record.id)

    outcome = open_run(worker, "execute", lambda: worker.hook("execute"), delay)
    if isinstance(outcome, BatchResult) and not outcome.succeeded:
        worker.fail_run(
            f"only a batch can return BatchResult.{outcome.kind}(). To be retried, raise."
        )
    run.note_complete()


def _has_batches_left(worker: Worker) -> bool:
    record = worker.run.record
    if record.progress.total is not None:
        return record.progress.resumable
    leftovers = worker.run.journal.ledger.leftovers
    return bool(record.retry_of and worker.persist(leftovers, record.retry_of, 0))


def open_run(
    worker: Worker, hook: str, attempt: Callable[[], Any], delay: Callable[[int], timedelta]
) -> Any:
    """Make attempts until one returns. Raises Halt if the run stops or they run out."""
    run, journal = worker.run, worker.run.journal
    progress = journal.progress
    failed_at: Uptime | None = None

    def ready_at() -> Uptime | None:
        due = None if failed_at is None else failed_at + delay(progress.attempts)
        return due if due is not None and due > run.host.clock.uptime() else None

    failure = worker.take_overrun()
    if failure is None and run.careful and progress.attempts > run.settings.retries:
        worker.fail_run(f"the process died during each of its {progress.attempts} attempts")
    while True:
        if failure is not None:
            _use_attempt(worker, hook, failure)
            failed_at = run.host.clock.uptime()
        worker.proceed(ready_at)
        worker.attempt = progress.attempts + 1
        if run.careful:
            progress.attempts += 1
            worker.write_ahead()
        outcome = attempt()
        if not isinstance(outcome, Failure):
            if worker.saw_stop and run.stop is not None:
                raise Halt  # it may have returned early
            return outcome
        failure = outcome


def _use_attempt(worker: Worker, hook: str, failure: Failure) -> None:
    run, progress = worker.run, worker.run.journal.progress
    if not run.careful:
        progress.attempts += 1
    if progress.attempts > run.settings.retries:
        run.host.attempt_failed(run, failure, "the run fails")
        worker.fail_run(f"{hook} failed: {failure.summary}", failure.traceback)
    run.host.attempt_failed(run, failure, "it will be retried")
    progress.retried += 1
    run.journal.dirty = True
