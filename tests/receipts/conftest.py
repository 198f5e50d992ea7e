import asyncio
import uuid

import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import sessionmaker

from batchjobs import BatchResult
from tests.support import batch_job

CHARGE = sqlalchemy.text("INSERT INTO charges VALUES (:n)")
KINDS = {
    "engine": lambda engine: engine.begin,
    "connection": lambda engine: engine.connect,
    "session": sessionmaker,
    "session.begin": lambda engine: sessionmaker(engine).begin,
    "async engine": lambda engine: engine.begin,
    "async connection": lambda engine: engine.connect,
    "async session": async_sessionmaker,
    "async session.begin": lambda engine: async_sessionmaker(engine).begin,
}


class Bank:
    """The user's database, which is not the store."""

    def __init__(self, url):
        self.url = sqlalchemy.make_url(url)
        self.engine = sqlalchemy.create_engine(url)
        self.execute("CREATE TABLE charges (n INTEGER)")

    def execute(self, sql):
        with self.engine.begin() as connection:
            found = connection.execute(sqlalchemy.text(sql))
            return found.scalars().all() if found.returns_rows else None

    def charges(self):
        return self.execute("SELECT n FROM charges ORDER BY n")

    def job(self, count, then=None, kind="engine", **members):
        """Charges each batch, and then calls `then`, on a thread that may block."""
        then = then or (lambda self, n: None)

        def process(self, n):
            self.run.transaction.execute(CHARGE, {"n": n})
            self.run.count("charged")
            return then(self, n) or BatchResult.success(n)

        async def process_async(self, n):
            await self.run.transaction.execute(CHARGE, {"n": n})
            self.run.count("charged")
            return await asyncio.to_thread(then, self, n) or BatchResult.success(n)

        engine, is_async = self.engine, kind.startswith("async")
        if is_async:
            url = self.url.set(drivername=self.url.drivername.replace("sqlite", "sqlite+aiosqlite"))
            engine = create_async_engine(url, poolclass=sqlalchemy.NullPool)
        begin = KINDS[kind](engine)
        members = {
            "batch_transaction": lambda self: begin(),
            "finish_run": lambda self: list(self.run.results()),
        } | members
        return batch_job(range(count), process_async if is_async else process, **members)


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture(params=["sqlite", "postgres"])
def bank(request, tmp_path):
    url = f"sqlite:///{tmp_path}/bank.db"
    if request.param == "postgres":
        server, name = request.getfixturevalue("postgres"), f"bank_{uuid.uuid4().hex}"
        server.execute(f"CREATE DATABASE {name}")
        url = server.url(database=name)
        url = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")
    bank = Bank(url)
    yield bank
    bank.engine.dispose()


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param
