"""Finds what a user has named, or says that it does not exist."""

import difflib

from batchjobs.errors import NotFoundError
from batchjobs.model.records import RunRecord
from batchjobs.settings import normal_key
from batchjobs.store import Transaction, catalog, runs
from batchjobs.store.catalog import JobRecord


def find_job(tx: Transaction, key: str) -> JobRecord:
    name = normal_key(key)
    job = catalog.load(tx, [name]).get(name)
    if job is None:
        nearest = difflib.get_close_matches(name[:200], catalog.keys(tx), n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise NotFoundError(f"There is no job {key!r}.{hint}")
    return job


def find_run(tx: Transaction, run_id: str) -> RunRecord:
    run = runs.get(tx, run_id) if isinstance(run_id, str) and run_id.isalnum() else None
    if run is None:
        raise NotFoundError(f"There is no run {run_id!r}. Give a run's `id`; old runs are pruned.")
    return run
