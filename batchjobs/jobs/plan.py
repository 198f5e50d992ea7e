"""A sealed plan: hands out batches in order, and notes what became of each."""

from collections import deque
from typing import TYPE_CHECKING, Any, Self

from batchjobs.errors import BatchJobsError
from batchjobs.model.plans import BatchState, Chunk, PlannedBatch

if TYPE_CHECKING:
    from batchjobs.jobs.live_run import LiveRun

_MAX_IN_PLACE = 100_000


class Plan:
    """Only one chunk and one page of setbacks are in memory, however long the plan is.

    A method that raises StoreError has changed nothing, and can be called again.
    """

    def __init__(
        self, run: "LiveRun", chunk: Chunk | None, in_memory: dict[int, Any], needs_fetcher: bool
    ) -> None:
        self.in_memory = in_memory
        """The batches that JSON cannot carry, by index."""
        self.ids_in_memory: dict[int, str] = {}
        """Of those that `retry` narrowed; the store keeps the whole batch under its old id."""
        self.needs_fetcher = needs_fetcher
        self.is_in_memory = needs_fetcher or bool(in_memory)
        self.is_inherited = False
        """Whether another release of the job may have written it."""
        self.suspects: set[int] = set()
        """Batches that may have killed the process. They run alone, so no other takes the blame."""
        self.last_error: str | None = None
        self._run = run
        self._journal = run.journal
        self._progress = progress = run.journal.progress
        assert progress.plan is not None and progress.total is not None
        self._id, self._total = progress.plan, progress.total
        self._stored = self._total - len(in_memory)
        self._chunk = chunk or Chunk(0, [], [], [])
        self._front: deque[PlannedBatch] = deque()
        self._page: deque[PlannedBatch] = deque()
        self._page_is_stale = False
        self._retrying: set[int] = set()
        """Setbacks that a worker has in hand."""

    @classmethod
    def resume(cls, run: "LiveRun") -> Self:
        plan = cls(run, None, {}, needs_fetcher=False)
        in_place = run.journal.ledger.setbacks(plan._id, BatchState.IN_PLACE, _MAX_IN_PLACE)
        in_flight = [plan._batch(index) for index in sorted(plan._progress.open)]
        plan._front.extend(sorted([*in_place, *in_flight], key=lambda batch: batch.index))
        plan._page_is_stale = plan.is_inherited = True
        plan.suspects = {batch.index for batch in plan._front} if run.careful else set()
        return plan

    @property
    def remaining(self) -> int:
        return self._total - self._progress.succeeded - self._progress.dropped

    def take(self) -> PlannedBatch | None:
        """The next batch, which may have to wait out its backoff; None if no other is left."""
        with self._journal.lock:
            progress = self._progress
            if self._front:
                return self._front.popleft()
            if progress.cursor == self._total:
                return self._take_setback() if self.remaining else None
            batch = self._batch(progress.cursor)
            progress.open.append(progress.cursor)
            progress.cursor += 1
            return batch

    def give_back(self, batch: PlannedBatch) -> None:
        with self._journal.lock:
            self._front.appendleft(batch)

    def set_back(self, batch: PlannedBatch, state: BatchState) -> None:
        """Give the batch a row of its own. Unless it stays in place, the worker lets go of it."""
        with self._journal.lock:
            if batch.state is None:
                self._progress.open.remove(batch.index)
            batch.state = state
            self._journal.setbacks[batch.index] = batch
            self._journal.dirty = True
            if state is not BatchState.IN_PLACE:
                self._retrying.discard(batch.index)
            if state is BatchState.WAITING:
                self._page_is_stale = True
                self.suspects.discard(batch.index)

    def succeed(self, batch: PlannedBatch) -> None:
        with self._journal.lock:
            if batch.state is None:
                self._progress.open.remove(batch.index)
            else:
                self._journal.setbacks.pop(batch.index, None)
                self._journal.cleared.add(batch.index)
                self._retrying.discard(batch.index)
            self._progress.succeeded += 1
            self._finish(batch)

    def drop(self, batch: PlannedBatch) -> int:
        """Returns how many the run has dropped."""
        with self._journal.lock:
            self.set_back(batch, BatchState.DROPPED)
            self.last_error = batch.error
            self._progress.dropped += 1
            self._finish(batch)
            return self._progress.dropped

    def forget(self, batch: PlannedBatch) -> None:
        if self.in_memory:
            self.in_memory.pop(batch.index, None)
            self.ids_in_memory.pop(batch.index, None)

    def _finish(self, batch: PlannedBatch) -> None:
        run = self._run
        self.forget(batch)
        self.suspects.discard(batch.index)
        self._journal.dirty = True
        run.note_progress()
        if not run.must_finish:  # progress that a crash would not undo
            self._progress.crashes = 2 if run.careful else 0

    def _batch(self, index: int) -> PlannedBatch:
        if index >= self._stored:
            return PlannedBatch(index, f"{self._id}-{index}", "")
        chunk = self._chunk
        if not 0 <= index - chunk.first < len(chunk.texts):
            found = self._journal.ledger.chunk_from(self._id, index)
            if found is None or found.first > index:
                self._journal.write()  # raises if the run, and so the plan, went to another node
                raise BatchJobsError(f"Batch {index} of its plan is missing from the store.")
            chunk = self._chunk = found
        return chunk.batch(self._id, index)

    def _take_setback(self) -> PlannedBatch | None:
        due = self._page[0].due if self._page else None
        if due is None or (self._page_is_stale and due > self._run.steady_now()):
            self._journal.flush()
            limit = self._progress.page + len(self._retrying)
            rows = self._journal.ledger.setbacks(self._id, BatchState.WAITING, limit)
            self._page = deque(row for row in rows if row.index not in self._retrying)
            self._page_is_stale = False
        if not self._page:
            return None
        self._retrying.add(self._page[0].index)
        return self._page.popleft()
