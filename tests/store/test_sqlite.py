import contextlib
import sqlite3
import stat
from pathlib import Path

import pytest

from batchjobs import ScheduledJobsStarter, StoreError
from batchjobs.store.backends import mounts
from tests.support import recorder

STORE = Path(".batchjobs/store.db")


def init(store=None):
    settings = {"settings": {"store": store}} if store else None
    return ScheduledJobsStarter.init("test", [recorder([])], settings=settings)


def execute(sql):
    with contextlib.closing(sqlite3.connect(STORE, isolation_level=None)) as connection:
        connection.execute(sql)


def test_the_default_store_is_private_and_ignores_itself():
    init().shutdown()
    assert stat.S_IMODE(STORE.parent.stat().st_mode) == 0o700
    assert stat.S_IMODE(STORE.stat().st_mode) == 0o600
    assert (STORE.parent / ".gitignore").read_text() == "*\n"


def test_a_folder_of_the_users_is_left_as_it_is():
    init("sqlite:///what? #1.db").shutdown()
    assert Path("what? #1.db").exists()
    assert not Path(".gitignore").exists()


def test_memory_makes_no_file(tmp_path):
    with init("memory") as scheduler:
        scheduler.run_now("tick").wait(10)
    assert len(scheduler.runs("tick")) == 1
    assert list(tmp_path.iterdir()) == []


def overwrite_a_middle_page():
    data = bytearray(STORE.read_bytes())
    data[4096 * 6 : 4096 * 7] = b"\xab" * 4096
    STORE.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: STORE.write_text("not a database, " * 100), "not a database.*from a backup"),
        (lambda: STORE.write_bytes(STORE.read_bytes()[:9000]), "malformed.*from a backup"),
        (overwrite_a_middle_page, "from a backup"),
        (lambda: execute("DROP TABLE batchjobs_runs"), "damaged: it lacks batchjobs_runs"),
        (lambda: execute("UPDATE batchjobs_version SET version = 99"), "99.*Upgrade batchjobs"),
    ],
)
def test_a_bad_store_stops_init_and_is_left_untouched(spoil, message):
    init().shutdown()
    spoil()
    before = STORE.read_bytes()
    with pytest.raises(StoreError, match=message):
        init()
    assert STORE.read_bytes() == before


@pytest.mark.parametrize("path", ["file/store.db", "folder"])
def test_an_unwritable_place(path):
    Path("file").touch()
    Path("folder").mkdir()
    with pytest.raises(StoreError, match="set `store` to another place"):
        init(f"sqlite:///{path}")


def test_an_unknown_kind_of_url_is_not_echoed():
    with pytest.raises(StoreError, match="must be") as caught:
        init("mysql://user:hunter2@host/db")
    assert "hunter2" not in str(caught.value)


def test_a_store_that_is_deleted_while_in_use_is_not_written_to():
    with init() as scheduler:
        STORE.unlink()
        with pytest.raises(StoreError, match="deleted or replaced"):
            scheduler.run_now("tick")
        assert "deleted or replaced" in str(scheduler.health().problems)


def test_the_default_store_is_not_put_on_a_network_share(tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "TABLE", tmp_path / "mounts")
    (tmp_path / "my files").mkdir()
    monkeypatch.chdir("my files")
    mounts.TABLE.write_text(f"/dev/a / ext4 rw 0 0\nnas:/x {tmp_path}/my\\040files nfs4 rw 0 0\n")
    with pytest.raises(StoreError, match="is on nfs4"):
        init()
    assert not STORE.parent.exists()
    init("sqlite:///chosen.db").shutdown()
    monkeypatch.chdir(tmp_path)
    init().shutdown()
