"""On the real clock."""

import queue
from datetime import UTC, datetime, timedelta

import pytest

from batchjobs import Interval, current_run, job


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_nothing_is_seen_or_started_before_its_slot(start):
    starts, early = queue.Queue(), []

    def tick():
        starts.put(datetime.now(UTC) - current_run().scheduled_at)

    scheduler = start(job(tick, schedule=Interval("100ms")), init={"clock": None})
    while starts.qsize() < 4:
        runs = scheduler.runs("tick", 1)
        early += [run for run in runs if run.scheduled_at > datetime.now(UTC)]
    scheduler.shutdown()
    assert early == []
    assert min(starts.queue) >= timedelta(0)
