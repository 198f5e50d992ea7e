"""Hooks that are owed whatever has gone wrong."""

import asyncio
import threading

from tests.support import batch_job, eventually


def test_an_async_fetch_whose_own_timeout_ends_it_between_two_pieces(start):
    async def fetch(self):
        async with asyncio.timeout(None) as limit:
            if self.run.attempt == 1:
                for n in range(5000):
                    if n == 999:  # the last of a chunk
                        limit.reschedule(0)
                    yield n

    errors = []
    work = batch_job(fetch)
    scheduler = start(work, fetch_retry_delay=0)
    scheduler.subscribe(
        lambda event: event.kind == "attempt-failed" and errors.append(event.detail)
    )
    assert scheduler.run_now(work).wait(30).total == 0
    assert eventually(lambda: errors) == ["TimeoutError"]


def test_an_abandoned_actor_is_stopped_when_its_hook_returns(start, clock, hang):
    stopped = []

    async def on_stop(self):
        stopped.append(self)

    work = batch_job([1], lambda self, batch: hang(), on_stop=on_stop)
    handle = start(work, process_timeout="1s", retries=0).run_now(work)
    hang.reached()
    clock.advance("2s")
    assert (handle.wait(30).dropped, stopped) == (1, [])
    hang.release.set()
    assert len(eventually(lambda: stopped)) == 1


def test_on_run_end_is_called_though_a_later_actor_could_not_start(start):
    starts, ends, first_has_left = [], [], threading.Event()

    def on_start(self):
        starts.append(self)
        if len(starts) == 2:
            first_has_left.wait(30)
            raise OSError("too many connections")

    work = batch_job(
        range(3),
        lambda self, batch: eventually(lambda: len(starts) > 1) and None,
        on_start=on_start,
        on_stop=lambda self: first_has_left.set(),
        on_run_end=lambda self, info: ends.append(info.state),
    )
    info = start(work, concurrency=2).run_now(work).wait(30)
    assert ends == [info.state] == ["failed"]
