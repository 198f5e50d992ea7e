"""Comes to its end in the middle of a batch, without wait() or shutdown()."""

import threading

from batchjobs import BatchProcessActor, BatchResult, ScheduledJobsStarter
from tests.processes.programs.talk import say

in_flight = threading.Event()


class Count(BatchProcessActor[int]):
    def fetch_all_batches(self):
        return [1, 2, 3]

    def process_batch(self, batch):
        in_flight.set()
        self.run.sleep("1 hour")
        say("done", batch)
        return BatchResult.success()


ScheduledJobsStarter.init("test", [Count]).run_now(Count)
in_flight.wait()
