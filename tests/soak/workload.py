"""Jobs that succeed, fail and time out, and the settings file that keeps changing under them."""

import asyncio
import itertools
import random
import time
from pathlib import Path

from batchjobs import BatchProcessActor, BatchResult, Interval, job

_chance = random.Random(0).random
_SETTINGS = """
[scheduledjobs.settings]
history-runs = 100

[scheduledjobs.defaults]
retries = {retries}
retry-delay = "1ms"
description = "edition {edition}"
schedule.job-dedup-strategy = "enqueue"

[scheduledjobs.batches]
concurrency = {concurrency}

[scheduledjobs.ticks]
do-process = {on}
schedule.schedule-interval = "{interval}ms"
schedule.job-dedup-strategy = "drop"
"""


def plain():
    if _chance() < 0.05:
        ballast = bytes(100_000)  # a traceback that is kept would keep it too
        raise ValueError(f"{len(ballast)} bytes at {time.time()}")


def slow():
    if _chance() < 0.02:
        time.sleep(0.2)


async def slow_coroutine():
    if _chance() < 0.02:
        await asyncio.Event().wait()


class Batches(BatchProcessActor[int]):
    def fetch_all_batches(self):
        return range(5)

    def process_batch(self, batch):
        self.run.count("seen")
        plain()
        return BatchResult.drop("unlucky") if _chance() < 0.01 else None


ON_DEMAND = [
    *(job(plain, f"plain-{number}") for number in range(17)),
    job(slow, process_timeout="50ms"),
    job(slow_coroutine, process_timeout="50ms"),
    Batches,
]
JOBS = [*ON_DEMAND, job(plain, "ticks", Interval("20ms"))]


def editions():
    """Each step writes the file anew. Every tenth is broken, and must be refused."""
    file = Path("settings", "settings.toml")
    file.parent.mkdir()
    for edition in itertools.count():
        text = _SETTINGS.format(
            edition=edition,
            retries='"many"' if edition % 10 == 9 else edition % 2,
            concurrency=1 + edition % 3,
            on=str(edition % 4 != 3).lower(),
            interval=20 + edition % 7,
        )
        file.write_text(text)
        yield edition
