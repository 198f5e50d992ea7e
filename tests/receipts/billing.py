"""A program that bills 20 tenants, and may kill itself just after the tenth has committed."""

import os
import signal
import sys

import sqlalchemy

from batchjobs import BatchProcessActor, BatchResult, ScheduledJobsStarter
from tests.support import eventually

URL, KIND, EXECUTOR = (os.environ[name] for name in ("BANK", "KIND", "EXECUTOR"))
SQL = "INSERT INTO charges VALUES ({})"

if KIND == "django":
    from django.conf import settings
    from django.db import transaction

    url = sqlalchemy.make_url(URL)
    database = {
        "ENGINE": f"django.db.backends.{url.get_backend_name().replace('sqlite', 'sqlite3')}",
        "NAME": url.database,
        "USER": url.username,
        "PASSWORD": url.password,
        "HOST": url.host or "",
        "PORT": url.port,
    }
    settings.configure(DATABASES={"default": database, "bank": database})
else:
    engine = sqlalchemy.create_engine(URL)


class Bill(BatchProcessActor[int]):
    def fetch_all_batches(self):
        return range(20)

    def batch_transaction(self):
        return transaction.atomic(using="bank") if KIND == "django" else engine.begin()

    def process_batch(self, tenant):
        if KIND == "django":
            self.run.transaction.cursor().execute(SQL.format(tenant))
        else:
            self.run.transaction.exec_driver_sql(SQL.format(tenant))
        self.run.count("charged")
        assert tenant != 15 or self.run.attempt > 1
        return BatchResult.success(tenant)

    def commit_batch(self, tenant, result):
        if tenant == 10 and self.bindings:
            os.kill(self.bindings, signal.SIGKILL)

    def finish_run(self):
        return sum(self.run.results())


if __name__ == "__main__":
    is_first = sys.argv[1] == "first"
    own = {"executor": EXECUTOR, "retry-delay": "1ms", "checkpoint-interval": "1 minute"}
    document = {"settings": {"store": "sqlite:///store.db"}, "bill": own}
    victim = os.getpid() if is_first else None
    with ScheduledJobsStarter.init("bank", [Bill], victim, settings=document) as scheduler:
        if is_first:
            scheduler.run_now(Bill).wait(60)
        (run,) = eventually(lambda: [r for r in scheduler.runs() if r.state.finished], 60)
        print(run.state, run.result, run.counts["charged"])
