"""All the SQL. Each module holds the statements of one subject, as functions of a transaction."""

from batchjobs.store.database import Store as Store
from batchjobs.store.sql import Transaction as Transaction
