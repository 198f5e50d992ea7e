"""A worker from start to end: create the actor, start it, work, conclude, stop it."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from batchjobs.jobs.failure import Failure
from batchjobs.jobs.stop import SHUTDOWN, Halt, Stop
from batchjobs.model.info import RunState

if TYPE_CHECKING:
    from batchjobs.jobs.worker import Worker


def live(worker: "Worker") -> None:
    run = worker.run
    with _contained(worker):
        view = worker.enter()
        kind = run.job.actor
        actor = _must(worker, worker.call("create", kind.create, run.host.bindings))
        if not isinstance(actor, kind):
            worker.fail_run(f"create() must return a {kind.__name__}, not {type(actor).__name__}")
        actor.bindings, actor.settings, actor.run = run.host.bindings, run.settings, view
        worker.actor = actor
        actor._serve(worker, lambda: _serve(worker))
    if worker.actor is not None:
        # Break the cycle, so that the actor's memory need not wait for the collector.
        worker.actor._actor_ref = worker.actor._worker = None
        worker.actor = None
    run.leave(worker)
    worker.signal.close()


def _serve(worker: "Worker") -> None:
    run, started = worker.run, False
    with _contained(worker):
        _must(worker, worker.hook("on_start"))
        started = True
        if run.stop in (None, SHUTDOWN) and not run.record.progress.complete:
            worker.actor._perform(worker)
    worker.batch = None
    with _contained(worker):
        worker.persist(run.journal.flush)
        if run.retire(worker) and started:
            outcome = run.conclude()
            if outcome.state.finished:
                _report(worker, worker.hook("on_run_end", outcome.info()))
    if started:
        with _contained(worker):
            _report(worker, worker.hook("on_stop"))


def _must(worker: "Worker", outcome: Any) -> Any:
    if isinstance(outcome, Failure):
        worker.run.host.attempt_failed(worker.run, outcome, "the run fails")
        worker.fail_run(f"{outcome.hook} failed: {outcome.summary}", outcome.traceback)
    return outcome


def _report(worker: "Worker", outcome: Any) -> None:
    """The work is done and stays done; but the run's record says what went wrong after it."""
    if isinstance(outcome, Failure):
        worker.run.host.attempt_failed(worker.run, outcome, "the run's state stands")
        if (record := worker.run.outcome) is not None and record.reason is None:
            record.reason = f"{outcome.hook} failed: {outcome.summary}"
            record.traceback = outcome.traceback


@contextlib.contextmanager
def _contained(worker: "Worker") -> Iterator[None]:
    """Nothing leaves a worker: an error of our own fails this run, and no more."""
    try:
        yield
    except Halt:
        pass
    except BaseException as error:
        failure = Failure.of("batchjobs", error, worker.run.host.redact)
        worker.run.host.attempt_failed(worker.run, failure, "the run fails")
        worker.run.request_stop(Stop(RunState.FAILED, failure.summary, failure.traceback))
