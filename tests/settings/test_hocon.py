import sys
from datetime import timedelta

import pytest

import batchjobs.settings

CONF = """\
// Nightly work
scheduledjobs {
  settings.time-zone = Europe/Oslo  # unquoted
  "my-job" {
    retry-delay: 90 seconds
    do-process = off
    description = 3 days of invoices
    schedule { schedule-interval = 36 hours, anchor-time = 17:30 }
  }
}
"""


@pytest.mark.parametrize("text", [CONF, "\ufeff" + CONF.replace("\n", "\r\n")])
def test_a_file(write, load, text):
    write("settings.conf", text.encode())
    config = load().jobs["my-job"]
    settings, trigger = config.settings, config.triggers["schedule"]
    assert (settings.retry_delay.seconds, settings.do_process) == (90, False)
    assert settings.description == "3 days of invoices"
    assert (trigger.schedule_interval, trigger.anchor_time.hour) == (timedelta(hours=36), 17)


@pytest.mark.parametrize("text", ["90 minutes", "1 hour 30 minutes", "1h 30m", "1.5 Hours"])
def test_durations(write, load, text):
    write("settings.conf", f"scheduledjobs.my-job.batch-interval = {text}")
    assert load().jobs["my-job"].settings.batch_interval == timedelta(minutes=90)


def test_a_local_file_may_include_and_substitute(write, load, monkeypatch):
    monkeypatch.setenv("TRIES", "8")
    write("base.inc", "scheduledjobs.my-job { retries = 1, max-dropped = 2 }")
    write("settings.conf", 'include "base.inc"\nscheduledjobs.my-job.retries = ${?TRIES}')
    settings = load().jobs["my-job"].settings
    assert (settings.retries, settings.max_dropped) == (8, 2)


def test_a_mistake_is_placed_and_not_quoted(write, faults):
    write("settings.conf", 'scheduledjobs {\n  password = "hunter2\n}')
    [fault] = faults()
    assert "is not valid HOCON" in fault
    assert "line 2" in fault
    assert "hunter2" not in fault


def test_without_the_extra(write, faults, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyhocon", None)
    monkeypatch.delitem(sys.modules, "batchjobs.settings.hocon", raising=False)
    monkeypatch.delattr(batchjobs.settings, "hocon", raising=False)
    write("settings.conf", CONF)
    assert 'pip install ".[hocon]"' in faults()[0]


def test_two_files_of_one_layer_must_agree(write, load, faults):
    write("settings.conf", "scheduledjobs.my-job { retries = 1, max-dropped = 2 }")
    write("settings.toml", 'scheduledjobs.my-job.retries = "1"')
    assert load().jobs["my-job"].settings.max_dropped == 2
    write("settings.toml", "scheduledjobs.my-job.retries = 2")
    [fault] = faults()
    assert (
        "settings.toml: scheduledjobs.my-job.retries: disagrees with settings/settings.conf"
        in fault
    )


def test_an_included_file_must_exist_and_counts_as_read(write, load, faults):
    write("settings.conf", 'include "base.conf"')
    write("base.conf", 'include "more.conf"')
    [fault] = faults()
    assert fault.endswith("it includes more.conf, which cannot be read")
    write("more.conf", "scheduledjobs.my-job.retries = 1")
    snapshot = load()
    assert (snapshot.jobs["my-job"].settings.retries, snapshot.notes) == (1, ())
