"""What is read often must not walk through history."""

import pytest

from batchjobs import RunState
from batchjobs.store import Store, schema
from batchjobs.store.tables import overview, runs

READS = [
    runs.owned,
    overview.unfinished,
    lambda tx: runs.newest(tx, None, RunState.RUNNING, None, 10),
]


@pytest.mark.parametrize("created_last", sorted(index.name for index in schema.runs.indexes))
def test_unfinished_runs_are_found_by_their_own_index(tmp_path, created_last):
    """Indexes are created in no fixed order, and SQLite breaks ties by that order."""
    store, statements = Store(f"sqlite:///{tmp_path}/store.db", "test"), []
    with store.write() as tx:
        db = tx.cursor.connection
        (sql,) = db.execute(
            "SELECT sql FROM sqlite_master WHERE name = ?", [created_last]
        ).fetchone()
        db.execute(f"DROP INDEX {created_last}")
        db.execute(sql)
        db.set_trace_callback(statements.append)
        for read in READS:
            read(tx)
            plan = db.execute(f"EXPLAIN QUERY PLAN {statements[-1]}").fetchall()
            assert "batchjobs_runs_unfinished" in str(plan)
    store.close()
