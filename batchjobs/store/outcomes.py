"""Reads what became of a run's batches a page at a time, with no transaction open in between."""

from collections.abc import Iterator

from batchjobs.model import BatchState, Kept, PlannedBatch, Progress
from batchjobs.store.database import Store
from batchjobs.store.tables import plans, results


def results_of(store: Store, progress: Progress) -> Iterator[tuple[int, Kept]]:
    """Each with its place in the first run's plan."""
    start = 0
    while work := progress.results_key:
        with store.read() as tx:
            page = results.page(tx, work, start, progress.page)
        yield from page
        if len(page) < progress.page:
            return
        start = page[-1][0] + 1


def dropped_by(store: Store, progress: Progress) -> Iterator[PlannedBatch]:
    start = 0
    while progress.plan is not None:
        with store.read() as tx:
            page = plans.setbacks_from(tx, progress, start)
        if not page:
            return
        yield from (batch for batch in page if batch.state is BatchState.DROPPED)
        start = page[-1].index + 1
