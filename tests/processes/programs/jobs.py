"""Jobs that say what they do, and misbehave where their settings tell them to."""

import os
import sys
import threading
import time
from typing import Literal

from batchjobs import BatchProcessActor, BatchResult, BatchSettings, Interval, job
from tests.processes.programs.talk import await_handlers, pause, say

DIED = 9
DAILY = Interval("1 day")
"""One run at the first start, and no other."""


class CountSettings(BatchSettings):
    total: int = 10
    seconds_each: float = 0
    pause_at: int | None = None
    fork_at: int | None = None
    await_stop_at: int | None = None
    die_at: int | Literal["fetch"] | None = None


class Count(BatchProcessActor[int, CountSettings]):
    schedule = DAILY

    def fetch_all_batches(self):
        await_handlers()
        say("fetch")
        if self.settings.die_at == "fetch":
            os._exit(DIED)
        return range(1, self.settings.total + 1)

    def process_batch(self, batch):
        say("start", batch)
        if batch == self.settings.die_at:
            os._exit(DIED)
        if batch == self.settings.fork_at:
            _leave_a_child()
        if batch == self.settings.pause_at:
            pause()
        if batch == self.settings.await_stop_at:
            say("awaiting a stop")
            self.run.sleep("1 hour")
        time.sleep(self.settings.seconds_each)
        say("done", batch)
        return BatchResult.success()


def _leave_a_child():
    if child := os.fork():
        return say("child", child)
    os.close(1)
    os.close(2)
    os.read(0, 1)  # until the test closes the pipe
    return os._exit(0)


@job(schedule=DAILY)
def die():
    say("dying")
    os._exit(DIED)


@job(schedule=DAILY)
def leave():
    sys.exit(3)


@job(schedule=DAILY)
def hang():
    say("hanging")
    threading.Event().wait()


JOBS = {job.key: job for job in (Count, die, leave, hang)}
