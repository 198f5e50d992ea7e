"""The application's own tables, which share the store's server and so meet the same faults."""

import contextlib
import threading
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import create_engine, text

from tests.chaos.ledger import Attempt

TABLES = """
    CREATE TABLE account (balance numeric NOT NULL);
    INSERT INTO account VALUES (0);
    CREATE TABLE payments (run text, batch int, node text, began bigint);
"""
BALANCE = "SELECT balance FROM account"
PAYMENTS = "SELECT run, batch, node, began FROM payments"
_ADD = text("UPDATE account SET balance = balance + :amount")
_NOTE = text("INSERT INTO payments VALUES (:run, :batch, :node, :began)")


class Payment(NamedTuple):
    """An attempt whose transaction committed."""

    run: str
    batch: int
    node: str
    began: int

    @classmethod
    def of(cls, attempt: Attempt) -> "Payment":
        return cls(attempt.run, attempt.batch, attempt.node, attempt.began)


class Tripwire:
    """Once set, it stops the next thread of any node to commit a payment, just after the commit."""

    def __init__(self, folder: Path, node: str) -> None:
        self._set, self._tripped = folder / "tripwire", folder / f"tripped-by-{node}"

    def set(self) -> None:
        self._set.touch()

    def has_stopped_this_node(self) -> bool:
        return self._tripped.exists()

    def cross(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._set.rename(self._tripped)  # only one can
            threading.Event().wait()


class Bank:
    def __init__(self, url: str, tripwire: Tripwire) -> None:
        self._engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        self._tripwire = tripwire

    @contextlib.contextmanager
    def transaction(self):
        with self._engine.begin() as connection:
            connection.info["has_paid"] = False
            yield connection
            has_paid = connection.info["has_paid"]
        if has_paid:
            self._tripwire.cross()


def pay(connection, attempt: Attempt, amount) -> None:
    connection.execute(_ADD, {"amount": amount})
    connection.execute(_NOTE, Payment.of(attempt)._asdict())
    connection.info["has_paid"] = True
