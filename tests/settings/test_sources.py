from datetime import timedelta
from pathlib import Path

import pytest

from batchjobs.settings import BatchSettings, Declared, load_settings
from batchjobs.triggers import Interval

DOCUMENTS = {
    "settings.toml": """
[ScheduledJobs.My_Job]
Batch_Interval = "5 Seconds"
retries = "7"
recover = "No"
schedule = { schedule-interval = "1 day", anchor-time = 17:30:00 }
""",
    "settings.yaml": """
scheduledjobs:
  settings:
  my-job:
    batch-interval: 5 seconds
    retries: 7
    recover: no
    data:
    schedule:
      schedule-interval: 24 hours
      anchor-time: 17:30
""",
    "Settings.JSON": """
{"scheduled_jobs": {"my_job": {"batch_interval": "PT5S", "retries": 7, "recover": "no",
 "schedule": {"schedule_interval": "1d", "anchor_time": {"Hour": 17, "minute": "30"}}}}}
""",
}


@pytest.mark.parametrize("name", DOCUMENTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_every_format_gives_the_same_settings(load, write, name, encoding, newline):
    write(name, DOCUMENTS[name].replace("\n", newline).encode(encoding))
    job = load().jobs["my-job"]
    assert job.settings == BatchSettings(batch_interval="5s", retries=7, recover="no")
    assert job.triggers == {
        "schedule": Interval("1 day", anchor_time="17:30", name="schedule", time_zone="UTC")
    }


def test_the_order_of_layers(load, write, monkeypatch):
    monkeypatch.setenv("BATCHJOBS_ENV", "Prod")
    write("settings.test.toml", "scheduledjobs.my-job.retries = 99")
    names = ["settings.toml", "settings.prod.toml", "settings.local.toml", ".secrets.toml"]
    for retries, name in enumerate(names):
        path = write(name, f"scheduledjobs.my-job.retries = {retries}")
        assert load().jobs["my-job"].settings.retries == retries
        assert load().source("my-job.retries") == str(path)
    monkeypatch.setenv("BATCHJOBS_MY_JOB__RETRIES", "9")
    assert load().jobs["my-job"].settings.retries == 9
    assert load().source("scheduledjobs.MY_JOB.retries") == "BATCHJOBS_MY_JOB__RETRIES"
    assert load().source("my-job.retry-delay") == "default"


def test_named_sources_replace_the_folder_and_rise_in_order(load, write):
    write("settings.toml", "scheduledjobs.my-job.description = 'unread'")
    other = write("other.toml", "scheduledjobs.my-job = { retries = 1, max-dropped = 1 }")
    write("other.local.toml", "scheduledjobs.my-job.max-dropped = 99")
    snapshot = load([str(other), {"scheduledjobs": {"my-job": {"retries": 2}}}])
    assert snapshot.jobs["my-job"].settings == BatchSettings(retries=2, max_dropped=1)
    assert snapshot.source("my-job.retries") == "settings mapping 2"


def test_without_ambient_only_named_sources_count(load, write, monkeypatch):
    write("settings.toml", "scheduledjobs.my-job.retries = 1")
    monkeypatch.setenv("BATCHJOBS_MY_JOB__RETRIES", "2")
    assert load(ambient=False).jobs["my-job"].settings.retries == 3
    assert load("settings", ambient=False).jobs["my-job"].settings.retries == 1


def test_the_host_programs_dynaconf_has_no_say(load, write, monkeypatch):
    Path("more.py").write_text("raise SystemExit")
    write("settings.toml", "dynaconf_include = ['more.py']\nscheduledjobs.my-job.retries = 1")
    monkeypatch.setenv("SETTINGS_FILE_FOR_DYNACONF", "more.py")
    monkeypatch.setenv("ENVIRONMENTS_FOR_DYNACONF", "true")
    monkeypatch.setenv("DYNACONF_SCHEDULEDJOBS__MY-JOB__RETRIES", "2")
    assert load().jobs["my-job"].settings.retries == 1


def test_values_from_variables_and_files(load, faults, write, monkeypatch):
    Path("region").write_text("eu\n")
    write(
        "settings.toml",
        """
        [scheduledjobs.my-job]
        description = "@format for {env[SOME_TEAM]}"
        data = { regions = ["@read_file region"], owner = "@alice" }
        """,
    )
    [fault] = faults()
    assert "scheduledjobs.my-job.description: @format failed" in fault
    assert "SOME_TEAM" in fault
    monkeypatch.setenv("SOME_TEAM", "billing")
    assert load().jobs["my-job"].settings == BatchSettings(
        description="for billing", data={"regions": ["eu"], "owner": "@alice"}
    )


@pytest.mark.parametrize("name", DOCUMENTS)
def test_an_empty_file_sets_nothing(load, write, name):
    path = write(name, "\n")
    assert load().notes == (f"{path}: has no table 'scheduledjobs', so it sets nothing",)
    assert load().jobs["my-job"].settings == BatchSettings()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("settings.toml", "a = 1\nb = ", "is not valid TOML: Invalid value (at line 2, column 5)"),
        ("settings.json", '{"a": 1\n"b"}', "JSON: Expecting ',' delimiter (at line 2 column 1)"),
        ("settings.yaml", "a: 1\na: 2", "YAML: found duplicate key (at line 2, column 1)"),
        ("settings.yaml", "- a", "its top level should be a table"),
        ("settings.yaml", "a: !!python/name:os.system", "could not determine a constructor"),
        ("settings.yaml", "scheduledjobs: {my-job: {data: &a {b: *a}}}", "nested more than 32"),
        ("settings.toml", "a = 1".encode("utf-16"), "is not UTF-8 text"),
        ("settings.ini", "", "is not in a format that can be read"),
        ("settings.toml", "[my_job]\nretries = 1", "write scheduledjobs.my-job"),
        ("settings.toml", "[scheduledjob.my-job]", "scheduledjob: is not the root key"),
        ("settings.toml", "[default.scheduledjobs.my-job]", "should be at the top level"),
        (
            "settings.toml",
            "[scheduledjobs]\nstore = 'memory'",
            "in the table scheduledjobs.settings",
        ),
    ],
)
def test_a_bad_file_is_named(faults, write, name, content, message):
    path = write(name, content)
    [fault] = faults()
    assert fault.startswith(f"{path}: ")
    assert message in fault


