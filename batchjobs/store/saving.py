"""Writes what a transaction has changed."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

from batchjobs.scheduling import Changes
from batchjobs.store.database import Store
from batchjobs.store.sql import Transaction
from batchjobs.store.tables import catalog, history, positions, runs


@contextlib.contextmanager
def ordering(store: Store, now: datetime) -> Iterator[tuple[Transaction, Changes]]:
    """The transaction for a user's order. Its changes are saved as the block ends."""
    with store.write(durable=True) as tx:
        yield tx, (changes := Changes(now))
        save(tx, changes)


def save(tx: Transaction, changes: Changes) -> None:
    """The jobs must have been loaded in this transaction."""
    if changes:
        catalog.count_edit(tx)
        runs.add_skips(tx, changes.skips)
        runs.add(tx, changes.added.values())
        runs.save(tx, changes.edited.values())
        positions.save(tx, changes.triggers.values())
        positions.save_advances(tx, changes.advanced)
        positions.save_successes(tx, changes.succeeded)
        history.mark_spent(tx, changes.spent_plans)
        runs.release_backlog(tx, changes.released)
        catalog.save_jobs(tx, changes.jobs.values())
        catalog.save_results(tx, changes.new_results)
        catalog.touch(tx, changes.announced - changes.jobs.keys())
