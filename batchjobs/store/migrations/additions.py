"""What `schema.py` declares and a store does not have yet."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Column, Connection, Index, Table, inspect
from sqlalchemy.schema import CreateColumn

from batchjobs.store import schema

Addition = Table | Column[Any] | Index


def missing(connection: Connection, schema_name: str | None) -> Iterator[Addition]:
    inspector = inspect(connection)
    tables = inspector.get_table_names(schema_name)
    for table in schema.metadata.sorted_tables:
        if table.name not in tables:
            yield table
            continue
        columns = {column["name"] for column in inspector.get_columns(table.name, schema_name)}
        indexes = {index["name"] for index in inspector.get_indexes(table.name, schema_name)}
        yield from (column for column in table.c if column.name not in columns)
        yield from (index for index in table.indexes if index.name not in indexes)


def altered_tables(additions: list[Addition]) -> list[str]:
    tables = (each.table for each in additions if not isinstance(each, Table))
    return sorted({table.name for table in tables if table is not None})


def add(connection: Connection, addition: Addition) -> None:
    if isinstance(addition, Column):
        definition = CreateColumn(addition).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {addition.table.name} ADD COLUMN {definition}")
    else:
        addition.create(connection, checkfirst=False)
