"""A user's program, which mypy --strict must accept. It is never run."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self, assert_type

from batchjobs import (
    BatchProcessActor,
    BatchResult,
    BatchSettings,
    Calendar,
    Cron,
    Event,
    Interval,
    Once,
    RunInfo,
    RunState,
    ScheduledJobActor,
    ScheduledJobsStarter,
    Scheduler,
    current_run,
    job,
)
from batchjobs.testing import ManualClock, run_job


@dataclass
class Invoice:
    number: int


@dataclass
class Services:
    outbox: list[Invoice]


class InvoiceSettings(BatchSettings):
    page_size: int = 100
    retries: int = 5


class SendInvoices(BatchProcessActor[Invoice, InvoiceSettings, Services]):
    key = "invoices"
    schedule = Cron("0 9 * * *", time_zone="Europe/Oslo", calendar=Calendar(weekdays=["sun"]))

    def __init__(self, outbox: list[Invoice]) -> None:
        super().__init__()
        self.outbox = outbox

    @classmethod
    def create(cls, bindings: Services) -> Self:
        return cls(bindings.outbox)

    def on_start(self) -> None:
        assert_type(self.bindings, Services)
        assert_type(self.run.previous_success, datetime | None)

    def fetch_all_batches(self) -> Iterator[Invoice]:
        yield from map(Invoice, range(assert_type(self.settings.page_size, int)))

    def process_batch(self, batch: Invoice) -> BatchResult:
        self.run.count("sent")
        return BatchResult.wait("1 minute") if self.run.cancelled else BatchResult.success()

    def batch_recover(self, batch: Invoice, error: Exception) -> BatchResult | None:
        return BatchResult.retry(after=5) if self.run.attempt < 3 else BatchResult.drop(str(error))

    def commit_batch(self, batch: Invoice, result: BatchResult) -> None:
        self.outbox.append(batch)

    def on_run_end(self, info: RunInfo) -> None:
        self.run.log.info("%s after %s", info.state, info.run_time)

    def on_stop(self) -> None:
        self.outbox.clear()


class Ping(BatchProcessActor[str]):
    schedule = (Interval("1 day", anchor_time="07:30"), Once("2030-01-01T00:00", name="launch"))

    async def fetch_all_batches(self) -> AsyncIterator[str]:
        yield "first"

    async def process_batch(self, batch: str) -> None: ...


class Vacuum(ScheduledJobActor):
    schedule = Interval(timedelta(hours=1), misfire="skip", jitter="5s")

    def execute(self) -> None:
        self.run.sleep(0.5)


@job(schedule=Interval("1 hour"), retries=1)
def report(pages: int = 1) -> str:
    return current_run().id * pages


async def listen(event: Event) -> None: ...


def steer(scheduler: Scheduler) -> None:
    run = assert_type(scheduler.run_now(SendInvoices, {"full": True}).wait("1 minute"), RunInfo)
    scheduler.retry(run.id).cancel()
    scheduler.cancel_run(scheduler.backfill(Ping, "2030-01-01", datetime.now())[0].id)
    key = scheduler.add_job(print, Interval("1 hour"), key="greet", args=["hello"])
    scheduler.add_jobs([Vacuum, report], replace=True)
    trigger = scheduler.add_trigger(key, Cron("@daily", data={"full": True}))
    for change in (scheduler.pause_trigger, scheduler.resume_trigger, scheduler.remove_trigger):
        change(key, trigger)
    for order in (scheduler.pause_job, scheduler.cancel_job, scheduler.resume_job):
        order(report)
    scheduler.remove_job(key)
    scheduler.pause_all()
    scheduler.resume_all()
    scheduler.standby()
    scheduler.start(delay="5s")
    scheduler.subscribe(listen)()
    assert_type(scheduler.load(scheduler.export()), list[str])
    assert_type(scheduler.job(Vacuum).next_run, datetime | None)
    assert_type(scheduler.runs(Ping, 10, state=RunState.FAILED), list[RunInfo])
    assert_type(scheduler.dropped(scheduler.run(run.id).id)[0].error, str)
    assert_type(scheduler.health().ok, bool)
    print(scheduler.jobs(), scheduler.overview(), scheduler.nodes(), scheduler.settings(key))
    scheduler.clear()
    scheduler.shutdown(timeout=5)


async def serve() -> None:
    async with ScheduledJobsStarter.init("shop", [Ping], clock=ManualClock()) as scheduler:
        assert_type(await scheduler.run_now(Ping), RunInfo)


def main() -> None:
    assert_type(report(2), str)
    run_job(SendInvoices, bindings=Services([]))
    jobs = [SendInvoices, Ping, Vacuum]
    with ScheduledJobsStarter.init("shop", [*jobs, report], Services([])) as scheduler:
        scheduler.wait()


# Mistakes. Under --strict an ignore that is not needed is an error, so each of them must be caught.


class Mistaken(BatchProcessActor[Invoice, InvoiceSettings]):
    def fetch_all_batches(self) -> list[str]:  # type: ignore[override]
        return [self.settings.page_sise]  # type: ignore[attr-defined]

    def process_batch(self, batch: str) -> None:  # type: ignore[override]
        report("two")  # type: ignore[arg-type]
