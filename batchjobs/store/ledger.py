"""One run's access to its plan. Every write carries the run's token."""

from collections.abc import Sequence

from batchjobs.errors import BatchJobsError
from batchjobs.model import BatchState, Checkpoint, Chunk, PlannedBatch, RunRecord
from batchjobs.store.database import Store
from batchjobs.store.sql import Transaction
from batchjobs.store.tables import history, plans, runs


class StoreLedger:
    def __init__(self, store: Store, run: RunRecord) -> None:
        self._store = store
        self._run_id = run.id
        self._token = run.token

    def write(self, checkpoint: Checkpoint) -> bool:
        with self._store.write(exclusive=False) as tx:
            is_ours = runs.checkpoint(tx, self._run_id, self._token, checkpoint.progress)
            if is_ours:
                save_plan(tx, checkpoint)
        return is_ours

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


def save_plan(tx: Transaction, checkpoint: Checkpoint) -> None:
    """All of it but the progress, which is in the run's own row."""
    progress, setbacks, chunk, discard = checkpoint
    if discard is not None:
        history.mark_spent(tx, [(discard, None)])
    if progress.plan is not None and chunk is not None:
        plans.save_chunk(tx, progress.plan, chunk)
    if progress.plan is not None and setbacks:
        plans.save_setbacks(tx, progress.plan, filter(None, setbacks.values()))
        plans.delete_setbacks(tx, progress.plan, [i for i, row in setbacks.items() if not row])
