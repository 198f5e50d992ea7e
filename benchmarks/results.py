"""Batches that keep a result, beside huey; and batches that commit with a receipt, beside DBOS.

`python -m benchmarks.results 10` divides every size by 10, to see quickly that it runs.
"""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from huey import SqliteHuey
from sqlalchemy import Engine, create_engine, text

from batchjobs import BatchProcessActor, BatchResult, BatchSettings, ScheduledJobsStarter, Scheduler
from benchmarks import harness
from benchmarks.batches import BATCHES, LONG_PLAN
from tests.servers.postgres import Postgres

TRANSACTIONS = 1_000
ROUNDS = 3
HUEY = "huey, SqliteHuey with results"
BY_HAND = "by hand, with no receipt"
DBOS_STEPS = "DBOS, transactions of one workflow"
CHARGE = text("INSERT INTO charges VALUES (:number)")

Charging = Callable[[Engine, int], float]
"""Charges each number up to the count in a transaction of its own, and returns the seconds."""


class Sum(BatchProcessActor[int]):
    def fetch_all_batches(self) -> range:
        return range(self.run.data["count"])

    def process_batch(self, batch: int) -> BatchResult[dict[str, int]]:
        return BatchResult.success({"cents": batch})

    def finish_run(self) -> int:
        return sum(result["cents"] for result in self.run.results())


class Bill(BatchProcessActor[int, BatchSettings, Engine]):
    def fetch_all_batches(self) -> range:
        return range(self.run.data["count"])

    def batch_transaction(self):
        return self.bindings.begin()

    def process_batch(self, batch: int) -> None:
        self.run.transaction.execute(CHARGE, {"number": batch})


def run_sum(scheduler: Scheduler, count: int) -> None:
    run = scheduler.run_now(Sum, {"count": count}).wait()
    harness.check("the stored run", (run.succeeded, run.result), (count, sum(range(count))))


def our_rate(count: int, **framework: str) -> float:
    with ScheduledJobsStarter.init("bench", [Sum], settings={"settings": framework}) as scheduler:
        started = time.perf_counter()
        run_sum(scheduler, count)
        return count / (time.perf_counter() - started)


def huey_rate(count: int) -> float:
    huey = SqliteHuey(filename="huey.db", journal_mode="wal", cache_mb=64, results=True)
    huey.storage.sql("PRAGMA synchronous = NORMAL")  # its own `fsync` offers only FULL and OFF

    @huey.task()
    def price(number: int) -> dict[str, int]:
        return {"cents": number}

    started = time.perf_counter()
    for number in range(count):
        price(number)
    while task := huey.dequeue():  # a worker's loop, without its polling delay
        huey.execute(task)
    stored = huey.all_results().values()  # one query, which is its quickest way
    total = sum(huey.serializer.deserialize(result)["cents"] for result in stored)
    seconds = time.perf_counter() - started
    harness.check("the stored results", (len(stored), total), (count, sum(range(count))))
    return count / seconds


def added_memory(count: int) -> float:
    """Of the whole run, as a peak from writing the results would hide one from reading them."""
    with ScheduledJobsStarter.init("bench", [Sum]) as scheduler:
        idle = harness.peak_megabytes()
        run_sum(scheduler, count)
    return harness.peak_megabytes() - idle


def with_receipts(engine: Engine, count: int) -> float:
    with ScheduledJobsStarter.init("bench", [Bill], engine) as scheduler:
        scheduler.run_now(Bill, {"count": 0}).wait()  # no side is timed as it creates its tables
        started = time.perf_counter()
        run = scheduler.run_now(Bill, {"count": count}).wait()
        seconds = time.perf_counter() - started
    harness.check("the stored run", (run.state, run.succeeded), ("succeeded", count))
    with engine.begin() as connection:
        receipts = connection.scalar(text("SELECT count(*) FROM batchjobs_receipts"))
        harness.check("the number of receipts", receipts, count)
        connection.execute(text("DROP TABLE batchjobs_receipts"))
    return seconds


def by_hand(engine: Engine, count: int) -> float:
    started = time.perf_counter()
    for number in range(count):
        with engine.begin() as connection:
            connection.execute(CHARGE, {"number": number})
    return time.perf_counter() - started


def with_dbos(engine: Engine, count: int) -> float:
    from dbos import DBOS, SQLAlchemyDatasource

    url = engine.url.render_as_string(hide_password=False)
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "WARNING"})
    source = SQLAlchemyDatasource.create(url, engine=engine)

    # The level that the others have, and not its dearer default.
    @source.transaction(isolation_level=engine.dialect.default_isolation_level)
    def charge(number: int) -> None:
        source.sql_session().execute(CHARGE, {"number": number})

    @DBOS.workflow()
    def bill() -> str:
        for number in range(count):
            charge(number)
        return DBOS.workflow_id

    DBOS.launch()
    try:
        started = time.perf_counter()
        workflow = bill()
        seconds = time.perf_counter() - started
        harness.check("its recorded steps", len(DBOS.list_workflow_steps(workflow)), count)
    finally:
        DBOS.destroy()
    return seconds


def transaction_rate(charging: Charging, url: str, count: int) -> float:
    engine = create_engine(url)
    with engine.begin() as connection:
        if engine.name == "sqlite":
            connection.execute(text("PRAGMA journal_mode = WAL"))
            harness.check("synchronous", connection.scalar(text("PRAGMA synchronous")), 2)
        connection.execute(text("CREATE TABLE charges (number INTEGER)"))
    seconds = charging(engine, count)
    with engine.begin() as connection:
        charged = connection.scalars(text("SELECT number FROM charges ORDER BY number")).all()
        harness.check("that each number was charged once", charged == list(range(count)), True)
        connection.execute(text("DROP TABLE charges"))
    engine.dispose()
    return count / seconds


def compare_transactions(database: str, url: str, count: int) -> None:
    ways = {"batchjobs, with a receipt": with_receipts, BY_HAND: by_hand, DBOS_STEPS: with_dbos}
    trials = {name: partial(transaction_rate, way, url, count) for name, way in ways.items()}
    samples = harness.measure(trials, ROUNDS)
    harness.report(f"Transactions a second on {database}, of {count:,}", samples, peer=BY_HAND)
    del samples[BY_HAND]
    harness.report("The same, beside DBOS", samples, peer=DBOS_STEPS)


def main(divisor: int = 1) -> None:
    harness.describe_machine("huey", "dbos", "sqlalchemy")
    batches, long_plan, transactions = (n // divisor for n in (BATCHES, LONG_PLAN, TRANSACTIONS))
    title = f"Batches a second, of {batches:,}, with each result stored and then summed"

    rates = {"batchjobs": partial(our_rate, batches), HUEY: partial(huey_rate, batches)}
    harness.report(f"{title}, on SQLite", harness.measure(rates, ROUNDS), peer=HUEY)
    compare_transactions("SQLite (WAL, synchronous = FULL)", "sqlite:///shop.db", transactions)

    with closing(Postgres(durable=True)) as server:
        rates = {"batchjobs": partial(our_rate, batches, store=server.url())}
        harness.report(f"{title}, on PostgreSQL", harness.measure(rates, ROUNDS))
        url = server.url(database=server.fresh_database()).replace(":", "+psycopg:", 1)
        compare_transactions("PostgreSQL (fsync on)", url, transactions)

    memory = harness.measure({"batchjobs": partial(added_memory, long_plan)}, rounds=1)
    harness.report(f"MB added by {long_plan:,} results, read in finish_run", memory, digits=1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
