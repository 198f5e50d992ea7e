"""What batches leave on an actor must not pass for the whole."""

import array
import functools
import io
import queue
import threading
from collections import Counter, UserList

import pytest

from batchjobs import BatchResult
from batchjobs.testing import run_job
from tests.support import batch_job, eventually


def set_to(value):
    return lambda self: setattr(self, "tally", value())


def add_up(self, batch):
    self.tally += batch + 1


TALLIES = {
    "list": (set_to(list), lambda self, batch: self.tally.append(batch)),
    "early only": (set_to(list), lambda self, batch: None if batch else self.tally.append(0)),
    "number": (set_to(int), add_up),
    "nested": (set_to(lambda: {"a": Counter()}), lambda self, b: self.tally["a"].update("x")),
    "text": (set_to(io.StringIO), lambda self, batch: self.tally.write("x") and None),
    "array": (set_to(lambda: array.array("i")), lambda self, batch: self.tally.append(1)),
    "wrapped": (set_to(UserList), lambda self, batch: self.tally.append(batch)),
    "queue": (set_to(queue.SimpleQueue), lambda self, batch: self.tally.put(batch)),
    "large": (set_to(lambda: dict.fromkeys(range(50_000))), lambda s, b: s.tally.update({b: 1})),
}


@pytest.fixture
def store_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def cut(start, clock):
    """Run a job through a restart."""

    def cut(work):
        scheduler = start(work, batch_interval="1s")
        handle = scheduler.run_now(work)
        clock.advance("1.5s")
        scheduler.shutdown()
        scheduler = start(work)
        eventually(lambda: scheduler.run(handle.id).state.finished)
        scheduler.shutdown()
        return scheduler.run(handle.id)

    return cut


@pytest.mark.parametrize("hook", ["finish_run", "on_run_end"])
@pytest.mark.parametrize("kind", TALLIES)
def test_it_is_whole_on_one_actor_and_fails_the_run_on_two(cut, hook, kind):
    on_start, process = TALLIES[kind]
    published = []
    members = {
        "on_start": on_start,
        "publish": lambda self: published.append(getattr(self, "tal" + "ly")),
        hook: lambda self, *info: self.publish(),
    }
    work = batch_job(range(4), process, **members)
    assert (run_job(work).state, len(published)) == ("succeeded", 1)
    info = cut(work)
    assert (info.state, len(published), info.retriable) == ("failed", 1, hook == "finish_run")
    assert f"{hook} reads self.tally" in info.reason and "results()" in info.reason


def test_a_default_on_the_class_and_a_swallowed_error_hide_nothing(cut):
    def finish_run(self):
        try:
            return self.tally
        except Exception:
            return 0

    assert cut(batch_job(range(4), add_up, tally=0, finish_run=finish_run)).state == "failed"


def test_nor_do_a_slot_and_a_cached_property(cut):
    def append(self, batch):
        self.tally.append(batch)

    for members in (
        {"__slots__": ("tally",), "on_start": set_to(list), "key": "slot"},
        {"tally": functools.cached_property(lambda self: []), "key": "cached"},
    ):
        work = batch_job(range(4), append, finish_run=lambda self: self.tally, **members)
        assert "reads self.tally" in cut(work).reason


@pytest.mark.parametrize("had_results", [False, True])
def test_a_mended_finish_run_can_be_retried_if_every_batch_gave_a_result(start, cut, had_results):
    def process(self, batch):
        self.tally += 1
        return BatchResult.success(1) if had_results else None

    failed = cut(batch_job(range(4), process, tally=0, finish_run=lambda self: self.tally))
    mended = batch_job(range(4), finish_run=lambda self: sum(self.run.results()))
    info = start(mended).retry(failed.id).wait(30)
    assert info.result == 4 if had_results else "would lack 4 batches" in info.reason


def test_only_what_is_really_read_and_changed_counts(cut):
    class Client:
        calls = 0

        def close(self):
            pass

    def on_start(self):
        self.tally, self.unread, self.fixed, self.client = 0, [], {"a": 1}, Client()

    def process(self, batch):
        self.tally += 1
        self.unread.append(batch)
        self.client.calls += 1
        self.lazy = Client()
        return BatchResult.success(1)

    def finish_run(self):
        self.tally = sum(self.run.results())
        self.client.close()
        self.lazy.close()
        return self.unread if not self.fixed else self.tally

    assert cut(batch_job(range(4), process, on_start=on_start, finish_run=finish_run)).result == 4


@pytest.mark.parametrize("is_shared", [False, True])
def test_actors_side_by_side_have_the_whole_only_if_they_share_it(start, is_shared):
    shared, both = [], threading.Barrier(2, timeout=30)

    def process(self, batch):
        both.wait()
        self.tally.append(batch)

    on_start = set_to(lambda: shared if is_shared else [])
    work = batch_job(range(2), process, on_start=on_start, finish_run=lambda s: len(s.tally))
    info = start(work, concurrency=2).run_now(work).wait(30)
    assert (info.state, info.result) == (("succeeded", 2) if is_shared else ("failed", None))


def test_a_retry_does_not_take_its_own_part_for_the_whole(start):
    broken, told = [1], []

    def process(self, batch):
        return BatchResult.drop() if batch in broken else self.tally.append(batch)

    def on_run_end(self, info):
        told.append(self.tally)

    work = batch_job(range(3), process, on_start=set_to(list), on_run_end=on_run_end)
    scheduler = start(work)
    first = scheduler.run_now(work).wait(30)
    broken.clear()
    assert "results()" in scheduler.retry(first.id).wait(30).reason
    assert told == [[0, 2]]
