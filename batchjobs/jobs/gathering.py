"""Notices a job whose `on_run_end` reads what its batches left on the actor.

That actor may have seen only some of them, and nothing else would show that the result is short.
"""

import contextlib
from collections.abc import Iterator

from batchjobs.jobs.actor_state import ActorState
from batchjobs.jobs.worker import Worker


@contextlib.contextmanager
def watching(worker: Worker) -> Iterator[None]:
    run, actor = worker.run, worker.actor
    if worker.remote is not None or "on_run_end" not in run.job.own_hooks:
        yield
        return
    state, progress = ActorState(actor), run.journal.progress
    came_late = worker.in_loop or progress.succeeded + progress.dropped > 0
    yield
    read = getattr(getattr(actor.on_run_end, "__code__", None), "co_names", ())
    names = ", ".join(f"self.{n}" for n in state.changed() if n in read and n in vars(actor))
    if names:
        run.host.warn_once(
            run,
            f"on_run_end reads {names}, which batches change. After a restart or a timeout, or "
            "with concurrency, it sees only some batches' part. Save each batch's result as you "
            "go, or use self.run.count.",
        )
        if came_late:
            run.remark(f"on_run_end saw only some batches' part of {names}", None)
