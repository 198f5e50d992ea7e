"""A user's program. mypy --strict must report the lines marked `wrong`, and no others."""

from decimal import Decimal
from typing import assert_type

from batchjobs import BatchProcessActor, BatchResult


class Revenue(BatchProcessActor[int]):
    def fetch_all_batches(self) -> range:
        return range(3)

    def process_batch(self, batch: int) -> BatchResult[Decimal]:
        if batch == 0:
            return BatchResult.retry()
        if batch == 1:
            return BatchResult.success("9.90")  # wrong: arg-type
        return BatchResult.success(Decimal("9.90"))

    def finish_run(self) -> Decimal:
        for amount in self.run.results():
            assert_type(amount, Decimal)
            amount.upper()  # wrong: attr-defined
        return sum(self.run.results(), Decimal(0))


class AsyncRevenue(BatchProcessActor[int]):
    async def fetch_all_batches(self) -> range:
        return range(3)

    async def process_batch(self, batch: int) -> BatchResult[Decimal] | None:
        if batch == 0:
            return None
        if batch == 1:
            return BatchResult.success(9.9)  # wrong: arg-type
        return BatchResult.success(Decimal("9.90"))

    async def finish_run(self) -> Decimal:
        for amount in self.run.results():
            assert_type(amount, Decimal)
            print(amount + 0.5)  # wrong: operator
        return sum(self.run.results(), Decimal(0))
