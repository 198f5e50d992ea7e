"""Many rows in one statement."""

import sqlite3

import pytest

from batchjobs import Interval, job
from batchjobs.store.backends import sqlite_files
from tests.support import states


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def statements(monkeypatch):
    seen, connect = [], sqlite_files.connect

    def traced(target):
        connection = connect(target)
        connection.set_trace_callback(seen.append)
        return connection

    monkeypatch.setattr(sqlite_files, "connect", traced)
    return seen


def test_a_burst_takes_a_few_statements_and_none_walks_a_table(start, statements, store_url):
    start(*(job(dict, f"job-{n}", Interval("1 day")) for n in range(100))).shutdown()
    writes = [text for text in statements if text.startswith(("INSERT", "UPDATE batchjobs_tr"))]
    claims = [text for text in writes if "INSERT INTO batchjobs_runs" in text]
    assert len(claims) == 1

    db = sqlite3.connect(store_url.removeprefix("sqlite:///"))
    bulk = [text for text in statements if "json_each" in text]
    assert any(text.startswith("UPDATE batchjobs_triggers") for text in bulk)
    plans = [row[3] for text in bulk for row in db.execute(f"EXPLAIN QUERY PLAN {text}")]
    db.close()
    assert [step for step in plans if step.startswith("SCAN batchjobs")] == []
    assert [step for step in plans if step.endswith("(app=?)")] == []


@pytest.mark.parametrize("text", ['"\\ \n\t', "é 日本 🎉", "[1]", "123", "null", "1e400"])
def test_text_stays_text(start, text):
    def fail():
        raise ValueError(text)

    keys = [f"{n}{text}".replace("\n", "").replace("\t", "").strip() for n in range(10)]
    scheduler = start(
        *(job(fail, key, Interval("1 day"), description=text) for key in keys), retries=0
    )
    assert [states(scheduler, key) for key in keys] == [["failed"]] * 10
    assert {run.reason for run in scheduler.runs()} == {f"execute failed: ValueError: {text}"}
    assert {(info.key, info.description) for info in scheduler.jobs()} == {(k, text) for k in keys}


def test_an_order_waits_for_the_disk_and_a_run_does_not(start, clock, statements):
    scheduler = start(job(dict, "work"))
    statements.clear()
    scheduler.run_now("work").wait(30)
    steps = [
        text for text in statements if "synchronous" in text or "INSERT INTO batchjobs_runs" in text
    ]
    steps = steps[steps.index("PRAGMA synchronous = FULL") :]
    assert steps[1].startswith("INSERT") and "PRAGMA synchronous = NORMAL" in steps[2:]
