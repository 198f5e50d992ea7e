"""The host program's dynaconf counts when its object is given to us, and at no other time."""

import os
from pathlib import Path

import pytest
from dynaconf import Dynaconf

from batchjobs.settings import BatchSettings, trace
from batchjobs.settings.layers import Layer
from batchjobs.settings.live.next_snapshot import with_layers
from tests.support import recorder

HOST_VARIABLES = {
    "AUTO_CAST_FOR_DYNACONF": ["true", "false"],
    "CORE_LOADERS_FOR_DYNACONF": ["['PY']"],
    "DOTTED_LOOKUP_FOR_DYNACONF": ["true"],
    "DYNACONF_FILE": ["{}"],
    "DYNACONF_INCLUDE": ["more.py"],
    "DYNACONF_SCHEDULEDJOBS__MY-JOB__RETRIES": ["2"],
    "DYNACONF_VALUE": ["other"],
    "ENCODING_FOR_DYNACONF": ["utf-16"],
    "ENVIRONMENTS_FOR_DYNACONF": ["true"],
    "ENV_FOR_DYNACONF": ["production"],
    "FRESH_VARS_FOR_DYNACONF": ["['FILE', 'VALUE']"],
    "INCLUDES_FOR_DYNACONF": ["more.py"],
    "LOADERS_FOR_DYNACONF": ["['more']"],
    "LOAD_DOTENV_FOR_DYNACONF": ["true"],
    "MERGE_ENABLED_FOR_DYNACONF": ["true"],
    "NESTED_SEPARATOR_FOR_DYNACONF": ["l"],
    "PRELOAD_FOR_DYNACONF": ["more.py"],
    "SECRETS_FOR_DYNACONF": ["more.py"],
    "SETTINGS_FILE_FOR_DYNACONF": ["more.py"],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, v) for name, values in HOST_VARIABLES.items() for v in values]
)
def test_the_hosts_variables_do_not_reach_our_files(load, write, monkeypatch, name, value):
    Path("more.py").write_text("raise SystemExit")
    Path(".env").write_text("BATCHJOBS_MY_JOB__RETRIES=8\nFROM_DOTENV=1")
    write(
        "settings.toml",
        """
        auto_cast_for_dynaconf = true
        [scheduledjobs.my-job]
        retries = 1
        description = "@format for {env[TEAM]}"
        data = { "a.b" = "@int 1", c__d = ["dynaconf_merge", "@del"] }
        """,
    )
    monkeypatch.setenv("TEAM", "billing")
    monkeypatch.setenv(name, value)
    data = {"a.b": "@int 1", "c__d": ["dynaconf_merge", "@del"]}
    expected = BatchSettings(retries=1, description="for billing", data=data)
    assert load().jobs["my-job"].settings == expected
    assert "FROM_DOTENV" not in os.environ


@pytest.fixture
def host(monkeypatch):
    Path("mounted").write_text("from-a-mount\n")
    Path("app.toml").write_text("""
        [default]
        pin = "none"
        broken = "@format {env[NOT_SET_ANYWHERE]}"
        my-job = { of = "the host" }
        [default.scheduledjobs.my-job]
        dynaconf_merge = true
        retries = 1
        batch-interval = "5s"
        description = "in the open"
        data = { Region = "eu", files = ["@read_file mounted"], dsn = "@format app/{this.pin}" }
        [production.scheduledjobs.my-job]
        retries = "@int 2"
    """)
    Path(".secrets.toml").write_text(
        "[production]\npin = 'hunter2'\nscheduledjobs.my-job.data.login = 'swordfish'"
    )
    monkeypatch.setenv("APP_SCHEDULEDJOBS__MY_JOB__BATCH_INTERVAL", "7s")
    monkeypatch.setenv("APP_SCHEDULEDJOBS__MY_JOB__DATA__REGION", "us")
    files = [str(Path(name).absolute()) for name in ("app.toml", ".secrets.toml")]
    return Dynaconf(
        settings_files=files,
        environments=True,
        env="production",
        envvar_prefix="APP",
        merge_enabled=True,
    )


