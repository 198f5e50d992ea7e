"""The default store meets real faults. Nothing here is patched."""

import os
import resource
import sys
import tempfile
from pathlib import Path

import pytest

from batchjobs import Interval, ScheduledJobsStarter, StoreError
from tests.support import eventually, minutes, recorder

ALL_TEN = [str(number) for number in range(1, 11)]
NOBODY = 65534

needs_prlimit = pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")


@pytest.fixture
def halfway(serve):
    """A server that waits in batch 4 of 10, with no attempt to spare."""
    server = serve(count={"pause-at": 4, "retries": 0, "checkpoint-interval": "0s"})
    server.expect("paused")
    return server


def limit_file_size(server, size):
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def assert_finishes_whole(server, observer):
    assert server.finish() == 0, server.output
    assert server.said("done") == ALL_TEN
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded, run.retried) == ("succeeded", 10, 0)


@needs_prlimit
def test_a_full_disk_holds_the_run_until_there_is_room(halfway, observer):
    limit_file_size(halfway, 0)
    halfway.release()
    assert "disk has space" in halfway.expect("problem")
    assert halfway.said("done") == ALL_TEN[:4]
    limit_file_size(halfway, resource.RLIM_INFINITY)
    assert_finishes_whole(halfway, observer)


@needs_prlimit
def test_a_death_on_a_full_disk_repeats_only_the_unrecorded_batch(halfway, serve):
    limit_file_size(halfway, 0)
    halfway.release()
    halfway.expect("problem")
    halfway.kill()
    successor = serve(count={})
    assert successor.finish() == 0
    assert successor.said("done") == ALL_TEN[3:]


def test_a_lock_held_by_another_program_holds_the_run(halfway, python, store_file, observer):
    other = python("-m", "tests.processes.programs.meddler", "lock", str(store_file))
    other.expect("paused")
    halfway.release()
    assert "Close the program" in halfway.expect("problem")
    other.release()
    assert_finishes_whole(halfway, observer)


@pytest.mark.parametrize("harm", ["overwrite", "truncate"])
def test_a_store_damaged_in_use_is_reported_until_it_is_restored(
    start, clock, python, store_file, harm
):
    slots = []
    scheduler = start(recorder(slots, Interval("1 minute", misfire="fire-all")))
    other = python("-m", "tests.processes.programs.meddler", harm, str(store_file))
    other.expect("paused")
    clock.advance("2 minutes")
    assert "Restore it from a backup" in str(scheduler.health().problems)
    with pytest.raises(StoreError, match="Restore it from a backup"):
        scheduler.run_now("tick")
    assert minutes(slots) == [0]

    other.release()
    assert other.finish() == 0
    clock.advance("1 minute")
    eventually(scheduler.health)
    assert minutes(slots) == [0, 1, 2, 3]


@pytest.fixture
def store_url(store_file):
    return f"sqlite:///{store_file}"


def run_once(folder):
    settings = {"settings": {"store": f"sqlite:///{folder}/store.db"}}
    with ScheduledJobsStarter.init("test", [recorder([])], settings=settings) as scheduler:
        scheduler.run_now("tick").wait(30)
        return len(scheduler.runs("tick"))


@pytest.fixture
def own_folder(tmp_path):
    """A folder of a user whom permissions bind, as they do not bind root."""
    user = os.geteuid()
    run_once(tmp_path)  # imports all that is needed, which the other user may be unable to read
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, user or NOBODY, -1)
        os.chdir(folder)
        os.seteuid(user or NOBODY)
        try:
            yield Path(folder)
        finally:
            os.seteuid(user)
            os.chdir(tmp_path)


@pytest.mark.parametrize(("earlier_runs", "read_only"), [(0, "."), (1, "."), (1, "store.db")])
def test_a_read_only_place_stops_init_until_it_is_writable(own_folder, earlier_runs, read_only):
    for _ in range(earlier_runs):
        run_once(own_folder)
    (own_folder / read_only).chmod(0o500)
    with pytest.raises(StoreError, match="Let this user write to the file and its folder"):
        run_once(own_folder)
    (own_folder / read_only).chmod(0o700)
    assert run_once(own_folder) == earlier_runs + 1
