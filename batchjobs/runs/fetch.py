"""Makes a run's plan: the one to resume, an earlier run's rest, or a new one from the fetch."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from batchjobs.errors import BatchJobsError, UnsendableError
from batchjobs.jobs.codec import Codec, NotStorableError, detached
from batchjobs.jobs.reader import NotBatchesError, Reader
from batchjobs.jobs.result import SUCCESS
from batchjobs.model import BatchState, Chunk, Failure, Number, Progress, new_id
from batchjobs.model.results import summed
from batchjobs.runs.actor_state import ActorState
from batchjobs.runs.lane import Lane
from batchjobs.runs.plan import Plan
from batchjobs.runs.retrying import RETRY, Attempt, WholeRunTask
from batchjobs.runs.run import Run
from batchjobs.runs.steps import Advice, Call, CheckSendable, Halt, Inspect, Place, Steps

_MAX_IN_PLACE = 100_000
_CHUNK_BATCHES = 1_000
_CHUNK_CHARACTERS = 256_000
_LEAST_IN_MEMORY = 400
"""The bytes that a batch in memory is taken to need."""


class Spool:
    """An unsealed plan. Each attempt to fetch has its own, so an abandoned one spoils nothing."""

    def __init__(self, codec: Codec) -> None:
        self.id = new_id()
        self.chunk = Chunk(0, [], [], [])
        self.in_memory: list[Any] = []
        """Every batch from the first that JSON cannot carry."""
        self.why_in_memory: str | None = None
        self.counts: Mapping[str, Number] = {}
        """What the fetch has counted. It takes effect with the plan."""
        self.earlier: Progress | None = None
        """Of the run whose leftovers these are."""
        self._codec = codec
        self._characters = self._written = 0

    @property
    def size(self) -> int:
        return self._written + self._characters + len(self.in_memory) * _LEAST_IN_MEMORY

    def add(self, batch: Any) -> bool:
        """Take a batch as it is now: a generator may reuse the object. True at a chunk's end."""
        try:
            text, mark = self._codec.encode(batch)
        except NotStorableError as error:
            self.why_in_memory = self.why_in_memory or str(error)
            self.in_memory.append(detached(batch))
        else:
            if not self.in_memory:
                return self.add_text(text, mark)
            self.in_memory.append(self._codec.decode(text))
        return len(self.in_memory) % _CHUNK_BATCHES == 0

    def add_text(self, text: str, mark: str | None, batch_id: str | None = None) -> bool:
        chunk = self.chunk
        chunk.texts.append(text)
        chunk.marks.append(mark or "")
        if batch_id is not None:
            chunk.ids.append(batch_id)
        self._characters += len(text)
        return len(chunk.texts) >= _CHUNK_BATCHES or self._characters >= _CHUNK_CHARACTERS

    def take_chunk(self) -> Chunk:
        chunk = self.chunk
        self._written += self._characters + len(chunk.texts)
        self.chunk, self._characters = Chunk(chunk.first + len(chunk.texts), [], [], []), 0
        return chunk


def open_plan(lane: Lane) -> Steps[Plan]:
    run, progress = lane.run, lane.run.progress
    if progress.total is not None and progress.resumable and run.recover != "restart":
        plan = yield from _resume(lane)
    else:
        if progress.total is not None:
            progress.cursor = progress.succeeded = progress.dropped = 0
            progress.total, progress.open, progress.counts, progress.gathered = None, [], {}, ()
        plan = (yield from _take_leftovers(lane)) or (yield from _Fetch(lane, Place.NODE).plan())
    run.must_finish = not progress.resumable or run.recover != "resume"
    return plan


def load_chunk(lane: Lane, plan: Plan, index: int) -> Steps[None]:
    chunk = yield from lane.use_store(lambda ledger: ledger.chunk_from(plan.id, index))
    if chunk is None or chunk.first > index:
        yield from lane.write()  # halts if the run, and so the plan, went to another node
        raise BatchJobsError(f"Batch {index} of its plan is missing from the store.")
    plan.chunk = chunk


def not_resumable(run: Run, why: str) -> Advice:
    text = f"{run.record.key} cannot resume where it stopped after a crash or restart: {why}"
    return Advice("resume", text)


def _resume(lane: Lane) -> Steps[Plan]:
    plan, in_place = Plan(lane.run.progress, lane.run.journal, {}), BatchState.IN_PLACE
    plan.is_inherited = True
    first = [*(yield from lane.use_store(lambda s: s.setbacks(plan.id, in_place, _MAX_IN_PLACE)))]
    for index in sorted(lane.run.progress.open):
        if plan.lacks(index):
            yield from load_chunk(lane, plan, index)
        first.append(plan.batch(index))
    for batch in sorted(first, key=lambda batch: -batch.index):
        plan.give_back(batch)
    plan.suspects = {batch.index for batch in first} if lane.run.is_suspect else set()
    return plan


def retried_plan(lane: Lane) -> Steps[Progress | None]:
    """Of the run that this one retries, if that stored its plan."""
    if (run_id := lane.run.record.retry_of) is None:
        return None
    earlier = yield from lane.use_store(lambda ledger: ledger.progress_of(run_id))
    return earlier if earlier.resumable else None


def _take_leftovers(lane: Lane) -> Steps[Plan | None]:
    if (earlier := (yield from retried_plan(lane))) is None:
        return None
    spool, start = Spool(lane.run.job.codec), 0
    spool.earlier = earlier
    while page := (yield from lane.use_store(lambda s: s.leftovers(earlier, start))):  # noqa: B023
        for batch in page:
            if spool.add_text(batch.text, batch.mark, batch.id):
                yield from _write(lane, spool)
        start = page[-1].index + 1
    plan = yield from _seal(lane, spool, [])
    plan.is_inherited = True
    return plan


