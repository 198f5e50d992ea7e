from collections import Counter

import pytest

from batchjobs import BatchResult, SettingsError
from tests.support import batch_job, seconds


def timed(clock, count, takes=0, **members):
    times = []

    def process(self, batch):
        times.append(clock.now())
        self.run.sleep(takes)

    return batch_job(range(count), process, **members), times


def retune(scheduler, work, **settings):
    """Change a job's settings while it runs."""
    scheduler.add_job(work, replace=True, **settings)


def test_concurrency_rises_and_falls_during_a_run(start, clock):
    actors = Counter()
    hooks = {
        hook: lambda self, hook=hook: actors.update([hook]) for hook in ("on_start", "on_stop")
    }
    work, times = timed(clock, 13, takes=10, **hooks)
    scheduler = start(work)
    handle = scheduler.run_now(work)
    clock.advance(10)
    retune(scheduler, work, concurrency=4)
    clock.advance(15)
    retune(scheduler, work, concurrency=2)
    clock.advance(60)
    assert Counter(seconds(times)) == {0: 1, 10: 4, 20: 4, 30: 2, 40: 2}
    assert (handle.wait(10).succeeded, actors) == (13, {"on_start": 4, "on_stop": 4})


def test_there_are_never_more_actors_than_batches(start):
    started = []
    work = batch_job([1, 2], on_start=lambda self: started.append(self))
    start(work, concurrency=64).run_now(work).wait(10)
    assert len(started) <= 2


def test_many_actors_settle_each_batch_once(start):
    done = []

    def process(self, batch):
        if batch % 3 == 0 and self.run.attempt == 1:
            return BatchResult.retry(after=0)
        return done.append(batch)

    work = batch_job(range(3000), process)
    info = start(work, concurrency=16).run_now(work).wait(60)
    assert (info.state, info.retried, sorted(done)) == ("succeeded", 1000, list(range(3000)))


def test_a_plan_in_memory_is_processed_by_its_fetcher_alone(start):
    actors = set()
    work = batch_job([(n,) for n in range(50)], lambda self, batch: actors.add(self))
    start(work, concurrency=8).run_now(work).wait(10)
    assert len(actors) == 1


def test_a_wait_holds_every_actor(start, clock):
    times = []

    def process(self, batch):
        times.append(clock.now())
        self.run.sleep(1 + batch % 2)
        return BatchResult.wait(60) if batch == 0 and len(times) <= 2 else None

    work = batch_job(range(3), process)
    start(work, concurrency=2).run_now(work)
    clock.advance("1 hour")
    assert seconds(times) == [0, 0, 61, 61]


def test_rate_limit_spaces_attempts_across_all_actors(start, clock):
    work, times = timed(clock, 9, takes=3)
    scheduler = start(work, concurrency=8)
    retune(scheduler, work, rate_limit="2/s")
    scheduler.run_now(work)
    clock.advance(1)
    scheduler.pause_job(work)
    clock.advance(99)
    scheduler.resume_job(work)
    clock.advance(1)
    retune(scheduler, work, rate_limit="6 per Minute")
    clock.advance(60)
    assert seconds(times) == [0, 0.5, 1, 100, 100.5, 101, 111, 121, 131]


@pytest.mark.parametrize("rate", ["100", "0/s", "fast", "-1/s", "1/0s", "1/fortnight"])
def test_a_bad_rate(start, rate):
    with pytest.raises(SettingsError, match='such as "100/s"'):
        start(batch_job([]), rate_limit=rate)
