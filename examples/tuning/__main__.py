"""Run it with `python -m examples.tuning`. README.md says what to try."""

import logging

from batchjobs import BatchProcessActor, Interval, ScheduledJobsStarter

SETTINGS = {
    "settings": {"store": "memory", "consul-enabled": True, "consul-watched-paths": ["demo"]},
    "count": {"batch-interval": "1 second"},
}


class Count(BatchProcessActor[int]):
    schedule = Interval("1 hour")

    def fetch_all_batches(self) -> range:
        return range(1, 1001)

    def process_batch(self, batch: int) -> None:
        logging.info("batch %d", batch)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    ScheduledJobsStarter.init("tuning", [Count], settings=SETTINGS).wait()
