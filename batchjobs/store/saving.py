"""Writes what a transaction has changed."""

from batchjobs.scheduling.changes import Changes
from batchjobs.store.sql import Transaction
from batchjobs.store.tables import catalog, history, positions, runs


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
        catalog.touch(tx, changes.announced - changes.jobs.keys())