def test_the_programs_object_brings_its_environment_loaders_and_tokens(load, host):
    snapshot = load(host)
    data = {"Region": "us", "files": ["from-a-mount"], "dsn": "app/hunter2", "login": "swordfish"}
    assert snapshot.jobs["my-job"].settings == BatchSettings(
        retries=2, batch_interval="7s", description="in the open", data=data
    )
    assert snapshot.notes == ()
    assert snapshot.source("my-job.retries") == "the Dynaconf object (app.toml)"
    assert snapshot.source("my-job.batch-interval") == "the Dynaconf object (APP)"
    assert snapshot.source("my-job.data.login") == "the Dynaconf object (.secrets.toml)"
    assert load(host.from_env("default")).jobs["my-job"].settings.retries == 1


def test_its_secrets_are_masked_and_nothing_else_is(load, host):
    values = {key: each.value for key, each in trace(load(host), "my-job").items()}
    assert values["my-job.description"] == "in the open"
    shown = [values[f"my-job.data.{key}"] for key in ("login", "files", "dsn")]
    assert shown == ["***", ["***"], "app/***"]


def test_a_file_that_is_named_as_secrets_is_masked(load):
    Path("keys.toml").write_text("scheduledjobs.my-job.description = 'swordfish'")
    Path("app.toml").write_text("debug = true")
    host = Dynaconf(settings_files=["app.toml"], secrets="keys.toml", root_path=str(Path.cwd()))
    assert load(host).redact("a swordfish") == "a ***"


def test_it_has_its_place_in_a_list_and_lies_below_our_variables(load, host, monkeypatch):
    monkeypatch.setenv("BATCHJOBS_MY_JOB__BATCH_INTERVAL", "9s")
    sources = [{"my-job": {"retries": 5, "concurrency": 2}}, host, {"my-job": {"description": "a"}}]
    job = load(sources).jobs["my-job"].settings
    assert (job.retries, job.concurrency, job.description) == (2, 2, "a")
    assert job.batch_interval.seconds == 9


def test_it_is_read_once_and_consul_still_overrides_it(load, host):
    snapshot = load(host)
    host.set("scheduledjobs.my-job.retries", 9)
    key = Layer("a key", {"scheduledjobs": {"my-job": {"description": "live"}}}, is_remote=True)
    job = with_layers(snapshot, snapshot.local, [key]).jobs["my-job"].settings
    assert (job.retries, job.description) == (2, "live")
    assert load(host).jobs["my-job"].settings.retries == 9


def test_its_mistakes_are_named_without_their_values(load, faults, monkeypatch):
    monkeypatch.setenv("PIN", "hunter2")
    table = {"retrys": 1, "concurrency": "@int @format {env[PIN]}"}
    found = faults(Dynaconf(scheduledjobs={"my-job": table}))
    assert "scheduledjobs.my-job.concurrency: failed" in found[0] and "hunter2" not in found[0]
    assert "did you mean 'retries'" in found[1]
    assert "is not the root key" in faults(Dynaconf(scheduledjob={"my-job": {"retries": 1}}))[0]
    assert "sets nothing" in load(Dynaconf(debug=True)).notes[0]


@pytest.mark.parametrize("store_url", ["memory"])
def test_init_takes_one(start):
    tables = {"settings": {"store": "memory"}, "tick": {"retries": 7}}
    scheduler = start(recorder([]), init={"settings": Dynaconf(scheduledjobs=tables)})
    assert scheduler.settings()["tick.retries"].value == 7


TOKEN = "@read_file mounted"
LOGIN = "APP_SCHEDULEDJOBS__MY_JOB__DATA__LOGIN"


