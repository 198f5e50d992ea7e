"""Deletes expired sessions, a few at a time."""

from collections.abc import Iterator
from typing import Any

from django.contrib.sessions.models import Session
from django.db import connections

from batchjobs import BatchProcessActor, BatchResult, Interval

BATCH_SIZE = 100


class PurgeSessions(BatchProcessActor[list[str]]):
    schedule = Interval("10 seconds")

    def fetch_all_batches(self) -> Iterator[list[str]]:
        keys = self.expired().order_by("pk").values_list("pk", flat=True)
        last = ""
        while batch := list(keys.filter(pk__gt=last)[:BATCH_SIZE]):
            last = batch[-1]
            yield batch

    def process_batch(self, batch: list[str]) -> None:
        deleted, _ = self.expired().filter(pk__in=batch).delete()
        self.run.count("deleted", deleted)

    def expired(self) -> Any:
        return Session.objects.filter(expire_date__lt=self.run.scheduled_at)

    # Django keeps a connection for each thread, and closes it only at the end of a request.

    def batch_recover(self, batch: list[str], error: BaseException) -> BatchResult:
        connections.close_all()  # it may be broken; the retry opens another
        return BatchResult.retry()

    def on_stop(self) -> None:
        connections.close_all()  # the thread lives on, and would hold it until it went stale
