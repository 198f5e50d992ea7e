"""A store of format 1, which every later release must open whole. Never write the files anew.

Each was left by a process that ran these jobs from 2030-01-01 00:00 UTC and died at 02:00:04, in
the middle of `invoice`: batches 0 to 4 were done but for 1, narrowed and waiting, and 2, dropped.
"""

from dataclasses import dataclass
from datetime import date

import pytest

from batchjobs import BatchProcessActor, BatchResult, Cron, Interval, current_run, job
from tests.store.released import format_1_store
from tests.support import minutes, states


@dataclass
class Bill:
    number: int
    due: date


class Invoice(BatchProcessActor[list[Bill]]):
    schedule = Cron("0 3 * * *", time_zone="Europe/Paris")

    def fetch_all_batches(self):
        self.bindings.append("fetch")
        return [[Bill(n, date(2030, 2, 1)), Bill(-n, date(2030, 2, 1))] for n in range(8)]

    def process_batch(self, batch):
        self.bindings.append(([bill.number for bill in batch], self.run.attempt))
        self.run.count("bills", len(batch))
        if batch[0].number == 1:
            return BatchResult.retry(batch[1:])
        return BatchResult.drop("no address") if batch[0].number == 2 else None


def jobs(seen):
    def note():
        run = current_run()
        seen.append((run.key, minutes([run.scheduled_at])[0], dict(run.data)))

    return Invoice, job(note, "hourly", Interval("1 hour")), job(note, "note")


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request):
    return format_1_store(request)


def test_it_opens_whole_and_its_run_finishes(start, clock):
    seen = []
    clock.jump("2.5 hours")
    scheduler = start(*jobs(seen), bindings=seen)
    assert seen == [([5, -5], 1), ([6, -6], 1), ([7, -7], 1), ([-1], 2)]

    (run,) = scheduler.runs(Invoice)
    assert (run.state, run.succeeded, run.dropped, run.counts) == ("failed", 7, 1, {"bills": 17})
    assert run.scheduled_at.isoformat() == "2030-01-01T03:00:00+01:00"
    (dropped,) = scheduler.dropped(run.id)
    assert (dropped.batch[0], dropped.error) == (Bill(2, date(2030, 2, 1)), "no address")

    assert states(scheduler, "hourly") == ["succeeded"] * 3
    assert minutes([scheduler.job("hourly").triggers[0].previous_success]) == [120]
    assert scheduler.job("note/acme").paused

    seen.clear()
    scheduler.resume_job("note/acme")
    clock.advance("1 hour")
    assert seen == [("hourly", 180, {}), ("note/acme", 200, {"tenant": "acme", "full": True})]