@pytest.mark.parametrize("merge", [True, False])
@pytest.mark.parametrize(
    ("variables", "name", "text"),
    [
        ({LOGIN: TOKEN}, "", ""),
        ({LOGIN: f'{TOKEN} "a default"'}, "", ""),
        ({LOGIN: f"@strip {TOKEN}"}, "", ""),
        ({LOGIN: '@read_file "with a space"'}, "", ""),
        ({"APP_NAME": "mounted", LOGIN: "@read_file @format {this.name}"}, "", ""),
        ({"APP_PIN": TOKEN, LOGIN: "@get pin"}, "", ""),
        ({LOGIN: "@format {this.pin}"}, "b.toml", f"pin = '{TOKEN}'"),
        ({"APP_SCHEDULEDJOBS__MY_JOB__DATA": f'{{login="{TOKEN}"}}'}, "", ""),
        ({"APP_SCHEDULEDJOBS__MY_JOB__DATA": "@json @read_file table"}, "", ""),
        ({}, "b.toml", "scheduledjobs.my-job.data = '@json @read_file table'"),
        ({}, "b.toml", f"scheduledjobs.my-job.data.login = '{TOKEN}'"),
        ({}, "b.yaml", f"scheduledjobs.my-job.data.login: '{TOKEN}'"),
        ({}, "b.py", f"SCHEDULEDJOBS__MY_JOB__DATA__LOGIN = '{TOKEN}'"),
    ],
)
def test_a_file_that_it_reads_is_secret_by_any_route(
    load, monkeypatch, variables, name, text, merge
):
    files = {"a.toml": "scheduledjobs.my-job.description = 'open'", name or "b.toml": text}
    mounts = {"mounted": "hunter2\n", "with a space": "hunter2", "table": '{"login": "hunter2"}'}
    for each, content in (files | mounts).items():
        Path(each).write_text(content)
    for each, value in variables.items():
        monkeypatch.setenv(each, value)
    paths = [str(Path(each).absolute()) for each in files]
    snapshot = load(Dynaconf(settings_files=paths, envvar_prefix="APP", merge_enabled=merge))
    assert list(snapshot.jobs["my-job"].settings.data.values()) == ["hunter2"]
    assert snapshot.redact("open hunter2") == "open ***"
    assert "hunter2" not in repr(trace(snapshot, "my-job"))


@pytest.mark.parametrize("as_given", [lambda host: host, lambda host: [{}, host]])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.toml", "a = 1\npin = hunter2"),
        ("b.json", '{"pin": hunter2}'),
        ("b.yaml", "pin: [hunter2\nb: }"),
        ("b.py", "PIN = 'hunter2'.missing"),
        ("a.local.toml", "pin = hunter2"),
    ],
)
def test_a_file_that_it_cannot_load_is_named(faults, as_given, name, text):
    Path("a.toml").write_text("debug = true")
    Path(name).write_text(text)
    paths = [str(Path(each).absolute()) for each in ("a.toml", name.replace(".local", ""))]
    (fault,) = faults(as_given(Dynaconf(settings_files=paths)))
    assert f"{name}): cannot be loaded: " in fault
    assert "hunter2" not in fault


def test_so_is_a_failure_that_is_in_no_file(faults, monkeypatch):
    monkeypatch.setenv(LOGIN, "@format {this.nothing}")
    (fault,) = faults(Dynaconf(scheduledjobs={"my-job": {"retries": 1}}, envvar_prefix="APP"))
    assert "interpolate" in fault


def test_a_value_that_the_program_gave_it_says_so(load):
    host = Dynaconf(scheduledjobs={"my-job": {"retries": 1}})
    host.set("scheduledjobs.my-job.concurrency", 2)
    host.setdefault("scheduledjobs.my-job.description", "a")
    sources = map(load(host).source, ["my-job.retries", "my-job.concurrency", "my-job.description"])
    places = ["its arguments", "set in code", "setdefault"]
    assert list(sources) == [f"the Dynaconf object ({place})" for place in places]
