"""Changes a store's format while other nodes start on it, or work in it."""

import time

from sqlalchemy import Connection, delete, insert
from sqlalchemy.exc import DBAPIError

from batchjobs.errors import StoreError
from batchjobs.store import schema
from batchjobs.store.backends.backend import Backend, no_store
from batchjobs.store.migrations import additions
from batchjobs.store.migrations.formats import format_of

PATIENCE_SECONDS = 30.0
_PAUSE_SECONDS = 0.25
"""Between tries, for the nodes that queued behind the last one."""


def prepare(connection: Connection, backend: Backend, *, create: bool) -> None:
    """Without `create` the format's number stays as it is, so older nodes can still start."""
    found = format_of(connection, backend)
    if found is None and not create:
        raise no_store(backend.location, "it has none of our tables")
    if found == schema.VERSION:
        return
    if not create and not list(additions.missing(connection, backend.schema)):
        return
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            _upgrade(connection, backend, renumber=create)
            connection.commit()
            return
        except DBAPIError as error:
            connection.rollback()
            if time.monotonic() < deadline and backend.can_try_again(connection, error.orig):
                time.sleep(_PAUSE_SECONDS)
            elif found is None:
                raise
            else:
                raise StoreError(
                    f"{backend.explain(error)} It has format {found} and is unchanged. To upgrade "
                    f"it to format {schema.VERSION}, start a node of this release as the owner of "
                    "its tables, while no backup or long transaction is using them."
                ) from None
        except BaseException:
            connection.rollback()
            raise


def _upgrade(connection: Connection, backend: Backend, *, renumber: bool) -> None:
    backend.lock_schema(connection)
    if format_of(connection, backend) == schema.VERSION:
        return
    schema.adapt_to(connection.dialect)
    missing = list(additions.missing(connection, backend.schema))
    backend.lock_tables(connection, additions.altered_tables(missing))
    for addition in missing:
        additions.add(connection, addition)
    if renumber:
        connection.execute(delete(schema.version))
        connection.execute(insert(schema.version).values(version=schema.VERSION))
