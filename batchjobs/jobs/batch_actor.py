"""The job that fetches batches and processes them one by one."""

from collections.abc import AsyncIterable, Awaitable, Iterable
from typing import Any, Generic

from typing_extensions import TypeVar

from batchjobs.jobs.actor import BindingsT, ScheduledJobActor, SettingsT
from batchjobs.jobs.result import BatchResult

BatchT = TypeVar("BatchT", default=Any)

Outcome = BatchResult | Awaitable[BatchResult | None] | None


class BatchProcessActor(
    ScheduledJobActor[SettingsT, BindingsT], Generic[BatchT, SettingsT, BindingsT]
):
    """Say what the batches are and how to process one. Any hook may be `async def`."""

    def fetch_all_batches(
        self,
    ) -> Iterable[BatchT] | AsyncIterable[BatchT] | Awaitable[Iterable[BatchT]]:
        """Return or yield the run's batches. It is read to its end before any is processed."""
        raise NotImplementedError

    def process_batch(self, batch: BatchT) -> Outcome:
        """Process one batch. None means success."""
        raise NotImplementedError

    def batch_recover(self, batch: BatchT, error: Exception) -> Outcome:
        """Decide about a batch whose attempt raised or timed out. None means retry.

        `error` is whatever was raised, even a SystemExit.
        """
        return None

    def commit_batch(self, batch: BatchT, result: BatchResult) -> Any:
        """Act on a batch's final outcome. If it raises, it alone is called again."""
