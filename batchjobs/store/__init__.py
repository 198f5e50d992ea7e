"""All the SQL. Each module holds the statements of one subject, as functions of a transaction."""

from batchjobs.store.database import Store
from batchjobs.store.sql import Transaction

__all__ = ["Store", "Transaction"]
