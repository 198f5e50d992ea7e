"""What the keys under a Consul path mean, once they have been fetched."""

from datetime import timedelta
from pathlib import Path

import pytest

from batchjobs.settings import BatchSettings, Declared, load_settings, trace, with_jobs
from batchjobs.settings.consul_keys import ConsulKeys
from batchjobs.settings.revising import with_layers

JOB = "scheduledjobs/my-job"


@pytest.fixture
def put():
    """Each call replaces all the keys, and returns the next snapshot."""
    jobs = [Declared("my-job", BatchSettings), Declared("group/name", BatchSettings)]
    framework = {"consul-enabled": True, "consul-watched-paths": "app"}
    snapshot, keys = load_settings("app", jobs, {"settings": framework}), ConsulKeys("app/")

    def put(values):
        nonlocal snapshot
        layers = keys.layers({f"app/{key}": text.encode() for key, text in values.items()})
        snapshot = with_layers(snapshot, snapshot._local, layers)
        return snapshot

    return put


@pytest.mark.parametrize(
    ("key", "text", "path", "value"),
    [
        (f"{JOB}/retries", " 5\r\n", "my-job.retries", 5),
        (f"{JOB}/retries", '\ufeff"5"', "my-job.retries", 5),
        ("ScheduledJobs/My_Job/Do_Process", "FALSE", "my-job.do-process", False),
        ("scheduledjobs/group/name/retries", "5", "group/name.retries", 5),
        ("scheduledjobs/defaults/retries", "5", "group/name.retries", 5),
        (f"{JOB}/data/API_URL", "1.10", "my-job.data.API_URL", "1.10"),
        (f"{JOB}/data", '{"a": [1]}', "my-job.data.a", [1]),
        ("scheduledjobs/settings/framework-log-level", "debug", None, "DEBUG"),
        ("scheduledjobs.toml", "\ufeff[scheduledjobs.my-job]\r\nretries = 5", "my-job.retries", 5),
        (
            "scheduledjobs.json",
            '{"scheduledjobs": {"my-job": {"retries": 5}}}',
            "my-job.retries",
            5,
        ),
        ("scheduledjobs.conf", "scheduledjobs.my-job { retries = 5 }", "my-job.retries", 5),
        ("scheduledjobs.yml", "my-job: {retries: 5}", "my-job.retries", 5),
    ],
)
def test_values_as_people_type_them(put, key, text, path, value):
    snapshot = put({key: text})
    assert (snapshot.problems, snapshot.notes) == ((), ())
    assert trace(snapshot)[path or "settings.framework-log-level"] == (
        value,
        f"Consul key app/{key}",
    )


def test_a_schedule_in_single_keys(put):
    keys = {"schedule-interval": "1.5 Hours\n", "anchor-time": "7:30"}
    config = put({f"{JOB}/schedule/{key}": text for key, text in keys.items()}).jobs["my-job"]
    trigger = config.triggers["schedule"]
    assert (trigger.schedule_interval, trigger.anchor_time.hour) == (timedelta(minutes=90), 7)


def test_two_spellings_that_disagree_are_refused_but_still_hold_the_job(put):
    snapshot = put({f"{JOB}/do-process": "false", f"{JOB}/do_process": "true"})
    assert "disagrees with Consul key" in snapshot.problems[0]
    assert not snapshot.jobs["my-job"].settings.do_process


def test_a_broken_document_goes_on_saying_what_it_said(put):
    put({"scheduledjobs.toml": "scheduledjobs.my-job.retries = 5"})
    snapshot = put({"scheduledjobs.toml": "[[", f"{JOB}/do-process": "false"})
    settings = snapshot.jobs["my-job"].settings
    assert (settings.retries, settings.do_process) == (5, False)
    assert "scheduledjobs.toml: is not valid TOML" in snapshot.problems[0]


def test_values_without_end_are_refused(put):
    for retries in 1, 2:
        document = f"my-job: &job {{retries: {retries}, data: {{again: *job}}}}"
        snapshot = put({"scheduledjobs.yaml": document, "scheduledjobs/defaults/data": "[" * 9999})
        assert (snapshot.jobs["my-job"].settings.retries, bool(snapshot.problems)) == (3, True)


def test_a_job_added_later_falls_back_as_at_start(put):
    snapshot = put({"scheduledjobs/late/retries": "many"})
    snapshot = with_jobs(snapshot, [Declared("late", BatchSettings)])
    assert (snapshot.jobs["late"].settings.retries, len(snapshot.problems)) == (3, 1)


@pytest.mark.parametrize("key", ["scheduledjobs/settings/store", "scheduledjobs.ini", JOB])
def test_what_is_passed_over_is_reported(put, key):
    snapshot = put({key: "memory", "another/program": "1"})
    [note] = snapshot.notes
    assert key in note
    assert (snapshot.problems, snapshot.framework.store_url[:6]) == ((), "sqlite")


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (f"{JOB}/description", "@format {env[PRIVATE]}"),
        (f"{JOB}/description", "@read_file private.conf"),
        ("scheduledjobs.toml", 'scheduledjobs.my-job.description = "@read_file private.conf"'),
        ("scheduledjobs.toml", 'dynaconf_include = ["code.py"]'),
        ("scheduledjobs.json", "private.json"),
        ("scheduledjobs.yaml", "a: !!python/object/apply:os.mkdir [ran]"),
        ("scheduledjobs.conf", 'include "private.conf"'),
        ("scheduledjobs.conf", 'INCLUDE\trequired (file("private.conf"))'),
        ("scheduledjobs.conf", "scheduledjobs.my-job.description = ${PRIVATE}"),
        ("scheduledjobs.conf", "scheduledjobs.my-job.description = a ${?PRIVATE}"),
    ],
)
def test_values_are_inert(put, monkeypatch, key, text):
    monkeypatch.setenv("PRIVATE", "leaked")
    for name in "private.conf", "private.json":
        Path(name).write_text('{"scheduledjobs": {"my-job": {"description": "leaked"}}}')
    Path("code.py").write_text("open('ran', 'w')")
    snapshot = put({key: text})
    assert "leaked" not in str([trace(snapshot), snapshot.problems])
    assert not Path("ran").exists()
