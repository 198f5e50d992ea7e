"""One run's access to its plan. Every write carries the run's token."""

from collections.abc import Iterable, Sequence

from batchjobs.errors import BatchJobsError
from batchjobs.model.plans import BatchState, Chunk, PlannedBatch, Progress
from batchjobs.model.records import RunRecord
from batchjobs.store.database import Store
from batchjobs.store.tables import history, plans, runs


class StoreLedger:
    def __init__(self, store: Store, run: RunRecord) -> None:
        self._store = store
        self._run_id = run.id
        self._token = run.token

    def write(
        self,
        progress: Progress,
        setbacks: Iterable[PlannedBatch] = (),
        cleared: Iterable[int] = (),
        chunk: Chunk | None = None,
        discard: str | None = None,
    ) -> bool:
        with self._store.write(exclusive=False) as tx:
            if not runs.checkpoint(tx, self._run_id, self._token, progress):
                return False
            if discard is not None:
                history.litter(tx, [(discard, None)])
            if progress.plan is not None:
                if chunk is not None:
                    plans.save_chunk(tx, progress.plan, chunk)
                if setbacks:
                    plans.save_setbacks(tx, progress.plan, setbacks)
                if cleared:
                    plans.delete_setbacks(tx, progress.plan, cleared)
        return True

    def chunk_from(self, plan: str, index: int) -> Chunk | None:
        with self._store.read() as tx:
            return plans.chunk_from(tx, plan, index)

    def setbacks(self, plan: str, state: BatchState, limit: int) -> Sequence[PlannedBatch]:
        with self._store.read() as tx:
            return plans.setbacks_by_due(tx, plan, state, limit)

    def leftovers(self, run_id: str, start: int) -> Sequence[PlannedBatch] | None:
        with self._store.read() as tx:
            earlier = runs.get(tx, run_id)
            if earlier is None:
                raise BatchJobsError(f"Run {run_id}, whose batches it was to retry, was pruned.")
            if not earlier.progress.resumable:
                return None
            return plans.leftovers(tx, earlier.progress, start)
