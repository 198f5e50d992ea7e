"""A real PostgreSQL server on loopback, in a temporary folder."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

PASSWORD = "pg-s3cret"


def find_programs():
    if found := shutil.which("initdb"):
        return Path(found).parent
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return debian[-1].parent if debian else None


class Postgres:
    def __init__(self, *, durable=False):
        self._programs = find_programs()
        if self._programs is None:
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop("PostgreSQL is not installed; on Debian: apt-get install postgresql")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._folder = Path(tempfile.mkdtemp(prefix="batchjobs-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._durable = durable
        self._schemas = itertools.count()
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "test", "-A", "password", "--pwfile=password", "-E", "UTF8", "-N")
        self.start()

    def url(self, port=None, password=PASSWORD, database="postgres"):
        return f"postgresql://test:{password}@127.0.0.1:{port or self.port}/{database}"

    def fresh_url(self, port=None):
        """The URL of an empty schema."""
        schema = f"store{next(self._schemas)}"
        self.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url(port)}?options=-csearch_path%3D{schema}"

    def execute(self, sql):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        fsync = "on" if self._durable else "off"
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={fsync}"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        """The mode "immediate" is a crash."""
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def close(self):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)
