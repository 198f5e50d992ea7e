import pytest
from pydantic import SecretStr, field_validator

from batchjobs.settings import BatchSettings
from batchjobs.triggers import Interval


class Settings(BatchSettings):
    login: SecretStr = SecretStr("by-default")
    pins: list[SecretStr] = []
    account: str = ""
    max_tokens: int = 0


def test_every_kind_of_secret_is_masked(load, write, monkeypatch):
    write(".secrets.toml", "scheduledjobs.my-job.account = 'by-file'")
    write("settings.toml", "[scheduledjobs.my-job]\npins = ['by-type', 'zq']\nmax-tokens = 3")
    monkeypatch.setenv("BATCHJOBS_MY_JOB__DATA__DB_PASSWORD", "by'key\\ é")
    monkeypatch.setenv("BATCHJOBS_SETTINGS__STORE", "postgresql://me:by%40url@db/jobs")
    snapshot = load(
        model=Settings,
        schedule=[Interval("1s", data={"token": "by-trigger"})],
        settings={"data": {"apiKey": "by-code"}},
    )

    for secret in ["by-default", "by-file", "by-type", "by-trigger", "by-code", "by@url", "zq"]:
        assert snapshot.redact(f"refused {secret}!") == "refused ***!"
        assert secret not in repr(snapshot)
    assert snapshot.redact(repr(KeyError("by'key\\ é"))) == 'KeyError("***")'
    assert snapshot.redact("about attempt 3") == "about attempt 3"
    assert snapshot.redact(snapshot.framework.store_url) == "postgresql://me:***@db/jobs"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("at redis://:p@ss/w@cache:6379/0 now", "at redis://:***@cache:6379/0 now"),
        ("https://me@corp.example:pw@host", "https://me@corp.example:***@host"),
        ("postgresql://db/x?password=pw&a=1", "postgresql://db/x?password=***&a=1"),
        ("http://host:8080/@alice", "http://host:8080/@alice"),
    ],
)
def test_the_password_in_any_url_is_masked(load, text, masked):
    assert load().redact(text) == masked


def test_a_secret_among_thousands(load):
    snapshot = load(settings={"data": {"tokens": [f"key-{n}-of-many" for n in range(3000)]}})
    assert snapshot.redact("a key-7-of-many, key-2999-of-many") == "a ***, ***"
    assert snapshot.redact("key-3000-of-many") == "key-3000-of-many"


def test_a_jobs_name_makes_nothing_secret(load):
    assert load({"refresh-tokens": {"description": "hourly"}}).redact("hourly") == "hourly"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".secrets.toml", "scheduledjobs.my-job.retries = 'Hunter2'"),
        (".secrets.toml", "scheduledjobs.my-job.retry-delay = '5 Hunter2'"),
        (".secrets.toml", "scheduledjobs.my-job.do-process = 'Hunter2_X'"),
        (".secrets.toml", "scheduledjobs.my-job.on-failure = 'Hunter2_X'"),
        (".secrets.toml", "scheduledjobs.settings.framework-log-level = 'Hunter2'"),
        (".secrets.toml", "scheduledjobs.my-job.login = Hunter2"),
        (".secrets.yaml", "login: *Hunter2"),
        (".secrets.yaml", "login: !Hunter2"),
        (".secrets.yaml", "login: !!int Hunter2"),
        (".secrets.yaml", "login: 'Hunter2"),
        (".secrets.yaml", "login: Hunter2: a"),
        (".secrets.yaml", 'login: a"Hunter2\nlogin: Hunter2'),
        (".secrets.json", '{"login": Hunter2}'),
        ("settings.toml", "scheduledjobs.my-job.pins = 'Hunter2'"),
        ("settings.toml", "scheduledjobs.my-job.logn = 'Hunter2'"),
        ("settings.toml", "scheduledjobs.my-job.retries = 'db://me:Hunter2@host'"),
    ],
)
def test_no_fault_shows_a_secret(faults, write, name, content):
    path = write(name, content)
    [fault] = faults(model=Settings)
    assert str(path) in fault
    assert "hunter2" not in fault.lower()


@pytest.mark.parametrize("error", [ValueError, KeyError])
def test_nor_does_a_users_validator(faults, error):
    class Checked(Settings):
        @field_validator("login")
        @classmethod
        def check(cls, login):
            raise error(f"{login.get_secret_value()} is weak")

    [fault] = faults({"my-job": {"login": "hunter2"}}, Checked)
    assert "*** is weak" in fault


@pytest.mark.parametrize(
    "key", ["access-key", "signing_key", "db-pass", "PWD", "Authorization", "dbPass", "api.key"]
)
def test_other_usual_names(load, key):
    snapshot = load(settings={"data": {key: "s3cr3t", "bypass": "north", "sort-key": "surname"}})
    assert snapshot.redact("s3cr3t north surname") == "*** north surname"


def test_a_mounted_file_and_a_token_in_a_url(load, write, tmp_path):
    (tmp_path / "mounted").write_text("by-mount\n")
    write("settings.toml", f"scheduledjobs.my-job.account = '@read_file {tmp_path}/mounted'")
    text = "by-mount https://ghp_0123456789abcdef@host https://alice@host"
    assert load(model=Settings).redact(text) == "*** https://***@host https://alice@host"
