"""A claim is made ready just before its slot. Here that head start is long enough to observe."""

import queue
from datetime import timedelta

from batchjobs import Interval, current_run, job
from batchjobs.clock import Clock


class Eager(Clock):
    lead = timedelta(milliseconds=80)

    def __init__(self):
        self.waits = 0

    def reach(self, instant):
        self.waits += instant > self.now()
        super().reach(instant)


def test_nothing_is_seen_or_started_before_its_slot(start):
    clock, starts, early = Eager(), queue.Queue(), []

    def tick():
        starts.put(clock.now() - current_run().scheduled_at)

    scheduler = start(job(tick, schedule=Interval("100ms")), init={"clock": clock})
    while starts.qsize() < 4 or not clock.waits:
        early += [run for run in scheduler.runs("tick", 1) if run.scheduled_at > clock.now()]
    scheduler.shutdown()
    assert early == []
    assert min(starts.queue) >= timedelta(0)
