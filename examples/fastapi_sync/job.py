"""Copies the customers that changed since the last successful run."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import httpx

from batchjobs import BatchProcessActor, BatchResult, BatchSettings, Interval


@dataclass
class Services:
    crm: httpx.AsyncClient
    customers: dict[int, Any] = field(default_factory=dict)
    """Stands for your database."""


@dataclass
class Page:
    """The window is part of the batch, so a resumed run asks for the very same page."""

    since: datetime | None
    until: datetime
    number: int


class SyncSettings(BatchSettings):
    concurrency: int = 4


class SyncCustomers(BatchProcessActor[Page, SyncSettings, Services]):
    schedule = Interval("5 minutes")

    async def fetch_all_batches(self) -> AsyncIterator[Page]:
        # Slots, not the clock: a failed or missed run leaves no gap, as the next one covers it.
        since, until = self.run.previous_success, self.run.scheduled_at
        response = await self.get(Page(since, until, 1))
        for number in range(1, response.raise_for_status().json()["pages"] + 1):
            yield Page(since, until, number)

    async def process_batch(self, batch: Page) -> BatchResult:
        response = await self.get(batch)
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            # This holds all four actors, and uses up no attempt.
            seconds = response.headers.get("Retry-After", "")
            return BatchResult.wait(int(seconds) if seconds.isdecimal() else "1 minute")
        for customer in response.raise_for_status().json()["customers"]:
            self.bindings.customers[customer["id"]] = customer  # an upsert, so safe to repeat
            self.run.count("customers")
        return BatchResult.success()

    async def get(self, page: Page) -> httpx.Response:
        query = {"page": str(page.number), "until": page.until.isoformat()}
        if page.since is not None:
            query["since"] = page.since.isoformat()
        return await self.bindings.crm.get("/customers", params=query)