def test_a_named_source_must_exist(faults):
    assert faults(["nowhere.toml", 5]) == [
        "settings=: should be a folder, a file, a mapping or a list of them",
        "nowhere.toml: cannot be read: No such file or directory",
    ]


def test_a_mapping_may_leave_out_the_root_key(load, faults):
    assert load({"my-job": {"retries": 1}}).jobs["my-job"].settings.retries == 1
    assert "belongs in a job's table" in faults({"retries": 1})[0]
    assert "is not the root key" in faults({"scheduledjobs.my-job": {"retries": 1}})[0]


def test_what_is_passed_over_is_noted(load, write, monkeypatch):
    write("settings.toml", "debug = true\n[scheduledjobs.my-jb]\nretries = 1")
    write("secrets.toml", "")
    write("settings.local.toml", "debug = false")
    monkeypatch.setenv("BATCHJOBS_ENV", "prod")
    monkeypatch.setenv("BATCHJOBS_STORE", "memory")
    monkeypatch.setenv("BATCHJOBS_MY_JOB_RETRIES", "1")
    assert load().notes == (
        "settings/secrets.toml: is not read; name it like settings.toml or .secrets.toml",
        "BATCHJOBS_ENV: there is no settings/settings.prod.* for it to choose",
        "settings/settings.toml: scheduledjobs.my-jb: matches no job; did you mean 'my-job'?",
        "settings/settings.local.toml: has no table 'scheduledjobs', so it sets nothing",
        "BATCHJOBS_MY_JOB_RETRIES: names no setting; did you mean BATCHJOBS_MY_JOB__RETRIES?",
        "BATCHJOBS_STORE: names no setting; did you mean BATCHJOBS_SETTINGS__STORE?",
    )


def test_variables_are_read_by_the_type_of_their_setting(load, monkeypatch):
    class Settings(BatchSettings):
        version: str = ""
        hosts: list[str] = []
        limits: dict[str, int] = {}

    for name, text in {
        "VERSION": "1.10",
        "HOSTS": "['a', 'b']",
        "LIMITS": '{"EU_west": 1}',
        "DO_PROCESS": "False ",
        "RUN_TIMEOUT": "",
        "DATA__DRY_RUN": "True",
        "DATA__ZIP": "01234",
        "DATA__SIZE": "5",
        "SCHEDULE__ANCHOR_TIME__HOUR": "8",
    }.items():
        monkeypatch.setenv(f"BATCHJOBS_MY_JOB__{name}", text)
    schedule = {"schedule-interval": "1d", "anchor-time": "07:30"}
    below = {"data": {"Dry-Run": False}, "run-timeout": "1s", "schedule": schedule}

    job = load({"my-job": below}, Settings).jobs["my-job"]

    assert job.settings == Settings(
        version="1.10",
        hosts=["a", "b"],
        limits={"EU_west": 1},
        do_process=False,
        data={"Dry-Run": True, "zip": "01234", "size": 5},
    )
    assert str(job.triggers["schedule"].anchor_time) == "08:30"


def test_a_key_with_a_group_or_a_dot_is_kept_whole(write, monkeypatch):
    write("settings.toml", '[scheduledjobs."Finance/export.v2"]\nretries = 1')
    monkeypatch.setenv("BATCHJOBS_FINANCE_EXPORT_V2__RETRY_DELAY", "2s")
    snapshot = load_settings("app", [Declared("finance/Export.v2", BatchSettings)])
    settings = snapshot.jobs["finance/export.v2"].settings
    assert (settings.retries, settings.retry_delay) == (1, timedelta(seconds=2))
    assert snapshot.source("finance/export.v2.retries") == "settings/settings.toml"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("settings.yaml", "scheduledjobs:\n~~my-job:\n~~~~retries: 1"),
        ("settings.yaml", "scheduledjobs:\n  my-job:\n    retries:~1"),
        ("settings.toml", "[scheduledjobs.my-job]\nretries =~1"),
        ("settings.json", '{"scheduledjobs":~{}}'),
    ],
)
def test_no_break_spaces_from_a_web_page_are_named(write, faults, name, text):
    write(name, text.replace("~", "\xa0"))
    [fault] = faults()
    assert "at line" in fault and "no-break spaces" in fault


def test_a_no_break_space_within_text_is_kept(write, load):
    write("settings.yaml", "scheduledjobs: {my-job: {description: 5\xa0km}}")
    assert load().jobs["my-job"].settings.description == "5\xa0km"


def test_only_a_missing_value_waits_for_consul(load, faults):
    class Settings(BatchSettings):
        account: str

    consul = {"settings": {"consul-enabled": True, "consul-watched-paths": "app"}}
    for schedule in {}, {"jitter": "1s"}, {"cron": "@daily", "calendar": "later"}:
        assert load(consul | {"my-job": {"schedule": schedule}}, Settings).awaits_consul
    assert "whole number" in faults(consul | {"my-job": {"retries": "is required"}})[0]
