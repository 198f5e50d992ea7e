"""The jobs under test, in an old and a new release."""

import threading
import time
from typing import NamedTuple

from batchjobs import BatchProcessActor, BatchResult
from tests.chaos.ledger import SECOND, Attempt, now

LEASE = 1.0
SHUTDOWN_TIMEOUT = 10.0
RELEASES = ("old", "new")


class Spec(NamedTuple):
    every: dict[str, int]
    """Seconds between slots, in each release that has the job."""
    batches: int
    seconds_each: float
    dedup: str = "drop"
    concurrency: int = 1
    batch_interval: str = "0"
    flaky: bool = False


def always(seconds: int) -> dict[str, int]:
    return dict.fromkeys(RELEASES, seconds)


JOBS = {
    "long": Spec(always(1), 60, 0.1),
    "quick": Spec(always(2), 300, 0.001),  # several batches to a checkpoint
    "paced": Spec(always(3), 8, 0.02, "enqueue", batch_interval="200ms"),
    "flaky": Spec(always(3), 12, 0.08, "run-concurrent", flaky=True),
    "wide": Spec(always(2), 45, 0.2, concurrency=3),
    "rescheduled": Spec({"old": 1, "new": 2}, 8, 0.1),
    "retired": Spec({"old": 1}, 20, 0.1),
    "added": Spec({"new": 1}, 20, 0.1),
}


class Work(BatchProcessActor[int]):
    def fetch_all_batches(self):
        return range(JOBS[self.key].batches)

    def process_batch(self, batch):
        (node, ledger), spec, run = self.bindings, JOBS[self.key], self.run
        slot, thread = round(run.scheduled_at.timestamp() * SECOND), threading.get_ident()
        attempt = Attempt(node, thread, self.key, slot, run.id, batch, run.batch_id, now())
        ledger.add(attempt)
        time.sleep(spec.seconds_each)
        if spec.flaky and batch % 3 == 0 and run.attempt == 1:
            return BatchResult.retry(after="50ms")
        ledger.add(attempt._replace(done=now()))
        return BatchResult.success()


def jobs(release: str) -> list[type]:
    keys = [key for key, spec in JOBS.items() if release in spec.every]
    return [type(key, (Work,), {"key": key}) for key in keys]


def settings(release: str, store: str) -> dict[str, object]:
    framework = {
        "store": store,
        "lease": f"{LEASE}s",
        "shutdown-timeout": f"{SHUTDOWN_TIMEOUT}s",
        "history-runs": 1_000_000,
    }
    tables = {
        key: {
            "retries": 100,  # crashes use up attempts, and every run is to succeed
            "concurrency": spec.concurrency,
            "batch-interval": spec.batch_interval,
            "schedule": {
                "schedule-interval": f"{spec.every[release]}s",
                "job-dedup-strategy": spec.dedup,
                "max-queued": 2,
            },
        }
        for key, spec in JOBS.items()
        if release in spec.every
    }
    return {"settings": framework, **tables}
