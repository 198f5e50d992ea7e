"""Reads a job's batches to their end, and spools them to the store as the run's plan."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any

from batchjobs.jobs.actor_state import ActorState
from batchjobs.jobs.codec import NotStorableError, detached
from batchjobs.jobs.opening import open_run
from batchjobs.jobs.plan import Plan
from batchjobs.jobs.ports import UnsendableError
from batchjobs.jobs.worker import Worker
from batchjobs.model.plans import Chunk, Progress
from batchjobs.model.reasons import SHUTDOWN, Halt
from batchjobs.model.records import new_id

_CHUNK_BATCHES = 1_000
_CHUNK_CHARACTERS = 256_000
_LEAST_IN_MEMORY = 400
"""The bytes that a batch in memory is taken to need."""


def open_plan(worker: Worker) -> Plan:
    """The run's plan: the one in use, the one to resume, an earlier run's rest, or a new one."""
    run, progress = worker.run, worker.run.journal.progress
    if run.plan is None:
        if progress.total is not None and progress.resumable and run.recover != "restart":
            run.plan = worker.persist(Plan.resume, run)
        else:
            if progress.total is not None:
                _start_over(progress)
            run.plan = _take_leftovers(worker) or _fetch(worker)
        run.must_finish = not progress.resumable or run.recover != "resume"
    elif worker.overrun is not None and run.plan.needs_fetcher:
        worker.fail_run(
            f"{worker.overrun.summary}, and a fresh actor would lack what fetch left on that one"
        )
    return run.plan


def _take_leftovers(worker: Worker) -> Plan | None:
    earlier, ledger = worker.run.record.retry_of, worker.run.journal.ledger
    page = None if earlier is None else worker.persist(ledger.leftovers, earlier, 0)
    if earlier is None or page is None:
        return None
    spool = _Spool(worker)
    while page:
        for batch in page:
            if spool.add_text(batch.text, batch.mark, batch.id):
                spool.write()
        page = worker.persist(ledger.leftovers, earlier, page[-1].index + 1)
    plan = spool.seal([])
    plan.is_inherited = True
    return plan


def _fetch(worker: Worker) -> Plan:
    run = worker.run

    def attempt() -> Any:
        worker.actor.settings = run.settings
        spool, counts = _Spool(worker), run.journal.progress.counts
        run.must_finish = True  # a fetch that is cut short would be repeated
        try:
            failure = worker.call("fetch_all_batches", _read, worker, spool)
        finally:
            run.must_finish = run.recover != "resume"
        if failure:
            run.journal.progress.counts = counts  # what it counted is discarded with its batches
        return failure or spool

    state = ActorState(worker.actor)
    spool: _Spool = open_run(
        worker, "fetch_all_batches", attempt, lambda _: run.settings.fetch_retry_delay
    )
    return spool.seal(state.changed())


def _read(worker: Worker, spool: "_Spool") -> None:
    batches = worker.actor.fetch_all_batches()
    if inspect.isawaitable(batches):
        batches = worker.await_(batches)
    if isinstance(batches, AsyncIterable) and not isinstance(batches, Iterable):
        return worker.await_(_read_async(batches, spool))  # type: ignore[no-any-return]
    if batches is None or isinstance(batches, str | bytes | Mapping):
        worker.fail_run(
            f"fetch_all_batches must return or yield batches, not {type(batches).__name__}. "
            "Return a list, empty if there are none."
        )
    try:
        for batch in batches:
            if spool.add(batch):
                spool.breathe()
    finally:
        if inspect.isgenerator(batches):
            batches.close()
    return None


async def _read_async(batches: AsyncIterable[Any], spool: "_Spool") -> None:
    """One task reads it all, as cancel scopes and context variables expect."""
    try:
        async for batch in batches:
            if spool.add(batch):
                await asyncio.to_thread(spool.breathe)
    finally:
        if inspect.isasyncgen(batches):
            await batches.aclose()


class _Spool:
    """A plan that is not sealed yet."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._run = worker.run
        self._codec = worker.run.job.codec
        self._id = new_id()
        self._chunk = Chunk(0, [], [], [])
        self._characters = 0
        self._written = 0
        self._in_memory: list[Any] = []
        """Every batch from the first that JSON cannot carry."""
        self._why_in_memory: str | None = None

    def add(self, batch: Any) -> bool:
        """Take a batch as it is now: a generator may reuse the object. True if it must breathe."""
        run, full = self._run, False
        run.note_progress()
        try:
            text, mark = self._codec.encode(batch)
        except NotStorableError as error:
            self._why_in_memory = self._why_in_memory or str(error)
            self._in_memory.append(detached(batch))
        else:
            if self._in_memory:
                self._in_memory.append(self._codec.decode(text))
            else:
                full = self.add_text(text, mark)
        if full or self._in_memory:
            self._check_size()
        return full or run.hold is not None or run.stopping or self._worker.abandoned

    def _check_size(self) -> None:
        """A fetch that never ends would fill the disk, and so stop every job."""
        size = self._written + self._characters + len(self._in_memory) * _LEAST_IN_MEMORY
        if (limit := self._run.settings.max_plan_megabytes) and size > limit * 1_000_000:
            self._worker.fail_run(
                f"its plan passed max-plan-megabytes, which is {limit:,}. Check that the fetch "
                "ends, and yield ids in place of whole records, or raise the limit."
            )

    def add_text(self, text: str, mark: str | None, batch_id: str | None = None) -> bool:
        self._chunk.texts.append(text)
        self._chunk.marks.append(mark or "")
        if batch_id is not None:
            self._chunk.ids.append(batch_id)
        self._characters += len(text)
        return len(self._chunk.texts) >= _CHUNK_BATCHES or self._characters >= _CHUNK_CHARACTERS

    def breathe(self) -> None:
        """Between two batches of a fetch: write what has gathered, and heed a hold or a stop."""
        with self._worker.outside_user_code():
            self.write()
            self._worker.proceed()

    def write(self, total: int | None = None, resumable: bool = False) -> None:
        journal, chunk = self._run.journal, self._chunk
        progress = journal.progress
        earlier = progress.plan if progress.plan != self._id else None
        progress.plan, progress.total, progress.resumable = self._id, total, resumable
        progress.note_length(max(map(len, chunk.texts), default=0))
        self._worker.persist(journal.write, chunk if chunk.texts else None, earlier)
        self._written += self._characters + len(chunk.texts)
        self._chunk, self._characters = Chunk(chunk.first + len(chunk.texts), [], [], []), 0

    def seal(self, state_left: list[str]) -> Plan:
        run, last = self._run, self._chunk
        why = self._why_not_resumable(state_left)
        if why is not None and run.recover == "resume":
            if "recover" in run.settings.model_fields_set:
                self._worker.fail_run(f'recover is "resume", but the run could not resume: {why}')
            run.host.not_resumable(run, why)
        if run.stop not in (None, SHUTDOWN):
            raise Halt
        stored = last.first + len(last.texts)
        self.write(stored + len(self._in_memory), resumable=why is None)
        in_memory = dict(enumerate(self._in_memory, stored))
        if self._worker.remote is not None:
            self._check_sendable(state_left)
        return Plan(run, last if last.first == 0 else None, in_memory, bool(state_left))

    def _check_sendable(self, state_left: list[str]) -> None:
        run = self._run
        if state_left:
            self._worker.fail_run(f"it cannot run in other processes: {_state_advice(state_left)}")
        try:
            run.host.executor(run).check(
                run.record.key, run.job.source, run.settings, self._in_memory
            )
        except UnsendableError as error:
            self._worker.fail_run(run.redact(str(error)))

    def _why_not_resumable(self, state_left: list[str]) -> str | None:
        if self._why_in_memory:
            return (
                f"{self._why_in_memory}. Yield ids or other plain data, and declare their type "
                "as in BatchProcessActor[list[int]]."
            )
        return _state_advice(state_left) if state_left else None


def _state_advice(state_left: list[str]) -> str:
    names = ", ".join(f"self.{name}" for name in state_left)
    return (
        f"fetch_all_batches changed {names}, which a fresh actor would lack. "
        "Set that up in on_start, or put it in the batches."
    )


def _start_over(progress: Progress) -> None:
    progress.cursor = progress.succeeded = progress.dropped = 0
    progress.total, progress.open, progress.counts = None, [], {}
