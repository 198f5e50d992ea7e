"""The work of a job without batches."""

from batchjobs.jobs.result import SUCCESS, BatchResult
from batchjobs.model.failure import Failure
from batchjobs.runs.lane import Lane
from batchjobs.runs.retrying import RETRY, Attempt, WholeRunTask
from batchjobs.runs.steps import Call, Steps


def execute(lane: Lane) -> Steps[None]:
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
