"""Calls a worker's hooks on an actor in another process, so that the loop need not know."""

import dataclasses
from collections import Counter
from typing import TYPE_CHECKING, Any

from batchjobs.errors import WorkerDiedError
from batchjobs.jobs.guest import Invitation, Request
from batchjobs.jobs.ports import Channel, UnreachableError, UnsendableError, WorkerLostError
from batchjobs.jobs.result import BatchResult
from batchjobs.model.failure import Failure
from batchjobs.model.plans import Progress
from batchjobs.settings.masking import texts_with_secrets

if TYPE_CHECKING:
    from batchjobs.jobs.worker import Worker

_MAX_LOSSES = 3


class RemoteActor:
    def __init__(self, worker: "Worker") -> None:
        self._worker = worker
        self._channel: Channel | None = None
        self._settings_sent: object = None
        self._losses: Counter[str] = Counter()
        """The workers that each hook has lost in a row."""

    def open(self) -> None:
        """Have an actor ready. This is outside the timeout of the call that needs it."""
        worker, run = self._worker, self._worker.run
        while self._channel is None or not self._channel.is_open:
            record = dataclasses.replace(run.record, progress=Progress())
            self._channel = run.host.executor(run).open(
                Invitation(run.job.source, record, dict(run.data))
            )
            self._settings_sent = None
            outcome = self._call("on_start", ())
            if _is_unreachable(outcome):
                worker.proceed()
            elif isinstance(outcome, Failure):
                self._channel.close()
                run.host.attempt_failed(run, outcome, "the run fails")
                worker.fail_run(f"on_start failed: {outcome.summary}", outcome.traceback)

    def hook(self, name: str, args: tuple[Any, ...]) -> Any:
        while True:
            self.open()
            outcome = self._call(name, args)
            if not _is_unreachable(outcome):
                return outcome
            self._worker.proceed()

    def identity(self) -> object:
        """The same for as long as the actor is."""
        return self._channel if self._channel and self._channel.is_open else object()

    def stop(self) -> Any:
        """Call on_stop if there is an actor."""
        return self._call("on_stop", ()) if self._channel and self._channel.is_open else None

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()

    def _call(self, hook: str, args: tuple[Any, ...]) -> Any:
        worker = self._worker
        outcome = worker.call(hook, self._exchange, hook, args)
        error = outcome.error if isinstance(outcome, Failure) else None
        if isinstance(error, UnreachableError | UnsendableError):
            self.close()
        if isinstance(error, UnsendableError):
            worker.fail_run(worker.run.redact(str(error)))
        if isinstance(error, WorkerLostError):
            self._losses[hook] += 1
            # A failed on_start fails the run, so it gets no fewer tries than a batch would.
            tries = worker.run.settings.retries + 1 if hook == "on_start" else 0
            if (lost := self._losses[hook]) >= max(_MAX_LOSSES, tries):
                why = f"{lost} workers in a row were lost during it; the last was {error}"
                outcome = Failure.of(hook, WorkerDiedError(why), str)
        if not _is_unreachable(outcome):
            self._losses.pop(hook, None)
        return outcome

    def _exchange(self, hook: str, args: tuple[Any, ...]) -> Any:
        worker, settings = self._worker, self._worker.run.settings
        assert self._channel is not None
        news = None if settings is self._settings_sent else settings
        run = worker.run
        secrets = (
            texts_with_secrets([news, run.data, run.job.arguments], run.redact) if news else ()
        )
        request = Request(hook, args, worker.attempt, worker.batch_id, news, secrets)
        outcome, counts, saw_stop = worker.wait_for(self._channel.call(request, worker.should_stop))
        self._settings_sent, worker.saw_stop = settings, saw_stop
        for name, n in counts.items():
            worker.count(name, n)
        if isinstance(outcome, Failure):
            redact, trace = worker.run.redact, outcome.traceback
            return Failure(hook, outcome.error, redact(outcome.summary), trace and redact(trace))
        # Of any other value only the name of its type came back, which is all that is reported.
        return outcome if isinstance(outcome, BatchResult | None) else type(outcome, (), {})()


def _is_unreachable(outcome: Any) -> bool:
    return isinstance(outcome, Failure) and isinstance(outcome.error, UnreachableError)
