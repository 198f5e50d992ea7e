from dataclasses import dataclass
from typing import Generic, TypeVar

import pykka
import pytest

from batchjobs import (
    BatchProcessActor,
    BatchSettings,
    Interval,
    JobError,
    ScheduledJobActor,
    ScheduledJobsStarter,
    SettingsError,
    current_run,
    job,
)
from batchjobs.testing import run_job
from tests.support import batch_job


class Plain(ScheduledJobActor):
    def execute(self):
        pass


@dataclass
class Point:
    x: int


class Paged(BatchSettings):
    page_size: int = 100


@pytest.mark.parametrize(
    ("name", "key"),
    [("SendReminders", "send-reminders"), ("HTTPSync", "http-sync"), ("_S3Copy", "s3-copy")],
)
def test_key_defaults_to_the_class_name(name, key):
    assert type(name, (Plain,), {}).key == key


class NoProcess(BatchProcessActor):
    def fetch_all_batches(self):
        return []


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([NoProcess], r"NoProcess has no process_batch\(\)"),
        ([type("Empty", (ScheduledJobActor,), {})], r"has no execute\(\)"),
        ([batch_job([], key="a_b"), batch_job([], key="A-b")], "both have the key"),
        ([Plain, Plain], "both have the key"),
        ([batch_job([], key="a/b/c")], "cannot be a job's key"),
        ([batch_job([], key="")], "cannot be a job's key"),
        ([batch_job([], key="..")], "cannot be a job's key"),
        ([batch_job([], lambda self, batch: (yield))], "has a `yield`"),
        ([batch_job([], execute=lambda self: None)], "would never be called"),
        ([batch_job([], run=lambda self: None)], "defines `run`"),
        ([batch_job([], schedule="hourly")], "must be a trigger"),
        ([print], r"wrap a function with job\(\)"),
        (Plain, "as a list"),
    ],
)
def test_a_faulty_job_stops_init_before_a_store_is_made(jobs, message, tmp_path):
    with pytest.raises(JobError, match=message):
        ScheduledJobsStarter.init("test", jobs)
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_setting_stops_init_before_a_store_is_made(tmp_path):
    with pytest.raises(SettingsError, match="did you mean 'retries'"):
        ScheduledJobsStarter.init("test", [job(print, retrys=1)])
    assert list(tmp_path.iterdir()) == []


def test_types_pass_through_a_generic_base_of_the_users():
    T = TypeVar("T")

    class Pages(BatchProcessActor[list[T], Paged], Generic[T]):
        def process_batch(self, batch):
            self.bindings.append((batch, self.settings.page_size))

    class Points(Pages[Point]):
        def fetch_all_batches(self):
            yield [Point(1)]

    seen = []
    assert run_job(Points, seen, settings={"page-size": 7}).resumable
    assert seen == [([Point(1)], 7)]


def test_the_annotation_gives_the_batch_type_even_in_quotes():
    class Annotated(BatchProcessActor):
        def fetch_all_batches(self):
            yield Point(1)

        def process_batch(self, batch: "Point"):
            pass

    assert run_job(Annotated).resumable


def test_a_function_job_takes_arguments_and_is_still_a_function():
    calls = []

    @job(args=[1], kwargs={"b": 2}, data={"k": "v"})
    def add_up(a, b):
        calls.append((a, b))
        return a + b

    assert run_job(add_up).key == "add-up"
    assert calls == [(1, 2)]
    assert add_up(3, 4) == 7


def test_a_function_job_sees_its_run():
    seen = []
    look = job(lambda: seen.append(dict(current_run().data)), key="look", data={"a": 1, "b": 1})
    run_job(look, data={"b": 2})
    assert seen == [{"a": 1, "b": 2}]


def test_create_and_an_init_that_forgets_super():
    class Custom(ScheduledJobActor):
        def __init__(self, log):
            self.log = log

        @classmethod
        def create(cls, bindings):
            return cls(bindings)

        def execute(self):
            self.log.append(self.actor_ref in pykka.ActorRegistry.get_by_class(Custom))

    log = []
    assert run_job(Custom, log).state == "succeeded"
    assert log == [True]
    assert pykka.ActorRegistry.get_by_class(Custom) == []


def test_attributes_that_look_like_settings_are_pointed_out(start, caplog):
    start(batch_job([], retries=0, shedule=Interval("1 day"), data=[1], executor=object()))
    assert [record.message.split()[0] for record in caplog.records] == [
        "Work.retries",
        "Work.shedule",
    ]


def test_a_jobs_own_log_has_no_secret(start, caplog):
    def leak():
        log, token = current_run().log, current_run().data["token"]
        log.warning("sending %s", token)
        log.warning("plain %s", "text")
        try:
            raise KeyError(token)
        except KeyError:
            log.exception("it failed")

    start(job(leak, data={"token": "t0p-value"})).run_now("leak").wait(30)
    assert "t0p-value" not in caplog.text
    assert "sending ***" in caplog.text and "KeyError: '***'" in caplog.text
    assert caplog.records[1].msg == "plain %s"


def test_a_secret_in_data_that_is_given_at_run_time(start, clock, caplog):
    def leak():
        current_run().log.warning("%a", dict(current_run().data))
        raise ValueError(current_run().data["password"])

    scheduler = start(job(leak), retries=0)
    scheduler.run_now("leak", {"password": "hunter-é"}).wait(30)
    scheduler.add_trigger("leak", Interval("1 day", data={"password": "hunter-3"}))
    clock.advance()
    assert [run.reason for run in scheduler.runs()] == ["execute failed: ValueError: ***"] * 2
    assert "hunter" not in caplog.text
