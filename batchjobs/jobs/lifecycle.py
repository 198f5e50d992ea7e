"""A worker from start to end: create the actor, start it, work, conclude, stop it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from batchjobs.model.failure import Failure
from batchjobs.model.info import RunState
from batchjobs.model.reasons import SHUTDOWN, Halt, Stop

if TYPE_CHECKING:
    from batchjobs.jobs.worker import Worker


def live(worker: "Worker") -> None:
    """Fetch and on_run_end always need an actor on this node; the other hooks, only on threads."""
    run = worker.run
    if worker.remote is None or (run.plan is None and run.job.actor._fetches):
        _with_actor(worker, lambda: _hear_of_end(worker) if _work(worker) else None)
    elif _work(worker) and "on_run_end" in run.job.own_hooks:
        _with_actor(worker, lambda: _hear_of_end(worker))
    run.leave(worker)
    worker.signal.close()


def _with_actor(worker: "Worker", task: Callable[[], object]) -> None:
    run, kind = worker.run, worker.run.job.actor

    def serve() -> None:
        with _Contained(worker):
            if "on_start" in run.job.own_hooks:
                _must(worker, worker.local_hook("on_start"))
            task()
            if "on_stop" in run.job.own_hooks:
                _report(worker, worker.local_hook("on_stop"))

    with _Contained(worker):
        view = worker.enter()
        actor = _must(worker, worker.call("create", run.job.source.create, run.host.bindings))
        if not isinstance(actor, kind):
            worker.fail_run(f"create() must return a {kind.__name__}, not {type(actor).__name__}")
        actor.bindings, actor.settings, actor.run = run.host.bindings, run.settings, view
        worker.actor = actor
        actor._serve(worker, serve)
    if worker.actor is not None:
        # Break the cycle, so that the actor's memory need not wait for the collector.
        worker.actor._actor_ref = worker.actor._worker = None
        worker.actor = None


def _work(worker: "Worker") -> bool:
    """True if this was the run's last worker, and the run is finished."""
    run = worker.run
    with _Contained(worker):
        if run.stop in (None, SHUTDOWN) and not run.record.progress.complete:
            run.job.actor._perform(worker)
    worker.batch, is_last = None, False
    with _Contained(worker):
        if run.journal.dirty:
            worker.persist(run.journal.flush)
        if worker.remote is not None:
            _report(worker, worker.remote.stop())
        is_last = run.retire(worker)
    if worker.remote is not None:
        worker.remote.close()
    return is_last and run.conclude().state.finished


def _hear_of_end(worker: "Worker") -> None:
    if "on_run_end" in worker.run.job.own_hooks:
        with _Contained(worker):
            _report(worker, worker.local_hook("on_run_end", worker.run.final_info()))


def _must(worker: "Worker", outcome: Any) -> Any:
    if isinstance(outcome, Failure):
        worker.run.host.attempt_failed(worker.run, outcome, "the run fails")
        worker.fail_run(f"{outcome.hook} failed: {outcome.summary}", outcome.traceback)
    return outcome


def _report(worker: "Worker", outcome: Any) -> None:
    """The work is done and stays done; but the run's record says what went wrong after it."""
    if isinstance(outcome, Failure):
        worker.run.host.attempt_failed(worker.run, outcome, "the run's state stands")
        worker.run.remark(f"{outcome.hook} failed: {outcome.summary}", outcome.traceback)


class _Contained:
    """Nothing leaves a worker: an error of our own fails this run, and no more."""

    def __init__(self, worker: "Worker") -> None:
        self._run = worker.run

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is not None and not isinstance(error, Halt):
            failure = Failure.of("batchjobs", error, self._run.redact)
            self._run.host.attempt_failed(self._run, failure, "the run fails")
            self._run.request_stop(Stop(RunState.FAILED, failure.summary, failure.traceback))
        return True
