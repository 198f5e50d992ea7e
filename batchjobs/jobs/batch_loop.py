"""The one loop that processes a plan: pacing, attempts, recovery, commits and checkpoints."""

import dataclasses
import json
import os
import reprlib
from datetime import timedelta
from typing import Any

from batchjobs.jobs.actor_state import has_own_attributes
from batchjobs.jobs.codec import NotStorableError
from batchjobs.jobs.pacing import Pacing
from batchjobs.jobs.plan import Plan
from batchjobs.jobs.result import SUCCESS, WHOLE_BATCH, BatchResult
from batchjobs.jobs.worker import Worker
from batchjobs.model.failure import Failure, storable
from batchjobs.model.plans import BatchState, PlannedBatch, Verdict
from batchjobs.model.reasons import Halt

_DIED = "the process died during this attempt"
_UNCOMMITTED = Verdict.ON_ACTOR
_LEAST_WAIT = timedelta(seconds=1)
_LONGEST_SHOWN = 1_000_000


class BatchLoop:
    """One worker's way through a plan."""

    def __init__(self, worker: Worker, plan: Plan, *, commits: bool) -> None:
        self._worker = worker
        self._plan = plan
        self._commits = commits
        self._run = worker.run
        self._journal = worker.run.journal
        self._clock = worker.run.host.clock
        self._codec = worker.run.job.codec
        self._pacing = Pacing(worker)

    def run(self) -> None:
        worker, plan, run = self._worker, self._plan, self._run
        run.enter_loop(worker)
        while batch := worker.batch or worker.persist(self._take):
            worker.batch = batch
            if run.loops < run.settings.concurrency:
                run.grow()
            while batch.verdict is None and self._attempt(batch):
                pass
            if worker.batch is None:
                return
            if batch.verdict is not None:
                if self._commits and not self._commit(batch):
                    batch.verdict = None
                    continue
                self._finish(batch)
            worker.batch = None
        if not plan.remaining:
            run.note_complete()

    # Under the journal's lock, so that the last worker cannot leave as another gives a batch back.

    def _take(self) -> PlannedBatch | None:
        with self._journal.lock:
            batch = self._plan.take()
            if batch is None:
                self._run.leave_loop()
            return batch

    def _leaves_as_surplus(self, batch: PlannedBatch) -> bool:
        with self._journal.lock:
            leaves = self._run.leave_loop(only_if_surplus=True)
            if leaves:
                self._plan.give_back(batch)
                self._worker.batch = None
            return leaves

    def _attempt(self, batch: PlannedBatch) -> bool:
        """Make one attempt. True if the next is to be made in place."""
        worker, run = self._worker, self._run
        outcome = worker.take_overrun()
        if outcome is None:
            if batch.attempts > run.settings.retries:
                return self._give_up(batch)
            if worker.remote is not None and not run.stopping:
                worker.proceed()
                worker.remote.open()
            # Before the look at the lease, which a slow write could outlast.
            if self._journal.is_older_than(run.settings.checkpoint_interval):
                worker.persist(self._journal.flush)
            worker.proceed(self._pacing.ready_at)
            if run.loops > run.settings.concurrency and self._leaves_as_surplus(batch):
                return False
            value = self._value(batch)
            worker.attempt = batch.attempts + 1
            if run.careful:
                self._record_ahead(batch, "attempts")
            outcome = worker.hook("process_batch", value)
        worker.processed_at = self._clock.uptime()
        if outcome is SUCCESS or (outcome is None and not worker.saw_stop):
            batch.verdict = Verdict.SUCCESS
            return False
        if outcome is None:
            # It saw `cancelled` and may have returned early, so the batch stays in the plan.
            self._keep_in_place(batch)
            return True
        if isinstance(outcome, Failure):
            try:
                return self._follow(batch, self._recover(batch, outcome), outcome)
            finally:
                del outcome  # as in Worker.call
        return self._follow(batch, self._checked(outcome, "process_batch", SUCCESS), None)

    def _value(self, batch: PlannedBatch) -> Any:
        """Decoded anew for each call, so that a failed attempt cannot alter the next."""
        if batch.index in self._plan.in_memory:
            return self._plan.in_memory[batch.index]
        try:
            if self._plan.is_inherited:
                return self._codec.decode_exactly(batch.text, batch.mark)
            return self._codec.decode(batch.text)
        except Exception as error:
            summary = Failure.of("decode", error, self._run.redact).summary
        return self._worker.fail_run(
            f"batch {batch.id} no longer fits the job's batch type. The plan is kept: deploy a "
            f"type that reads it, then retry the run. {summary}"
        )

    def _recover(self, batch: PlannedBatch, failure: Failure) -> BatchResult:
        worker = self._worker
        if failure.hook == "batch_recover":  # it timed out on the actor that this one replaces
            return BatchResult.retry()
        worker.attempt = batch.attempts + 1
        outcome = worker.hook("batch_recover", self._value(batch), failure.error)
        if isinstance(outcome, Failure):
            if outcome.error is not failure.error:
                self._run.host.attempt_failed(self._run, outcome, "taken as retry()")
            return BatchResult.retry()
        if outcome is None:
            return BatchResult.retry()
        return self._checked(outcome, "batch_recover", BatchResult.drop())

    def _checked(self, outcome: Any, hook: str, instead: BatchResult) -> BatchResult:
        if isinstance(outcome, BatchResult):
            return outcome
        self._run.fail(f"{hook} must return None or a BatchResult, not {type(outcome).__name__}")
        return instead

    def _follow(self, batch: PlannedBatch, result: BatchResult, failure: Failure | None) -> bool:
        run = self._run
        if result.kind == "success":
            batch.verdict = Verdict.SUCCESS
            return False
        if result.kind == "wait":
            self._hold(batch, result)
            return True
        reason = result.reason and storable(run.redact(result.reason))
        causes = [cause for cause in (reason, failure and failure.summary) if cause]
        batch.error = " after ".join(causes) or f"the job returned {result.kind}()"
        batch.attempts += 1
        again = result.kind == "retry" and batch.attempts <= run.settings.retries
        batch.traceback = failure.traceback if failure and not again else None
        if failure is not None:
            what = "the batch will be retried" if again else "the batch is dropped"
            run.host.attempt_failed(run, failure, what)
        if result.kind == "drop":
            batch.verdict = Verdict.DROP
            return False
        if result.batch is not WHOLE_BATCH:
            self._narrow(batch, result.batch)
        if not again:
            return self._give_up(batch)
        in_place = run.settings.on_failure == "block"
        self._retry(batch, result, BatchState.IN_PLACE if in_place else BatchState.WAITING)
        return in_place

    def _hold(self, batch: PlannedBatch, result: BatchResult) -> None:
        # A `Retry-After` of 0, or in the past, would otherwise spin.
        until = self._run.steady_now() + (result.after or _LEAST_WAIT)
        progress = self._journal.progress
        with self._journal.lock:
            progress.hold_until = max(until, progress.hold_until or until)
            self._keep_in_place(batch)

    def _keep_in_place(self, batch: PlannedBatch) -> None:
        self._plan.set_back(batch, BatchState.IN_PLACE)

    def _narrow(self, batch: PlannedBatch, part: Any) -> None:
        plan, new_id = self._plan, f"{batch.id.partition('.')[0]}.{os.urandom(4).hex()}"
        try:
            (batch.text, batch.mark), batch.id = self._codec.encode(part), new_id
            self._journal.progress.note_length(len(batch.text))
            plan.forget(batch)
        except NotStorableError as error:
            if isinstance(part, str | timedelta) and self._journal.progress.resumable:
                self._run.fail("retry() takes a batch first. For a delay, write retry(after=...)")
                return
            plan.in_memory[batch.index], plan.ids_in_memory[batch.index] = part, new_id
            if self._journal.progress.resumable:
                why = f"in retry(), {error}. After a restart the whole batch is retried."
                self._run.host.not_resumable(self._run, why)

    def _retry(self, batch: PlannedBatch, result: BatchResult, state: BatchState) -> None:
        batch.failed_at, batch.after = self._run.steady_now(), result.after
        batch.due = batch.failed_at + self._pacing.delay(batch)
        with self._journal.lock:
            self._journal.progress.retried += 1
            self._plan.set_back(batch, state)

    def _give_up(self, batch: PlannedBatch) -> bool:
        batch.verdict = Verdict.DROP
        if self._run.settings.on_failure == "block":
            self._run.fail(f"batch {batch.id} used up its attempts: {batch.error}")
        return False

    def _record_ahead(self, batch: PlannedBatch, counter: str) -> None:
        """Store the attempt as failed, in case it kills the process; only the store is told."""
        with self._journal.lock:
            self._keep_in_place(batch)
            used = {counter: getattr(batch, counter) + 1}
            self._journal.setbacks[batch.index] = dataclasses.replace(batch, error=_DIED, **used)
        self._worker.write_ahead()

    def _finish(self, batch: PlannedBatch) -> None:
        if batch.verdict == "success":
            return self._plan.succeed(batch)
        if not batch.text:
            shown = self._run.redact(_repr(self._plan.in_memory[batch.index]))
            batch.text = json.dumps(storable(shown, _LONGEST_SHOWN))
        dropped, limit = self._plan.drop(batch), self._run.settings.max_dropped
        if limit is not None and dropped >= limit:
            self._run.fail(
                f"max-dropped was reached with {dropped} dropped; the last: {batch.error}"
            )
        return None

    def _commit(self, batch: PlannedBatch) -> bool:
        """False if the batch must be processed again, its work having gone with its actor."""
        worker, run, actor = self._worker, self._run, self._actor_now()
        result = BatchResult.drop(batch.error) if batch.verdict == "drop" else SUCCESS
        if batch.verdict == _UNCOMMITTED:
            actor = None  # it comes from the store, or from the worker that this one replaces
        elif result is SUCCESS and (worker.remote or has_own_attributes(worker.actor)):
            batch.verdict = _UNCOMMITTED
        while not batch.commit_attempts or batch.commit_attempts <= run.settings.retries:
            outcome = worker.take_overrun()
            if outcome is None:
                if batch.verdict == _UNCOMMITTED and actor is not self._actor_now():
                    return False
                if batch.commit_attempts:
                    worker.proceed(self._pacing.retry_due)
                worker.attempt = batch.commit_attempts + 1
                if run.careful:
                    self._record_ahead(batch, "commit_attempts")
                outcome = worker.hook("commit_batch", self._value(batch), result)
            if not isinstance(outcome, Failure):
                if outcome is None and worker.saw_stop:  # it may have returned early
                    self._keep_in_place(batch)
                    raise Halt
                if batch.verdict == _UNCOMMITTED and actor is not self._actor_now():
                    batch.commit_attempts += 1
                    batch.error = "its actor was lost before each commit"
                    continue
                batch.verdict = Verdict(result.kind)
                return True
            batch.commit_attempts += 1
            if batch.commit_attempts > run.settings.retries:
                run.host.attempt_failed(run, outcome, "the batch is dropped")
                batch.error = f"commit_batch failed: {outcome.summary}"
                batch.traceback = outcome.traceback
            else:
                run.host.attempt_failed(run, outcome, "the commit will be retried")
                self._retry(batch, BatchResult.retry(), BatchState.IN_PLACE)
        self._give_up(batch)
        return True

    def _actor_now(self) -> object:
        remote = self._worker.remote
        return remote.identity() if remote else self._worker.actor


def _repr(value: Any) -> str:
    try:
        return repr(value)
    except Exception:
        return reprlib.repr(value)  # which names whatever part has a broken __repr__