class _Fetch(WholeRunTask):
    hook = "fetch_all_batches"

    def plan(self) -> Steps[Plan]:
        self._pictured: object = None
        yield from self.perform()
        state_left = yield Inspect(lambda _: self._state.changed())
        if self.lane.actors.get(Place.NODE) is not self._pictured and state_left:
            self.lane.fail_run(f"its actor was stopped, and {_state_advice(state_left)}")
        return (yield from _seal(self.lane, self._spool, state_left))

    def delay(self) -> timedelta:
        return self.run.settings.fetch_retry_delay

    def attempt(self) -> Steps[Attempt]:
        run, spool = self.run, Spool(self.run.job.codec)
        yield from self.lane.start_actor(Place.NODE)
        if (actor := self.lane.actors.get(Place.NODE)) is not self._pictured:
            self._pictured, self._state = actor, (yield Inspect(ActorState))

        def take(batch: Any) -> bool:
            run.pulse.beat()
            return spool.add(batch) or bool(run.hold or (run.stop and run.must_end))

        self._spool, reader = spool, Reader(take)
        run.must_finish = True  # a fetch that is cut short would be repeated
        try:
            return (yield from self._read(reader))
        except Halt:
            if self.lane.actors.get(Place.NODE) is actor:
                yield from self.lane.call(Call(Place.NODE, self.hook, instead=reader.close))
            raise
        finally:
            run.must_finish = run.recover != "resume"

    def _read(self, reader: Reader) -> Steps[Attempt]:
        lane, clock, spent = self.lane, self.run.clock, timedelta(0)
        while True:
            began, call = clock.uptime(), Call(Place.NODE, self.hook, tuple, reader.read, spent)
            reply = yield from lane.call(call)
            spent += clock.uptime() - began
            if isinstance(outcome := reply.outcome, Failure):
                if isinstance(outcome.error, NotBatchesError):
                    lane.fail_run(str(outcome.error))
                return RETRY, outcome
            if reply.saw_stop:  # it may have returned early
                raise Halt
            self._spool.counts = summed(self._spool.counts, reply.counts)
            self._check_size()
            if reader.is_done:
                return SUCCESS, None
            yield from _write(lane, self._spool)
            yield from lane.proceed()
            if lane.actors.get(Place.NODE) is not self._pictured:
                return None, None  # a message has stopped it, and closed what the fetch reads

    def _check_size(self) -> None:
        """A fetch that never ends would fill the disk, and so stop every job."""
        if (limit := self.run.settings.max_plan_megabytes) and self._spool.size > limit * 1_000_000:
            self.lane.fail_run(
                f"its plan passed max-plan-megabytes, which is {limit:,}. Check that the fetch "
                "ends, and yield ids in place of whole records, or raise the limit."
            )


def _write(
    lane: Lane, spool: Spool, *, is_last: bool = False, resumable: bool = False
) -> Steps[None]:
    progress, chunk = lane.run.progress, spool.take_chunk()
    if chunk.texts or is_last:
        given_up = _begin(lane.run, spool) if progress.plan != spool.id else ()
        total = spool.chunk.first + len(spool.in_memory) if is_last else None
        progress.plan, progress.total, progress.resumable = spool.id, total, resumable
        progress.note_length(max(map(len, chunk.texts), default=0))
        if is_last:
            progress.attempts = 0
            lane.run.add_counts(spool.counts)
        yield from lane.save(chunk=chunk if chunk.texts else None, discard=given_up)


def _begin(run: Run, spool: Spool) -> tuple[str, ...]:
    """Make it the run's work. Returns what that replaces."""
    progress = run.progress
    old_plan, old_results = progress.plan, progress.results_key
    if spool.earlier is not None:
        progress.take_over(spool.earlier)
    else:
        progress.has_results, progress.collects = False, "finish_run" in run.job.own_hooks
    return tuple(filter(None, (old_plan, None if progress.origin else old_results)))


def _seal(lane: Lane, spool: Spool, state_left: list[str]) -> Steps[Plan]:
    run, last, why = lane.run, spool.chunk, _why_not_resumable(spool, state_left)
    if why is not None and run.has_receipts:
        lane.fail_run(f"batch_transaction needs a run that can resume, but {why}")
    if why is not None and run.recover == "resume":
        if "recover" in run.settings.model_fields_set:
            lane.fail_run(f'recover is "resume", but the run could not resume: {why}')
        yield not_resumable(run, why)
    if run.must_end:
        raise Halt
    yield from _write(lane, spool, is_last=True, resumable=why is None)
    if run.place is Place.WORKER:
        if state_left:
            lane.fail_run(f"it cannot run in other processes: {_state_advice(state_left)}")
        try:
            yield CheckSendable(spool.in_memory)
        except UnsendableError as error:
            lane.fail_run(run.redact(str(error)))
    plan = Plan(run.progress, run.journal, dict(enumerate(spool.in_memory, spool.chunk.first)))
    plan.chunk, plan.needs_fetcher = last, bool(state_left)
    return plan


def _why_not_resumable(spool: Spool, state_left: list[str]) -> str | None:
    if spool.why_in_memory:
        return (
            f"{spool.why_in_memory}. Yield ids or other plain data, and declare their type "
            "as in BatchProcessActor[list[int]]."
        )
    return _state_advice(state_left) if state_left else None


def _state_advice(state_left: list[str]) -> str:
    names = ", ".join(f"self.{name}" for name in state_left)
    return (
        f"fetch_all_batches changed {names}, which a fresh actor would lack. "
        "Set that up in on_start, or put it in the batches."
    )
