"""The receipts' table, and what is asked of it. The SQL is plain, so that any database takes it."""

from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

TABLE = "batchjobs_receipts"
DEFINITION = (
    f"CREATE TABLE {TABLE} (batch_id VARCHAR(64) NOT NULL PRIMARY KEY, job VARCHAR(32) NOT NULL, "
    "plan_id VARCHAR(32) NOT NULL, made_at {number} NOT NULL, given_up VARCHAR(48), gain {text})",
    f"CREATE INDEX {TABLE}_by_age ON {TABLE} (job, made_at)",
)

_READ = f"SELECT gain, given_up FROM {TABLE} WHERE batch_id = :batch_id"
_ADD = (
    f"INSERT INTO {TABLE} (batch_id, job, plan_id, made_at, given_up, gain) "
    "VALUES (:batch_id, :job, :plan_id, :made_at, :given_up, :gain)"
)
_REPLACE = (
    f"UPDATE {TABLE} SET made_at = :made_at, given_up = :given_up, gain = :gain "
    "WHERE batch_id = :batch_id AND given_up = :was"
)
_OLD = f"SELECT DISTINCT plan_id FROM {TABLE} WHERE job = :job AND made_at < :before"
_DELETE = f"DELETE FROM {TABLE} WHERE job = :job AND made_at < :before AND plan_id = :plan_id"


class Database(Protocol):
    """Inside the user's transaction."""

    def rows(self, sql: str, **values: Any) -> list[Any]: ...

    def change(self, sql: str, **values: Any) -> int:
        """Returns the number of rows."""

    def has_table(self) -> bool: ...

    def definition(self) -> list[str]:
        """DEFINITION, with this database's types."""


class Receipt(NamedTuple):
    gain: str | None
    """What the batch gave, if it committed."""
    given_up: str | None
    """Or else the run and the owner that gave it up, none of whose attempts may commit now."""


class OvertakenError(Exception):
    """Another attempt wrote the batch's receipt first, so this one is rolled back."""


def read(database: Database, batch_id: str) -> Receipt | None:
    return next((Receipt(*row) for row in database.rows(_READ, batch_id=batch_id)), None)


def write(database: Database, seen: Receipt | None, new: Receipt, **row: Any) -> None:
    """It fails unless the receipt is still as it was seen."""
    row |= new._asdict()
    if seen is None:
        database.change(_ADD, **row)
    elif not database.change(_REPLACE, was=seen.given_up, **row):
        raise OvertakenError("another attempt at this batch has settled it")


def create(database: Database) -> None:
    if not database.has_table():
        for statement in database.definition():
            database.change(statement)


def delete_old(database: Database, job: str, before: int, keep: Collection[str]) -> None:
    for (plan,) in database.rows(_OLD, job=job, before=before):
        if plan not in keep:
            database.change(_DELETE, job=job, before=before, plan_id=plan)
