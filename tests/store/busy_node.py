"""A node of whichever release is on the path. It ticks and counts until it is sent a line."""

import logging
import os
import sys
import time

import batchjobs
from batchjobs import BatchProcessActor, Interval, ScheduledJobsStarter, current_run, job


def say(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


@job(schedule=Interval("50ms", misfire="fire-all"))
def tick():
    say("slot", current_run().scheduled_at.isoformat())


class Count(BatchProcessActor[int]):
    schedule = Interval("100ms")

    def fetch_all_batches(self):
        return range(6)

    def process_batch(self, batch):
        if batch == 2 and self.run.attempt == 1:
            return batchjobs.BatchResult.retry()
        time.sleep(0.005)
        return say("batch", self.run.id, batch)


logging.basicConfig(level=logging.WARNING, format="logged %(message)s")
settings = {
    "settings": {"store": sys.argv[1]},
    "tick": {"schedule": {"job-dedup-strategy": "enqueue"}},
    "count": {"checkpoint-interval": 0, "retry-delay": "1ms"},
}
with ScheduledJobsStarter.init("test", [tick, Count], settings=settings) as scheduler:
    say("serving", batchjobs.__file__)
    sys.stdin.readline()
    scheduler.pause_trigger("count", "schedule")
    scheduler.pause_trigger("tick", "schedule")
    say("paused")
    sys.stdin.readline()
