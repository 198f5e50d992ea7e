"""A node whose job finishes its first slot at once, and has no end of batches in its second."""

import itertools
import json
import logging
import sys

from batchjobs import BatchProcessActor, Interval, ScheduledJobsStarter
from tests.processes.programs.talk import await_handlers, pause, say


class Work(BatchProcessActor[int]):
    schedule = Interval("1s", repeat=1)

    def fetch_all_batches(self):
        await_handlers()
        say("fetch", self.run.scheduled_at.isoformat(), self.run.previous_success)
        return range(1000 if self.run.previous_success else 1)

    def process_batch(self, batch):
        say("batch", batch)
        if self.run.previous_success and next(steps) == 0:
            pause()


def report(event):
    if event.run and event.run.ended_at:
        say("ended", event.run.state)


logging.basicConfig(level=logging.INFO)
steps = itertools.count()
settings = {
    "settings": {"store": "memory", "lease": "10 minutes", **json.loads(sys.argv[1])},
    "work": {"batch-interval": "100ms", "schedule": {"job-dedup-strategy": "enqueue"}},
}
scheduler = ScheduledJobsStarter.init("test", [Work], settings=settings)
scheduler.subscribe(report)
say("serving")
scheduler.wait()
