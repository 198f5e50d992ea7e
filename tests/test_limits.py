"""Input past a limit is refused at once, with the cause, and work that never ends is ended."""

import itertools
import json
from pathlib import Path

import pytest

from batchjobs import (
    BatchResult,
    Interval,
    JobError,
    OperationError,
    ScheduledJobsStarter,
    ScheduleError,
    SettingsError,
    job,
)
from batchjobs.testing import run_job
from tests.support import batch_job, recorder, seconds


@pytest.fixture
def store_url():
    return "memory"


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.yaml", "other: &a {x: *a, y: *a}"),
        ("settings.yaml", "other: &a {x: *a, y: '@format {env[HOME]}'}"),
        ("settings.yaml", LAUGHS),
        ("settings.json", json.dumps({"x": "@format y", "other": nested(600)})),
    ],
    ids=["twice", "once", "laughs", "deep"],
)
def test_a_settings_file_without_an_end(name, text):
    Path(name).write_text(text)
    with pytest.raises(SettingsError, match=f"{name}: .*holds itself"):
        ScheduledJobsStarter.init("test", [], settings=name)


def test_a_settings_mapping_that_holds_itself(start):
    data = {}
    data["x"] = data["y"] = data
    with pytest.raises(SettingsError, match="holds itself"):
        start(recorder([]), data=data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(nested(300), "more than 32 deep"), ({"n": 10**5000}, "digits"), ({"s": "x" * 2**20}, "1 MB")],
    ids=["deep", "number", "long"],
)
def test_a_runs_data(start, data, cause):
    scheduler = start(recorder([]))
    with pytest.raises(OperationError, match=cause):
        scheduler.run_now("tick", data)
    with pytest.raises((OperationError, ScheduleError, ValueError), match=cause):
        scheduler.add_trigger("tick", Interval("1 hour", name="more", data=data))
    assert (scheduler.runs(), list(scheduler.job("tick").triggers)) == ([], [])


def test_data_up_to_the_limits_is_taken(start):
    scheduler = start(recorder([]))
    for data in nested(32), {"text": "ж" * 400_000}:
        assert scheduler.run_now("tick", data).wait(30).state == "succeeded"


def test_long_names(start):
    long = "x" * 100_000
    for refused in (
        lambda: start(job(dict, long)),
        lambda: start(init={"name": long}),
        lambda: Interval("1 hour", name=long),
    ):
        with pytest.raises((JobError, SettingsError, ScheduleError), match="200") as caught:
            refused()
        assert len(str(caught.value)) < 300


async def endless_async(self):
    while True:
        yield "x" * 1000


@pytest.mark.parametrize(
    "fetch",
    [
        lambda self: itertools.repeat("x" * 1000),
        lambda self: itertools.repeat(object()),
        endless_async,
    ],
    ids=["stored", "in memory", "async"],
)
def test_a_fetch_that_never_ends(start, fetch):
    scheduler = start(batch_job(fetch, batch_type=str), max_plan_megabytes=1)
    run = scheduler.run_now("work").wait(60)
    assert (run.state, run.succeeded) == ("failed", 0)
    assert "max-plan-megabytes" in run.reason


def test_a_wait_of_nothing_does_not_spin(start, clock):
    calls = []

    def process(self, batch):
        calls.append(clock.now())
        return BatchResult.wait(0) if len(calls) < 3 else None

    start(batch_job([1], process)).run_now("work")
    clock.advance("1 minute")
    assert seconds(calls) == [0, 1, 2]


def test_a_count_for_every_item():
    def process(self, batch):
        for number in range(6000):
            self.run.count(f"{batch}-{number}")

    run = run_job(batch_job(range(5), process))
    assert (run.state, run.succeeded, len(run.counts)) == ("failed", 2, 6000)
    assert "10,000 different names" in run.reason
