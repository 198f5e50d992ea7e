"""Tells which format a store has."""

from sqlalchemy import Connection, inspect, select

from batchjobs.errors import StoreError
from batchjobs.store import schema
from batchjobs.store.backends.backend import DAMAGED, Backend

_FIRST = "version apps nodes jobs triggers own_triggers runs chunks setbacks litter"
_TABLES = {
    1: {f"batchjobs_{name}" for name in _FIRST.split()},
    schema.VERSION: set(schema.metadata.tables),
}
"""A store that lacks a table of its own format has lost data, which no upgrade may hide."""


def format_of(connection: Connection, backend: Backend) -> int | None:
    """None if it has none of our tables."""

    def tables() -> set[str]:
        return schema.metadata.tables.keys() & inspect(connection).get_table_names(backend.schema)

    if not (found := tables()):
        return None
    version = connection.scalar(select(schema.version)) if schema.version.name in found else None
    if isinstance(version, int) and version > schema.VERSION:
        raise StoreError(
            f"The store {backend.location} has format version {version}, newer than the "
            f"{schema.VERSION} that this batchjobs reads. Upgrade batchjobs, or set `store` to "
            "another place."
        )
    if version not in _TABLES:
        raise StoreError(
            f"The store {backend.location} is damaged: it lacks its version. {DAMAGED}"
        )
    # Look again, as another node may have upgraded it between the two queries.
    if not _TABLES[version] <= found and (missing := _TABLES[version] - tables()):
        lost = ", ".join(sorted(missing))
        raise StoreError(f"The store {backend.location} is damaged: it lacks {lost}. {DAMAGED}")
    return int(version)
