"""Leases. A node has one for all its runs; a run's token says whose it is now.

The database's clock alone judges expiry. An expired lease only permits a takeover, which raises
the run's token; until then its owner may renew and go on.
"""

from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import BigInteger, bindparam, delete, select
from sqlalchemy.dialects import sqlite

from batchjobs.store.schema import nodes
from batchjobs.store.sql import MICROSECOND, DatabaseNow, Transaction, matching, placeholders

_EXPIRY = DatabaseNow() + bindparam("lease", type_=BigInteger)
_RENEW = (
    sqlite.insert(nodes)
    .values(**placeholders(["app", "id"]), expires_at=_EXPIRY)
    .on_conflict_do_update(index_elements=["app", "id"], set_={"expires_at": _EXPIRY})
)
_NODES = select(nodes.c.id, nodes.c.expires_at < DatabaseNow()).where(*matching(nodes, "app"))
_REMOVE = delete(nodes).where(*matching(nodes, "app", "id"))


def renew(tx: Transaction, node: str, lease: timedelta) -> None:
    tx.run(_RENEW, id=node, lease=lease // MICROSECOND)


def expired(tx: Transaction) -> dict[str, bool]:
    """Each node, and whether its lease has expired."""
    return {node: bool(is_expired) for node, is_expired in tx.rows(_NODES)}


def remove(tx: Transaction, gone: Iterable[str]) -> None:
    tx.run_many(_REMOVE, ({"id": node} for node in gone))
