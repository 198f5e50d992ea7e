"""Reads a PostgreSQL `store`, and connects to it, whether directly or through a pooler."""

import re
from typing import Any
from urllib.parse import unquote

from batchjobs.errors import StoreError, missing_extra

_DEFAULTS = {
    "application_name": "batchjobs",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
_SCHEMA = re.compile(r"(?<=[?&])schema=([^&]*)(?:&|$)")
_SEARCH_PATH = re.compile(r"search[_-]path=((?:\\.|\S)+)")
USE_SCHEMA = "Behind a pooler, name the tables' schema with schema=NAME in place of `options`."


class PostgresUrl:
    def __init__(self, url: str, *, needs_primary: bool) -> None:
        schemas = [unquote(name) for name in _SCHEMA.findall(url)]
        if schemas and (len(schemas) > 1 or not schemas[0] or "\0" in schemas[0]):
            raise StoreError("In `store`, give schema= once, with the name of a schema.")
        self.schema = schemas[0] if schemas else None
        given = _parameters(_SCHEMA.sub("", url))
        user, host, port, name = (given.get(k) or "" for k in ("user", "host", "port", "dbname"))
        self.location = f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{name}"
        # Of several servers, pass over a former primary too, which may only be set read-only.
        wanted = "read-write" if "," in host else "primary" if needs_primary else None
        defaults = _DEFAULTS | {"target_session_attrs": wanted}
        self._parameters: dict[str, Any] = defaults | given | {"client_encoding": "UTF8"}

    def connect(self) -> Any:
        import psycopg

        connection = psycopg.connect(**self._parameters, autocommit=True)
        try:
            query = "SELECT pg_backend_pid(), current_setting('search_path')"
            ((process, search_path),) = connection.execute(query)
            # A pooler gives its client a made-up process id, and any server for each transaction.
            if process != connection.info.backend_pid:
                connection.prepare_threshold = None
                self._check_was_passed_on(connection.info.options, search_path)
        except BaseException:
            connection.close()
            raise
        return connection

    def _check_was_passed_on(self, options: str, search_path: str) -> None:
        asked = _SEARCH_PATH.findall(options)
        if asked and not self.schema and _bare(asked[-1]) != _bare(search_path):
            raise StoreError(
                f"The pooler at {self.location} ignores the search_path in `options`, and uses "
                f"{search_path}. {USE_SCHEMA} If the tables are already in use, name the schema "
                "where they are."
            )


def _bare(search_path: str) -> str:
    return re.sub(r'[\\" ]', "", search_path)


def _parameters(url: str) -> dict[str, Any]:
    try:
        import psycopg
    except ImportError:
        raise StoreError(missing_extra("A PostgreSQL store", "postgres")) from None
    try:
        given = psycopg.conninfo.conninfo_to_dict(re.sub(r"^\w+(\+\w+)?:", "postgresql:", url))
    except psycopg.Error:  # its message quotes the URL
        given = None
    # Left unescaped, the end of a password would be taken for the host or port, and be shown.
    if given is None or any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
        raise StoreError(
            "`store` is not a URL such as postgresql://user:password@host:5432/database. "
            "Percent-encode any of @ : / ? % in the password."
        )
    return given
