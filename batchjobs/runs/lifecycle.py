"""A lane from start to end: start its actor, work, conclude the run, stop the actor."""

import dataclasses

from batchjobs.jobs.result import SUCCESS, BatchResult
from batchjobs.model import Failure, RunInfo, RunState, Stop
from batchjobs.runs.actor_state import ActorState
from batchjobs.runs.batch_loop import BatchLoop
from batchjobs.runs.fetch import open_plan
from batchjobs.runs.lane import Lane
from batchjobs.runs.retrying import RETRY, Attempt, WholeRunTask
from batchjobs.runs.run import Run
from batchjobs.runs.steps import Advice, Call, Dismiss, Halt, Inspect, Place, Steps


def life_of(lane: Lane) -> Steps[None]:
    """Nothing leaves it: an error of our own fails this run, and no more."""
    for part in (_work, _record, _close):
        try:
            yield from part(lane)
        except Halt:
            pass
        except Exception as error:
            failure = Failure.of("batchjobs", error, lane.run.redact)
            lane.run.request_stop(Stop(RunState.FAILED, failure.summary, failure.traceback))
            yield lane.report(failure, "the run fails")


def final_info(run: Run) -> RunInfo:
    state, reason, traceback = run.conclude()
    ended_at = run.clock.now() if state.finished else None
    ending = {"reason": reason and str(reason), "traceback": traceback, "ended_at": ended_at}
    return dataclasses.replace(run.record.info(), state=state, **ending)  # type: ignore[arg-type]


def _work(lane: Lane) -> Steps[None]:
    run = lane.run
    if run.must_end or run.progress.complete:
        return
    if run.place is Place.NODE:
        yield from lane.start_actor(Place.NODE)
    if not run.job.has_batches:
        yield from _execute(lane)
        return
    came_late = run.plan is not None or run.progress.succeeded + run.progress.dropped > 0
    run.plan = run.plan or (yield from open_plan(lane))
    is_watched = run.place is Place.NODE and "on_run_end" in run.job.own_hooks
    state = (yield Inspect(ActorState)) if is_watched and Place.NODE in lane.actors else None
    first_actor = lane.actors.get(Place.NODE)
    yield from BatchLoop(lane, run.plan).steps()
    if state is not None and (names := (yield Inspect(lambda _: state.read_at_end()))):
        yield Advice(
            "gathering",
            f"{run.record.key}: on_run_end reads {names}, which batches change. After a restart or "
            "a timeout, or with concurrency, it sees only some batches' part. Save each batch's "
            "result as you go, or use self.run.count.",
        )
        if came_late or lane.actors.get(Place.NODE) is not first_actor:
            run.remark(f"on_run_end saw only some batches' part of {names}", None)


def _record(lane: Lane) -> Steps[None]:
    lane.batch, journal = None, lane.run.journal
    if not journal.has_written(journal.version):
        yield from lane.flush()


def _close(lane: Lane) -> Steps[None]:
    """The last lane to finish its work concludes the run."""
    run, lane.is_closing = lane.run, True
    if Place.WORKER in lane.actors:
        yield from _closing_hook(lane, Call(Place.WORKER, "on_stop"))
        yield Dismiss(Place.WORKER)
    run.lanes -= 1
    hears_of_end = "on_run_end" in run.job.own_hooks and lane.can_start_actors
    if not run.lanes and run.conclude().state.finished and hears_of_end:
        info = final_info(run)
        yield from _closing_hook(lane, Call(Place.NODE, "on_run_end", lambda: (info,)))
    if Place.NODE in lane.actors and "on_stop" in run.job.own_hooks:
        yield from _closing_hook(lane, Call(Place.NODE, "on_stop"))


def _closing_hook(lane: Lane, call: Call) -> Steps[None]:
    if isinstance(failure := (yield from lane.call(call)).outcome, Failure):
        yield lane.report(failure, "the run's state stands")
        lane.run.remark(f"{failure.hook} failed: {failure.summary}", failure.traceback)


def _execute(lane: Lane) -> Steps[None]:
    """The work of a job without batches."""
    run, earlier = lane.run, lane.run.record.retry_of
    has_batches = run.progress.total is not None and run.progress.resumable
    if has_batches or (earlier and (yield from lane.use_store(lambda s: s.leftovers(earlier, 0)))):
        lane.fail_run(
            "it has batches left, but the job no longer processes batches. The plan is kept: "
            "deploy a job that does, then retry the run."
        )
    yield from _Execute(lane, run.place).perform()
    run.note_complete()


class _Execute(WholeRunTask):
    hook = "execute"

    def attempt(self) -> Steps[Attempt]:
        reply = yield from self.lane.call(Call(self.place, self.hook))
        if isinstance(outcome := reply.outcome, Failure):
            return RETRY, outcome
        if not isinstance(outcome, BatchResult):
            return None if reply.saw_stop else SUCCESS, None
        if not outcome.succeeded:
            self.lane.fail_run(
                f"only a batch can return BatchResult.{outcome.kind}(). To be retried, raise."
            )
        return outcome, None
