"""Secrets that are given at run time, to `add_job`, in `data` or in a document."""

import json
import logging
import sqlite3
from contextlib import closing

import pytest
from pydantic import BaseModel, SecretStr, model_validator
from typer.testing import CliRunner

from batchjobs import (
    BatchJobsError,
    BatchProcessActor,
    BatchSettings,
    Cron,
    DocumentError,
    current_run,
)
from batchjobs.cli import app
from tests.executors.conftest import cluster  # noqa: F401
from tests.web.conftest import serve  # noqa: F401
from tests.web.support import PAGE

# The word "hush" is in every secret, and nowhere else.
SECRETS = {
    "login": "hush-1",
    "pins": ["hush-2", "hush-3"],
    "mirrors": [{"host": "north", "code": "hush-4"}],
    "proxy": "south:hush-5",
    "data": {"smtpPass": "hush-6", "dsn": "mysql://me:hush-7@db", "copy": "hush-1!", "page": 50},
}
NIGHTLY = Cron("0 4 * * *", name="nightly", data={"api.key": "hush-8", "full": True})
ON_SQLITE = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)


class Account(BaseModel):
    host: str
    code: SecretStr

    @model_validator(mode="before")
    @classmethod
    def _in_short(cls, given):
        if isinstance(given, str):
            return dict(zip(("host", "code"), given.split(":"), strict=True))
        return given


class SyncSettings(BatchSettings):
    login: SecretStr = SecretStr("unset")
    pins: list[SecretStr] = []
    mirrors: list[Account] = []
    proxy: Account | None = None
    region: str = "nowhere"


class Sync(BatchProcessActor[dict, SyncSettings]):
    def fetch_all_batches(self):
        return [{"as": self.settings.login.get_secret_value(), **self.run.data}]

    def process_batch(self, batch):
        raise PermissionError(f"refused {batch}")


def add(scheduler, trigger=NIGHTLY):
    scheduler.add_job(Sync, trigger, key="sync/acme", region="europe", retries=0, **SECRETS)
    return scheduler


def received(scheduler, clock):
    """What the job gets at its next slot."""
    clock.advance("1 day")
    (dropped,) = scheduler.dropped(scheduler.runs("sync/acme")[0].id)
    return dropped.batch


REAL = {"as": "hush-1", **SECRETS["data"], **NIGHTLY.data}


def command(store_url, *arguments, **options):
    result = CliRunner().invoke(app, [*arguments, "--store", store_url], **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def entry_of(document):
    return next(each for each in document["jobs"] if each["name"] == "acme")


def test_no_export_has_a_secret_and_each_has_all_the_rest(start, store_url):
    first = add(start(Sync))
    exported = first.export()
    assert "hush" not in json.dumps(exported)
    settings = entry_of(exported)["settings"]
    assert (settings["login"], settings["region"], settings["retries"]) == ("***", "europe", 0)
    assert {"key": "page", "value": 50} in entry_of(exported)["jobDataMap"]
    assert start(Sync, init={"start": False}).export() == exported
    assert start(init={"start": False}).export() == exported
    assert json.loads(command(store_url, "export")) == exported


@pytest.mark.parametrize("with_code", [True, False])
def test_loading_over_the_same_store_keeps_the_secrets(start, clock, store_url, with_code):
    with add(start(Sync)) as first:
        exported = first.export()
        entry_of(exported)["settings"]["retry-delay"] = "2s"
        if with_code:
            first.load(exported)
    if not with_code:
        command(store_url, "load", "-", input=json.dumps(exported))
    assert json.loads(command(store_url, "export")) == exported
    assert received(start(Sync), clock) == REAL


@ON_SQLITE
def test_a_mask_with_nothing_behind_it_is_refused(start, clock):
    exported = add(start(Sync)).export()
    other = start(Sync, init={"name": "other"})
    with pytest.raises(DocumentError, match=r"jobs\[1\].settings.login: .*real value") as refusal:
        other.load(exported)
    assert "jobs[1].jobDataMap.smtpPass" in str(refusal.value)
    assert "jobs[1].settings.mirrors.0.code" in str(refusal.value)

    entry_of(exported).update(settings={"login": "hush-1", "retries": 0}, jobDataMap={})
    with pytest.raises(DocumentError, match=r"cronTriggers\[0\].jobDataMap.api.key: "):
        other.load(exported)
    assert [info.key for info in other.jobs()] == ["sync"]

    exported["cronTriggers"][0]["jobDataMap"] = {"token": "hush-9", "title": "*** new ***"}
    other.load(exported)
    assert received(other, clock) == {"as": "hush-1", "token": "hush-9", "title": "*** new ***"}
    assert "hush" not in json.dumps(other.export())


@ON_SQLITE
def test_a_secret_goes_to_no_other_place_than_its_own(start):
    class Open(BatchSettings):
        login: str = ""

    class Echo(BatchProcessActor[int, Open]):
        fetch_all_batches, process_batch = Sync.fetch_all_batches, Sync.process_batch

    scheduler = add(start(Sync, Echo))
    for change, key in [
        ({"jobClass": "echo", "settings": {"login": "***"}}, "login"),
        ({"settings": {"region": "europe", "pins": ["***"]}}, "pins.0"),
        ({"settings": {"mirrors": [{"host": "west", "code": "***"}]}}, "mirrors.0.code"),
    ]:
        exported = scheduler.export()
        entry_of(exported).update(change)
        with pytest.raises(DocumentError, match=f"settings.{key}: is the mask"):
            scheduler.load(exported)


@ON_SQLITE
def test_a_definition_that_does_not_say_what_is_secret(start, clock, store_url):
    add(start(Sync)).shutdown()
    with closing(sqlite3.connect("store.db")) as database, database:
        (text,) = database.execute("select max(definition) from batchjobs_jobs").fetchone()
        earlier = {name: json.loads(text)[name] for name in ("code", "settings")}
        update = "update batchjobs_jobs set definition = ? where definition = ?"
        database.execute(update, (json.dumps(earlier, sort_keys=True), text))

    blind = command(store_url, "export")
    assert "hush" not in blind
    assert entry_of(json.loads(blind))["settings"]["region"] == "***"
    command(store_url, "load", "-", input=blind)
    scheduler = start(Sync)
    assert "hush" not in json.dumps(scheduler.export())
    assert entry_of(scheduler.export())["settings"]["region"] == "europe"
    assert received(scheduler, clock) == REAL
    assert add(scheduler).export() == json.loads(command(store_url, "export"))


@ON_SQLITE
def test_a_secret_that_is_loaded_without_the_code(start, store_url):
    start(Sync).add_job(Sync, key="sync/acme", region="europe", durable=True)
    exported = json.loads(command(store_url, "export"))
    entry_of(exported)["settings"]["login"] = "hush-1"
    exported["jobs"].append({"name": "new", "jobClass": "sync", "settings": {"pins": ["hush-2"]}})
    command(store_url, "load", "-", input=json.dumps(exported))
    assert "hush" not in command(store_url, "export")
    assert "europe" in command(store_url, "export")


@ON_SQLITE
def test_no_answer_page_or_log_has_a_secret(serve, clock, store_url, caplog):  # noqa: F811
    caplog.set_level(logging.INFO, "batchjobs")
    scheduler, http = serve(Sync)
    assert received(add(scheduler), clock) == REAL
    scheduler.run_now("sync/acme", {"secret": "hush-9"}).wait()
    _, stranger = serve()
    paths = ["/", "/runs", "/nodes", "/job?key=sync/acme", "/api/jobs", "/api/definitions"]
    shown = [http.get("/api/settings?key=sync/acme").text]
    for run in scheduler.runs("sync/acme"):
        paths += [f"/runs/{run.id}", f"/api/runs/{run.id}", f"/api/runs/{run.id}/dropped"]
        shown += [command(store_url, "show", run.id, *form) for form in ([], ["--json"])]
    for client in (http, stranger):
        answers = [client.get(path, headers=PAGE) for path in paths]
        assert {answer.status_code for answer in answers} == {200}
        assert answers[-1].json()[0]["batch"]["dsn"] == "mysql://me:***@db"
        shown += [answer.text for answer in answers]
    assert "refused" in caplog.text
    assert [text for text in [*shown, caplog.text] if "hush" in text] == []


@ON_SQLITE
@pytest.mark.parametrize(
    "mistake",
    [
        lambda s: s.add_job(Sync, key="a", logn="hush"),
        lambda s: s.add_job(Sync, key="a", pins="hush"),
        lambda s: s.add_job(Sync, key="a", login=SecretStr("hush")),
        lambda s: s.add_trigger(Sync, {"cron": "0 4 * * *", "data": {"token": "hush"}}),
        lambda s: s.add_job(Sync, {"cron": "0 4 * * *", "data": {"token": "hush"}}, key="a"),
        lambda s: s.run_now(Sync, {"token": b"hush"}),
        lambda s: s.load('[{"jobDataMap": {"token": "hush"}}]'),
        lambda s: s.load({"jobs": [{"jobClass": "sync", "jobDataMap": "token=hush"}]}),
    ],
)
def test_no_refusal_quotes_a_secret(start, mistake):
    with pytest.raises(BatchJobsError) as refusal:
        mistake(start(Sync))
    assert "hush" not in str(refusal.value)


class Chatty(BatchProcessActor[int, SyncSettings]):
    def fetch_all_batches(self):
        return [1]

    def process_batch(self, batch):
        chatter(self.settings.login.get_secret_value(), self.settings.region)


def chatter(password, region=""):
    run = current_run()
    handler = logging.FileHandler(run.data["log"])
    handler.setFormatter(logging.Formatter("%(message)s %(args)s"))
    run.log.logger.addHandler(handler)
    try:
        run.log.warning("signing in with %s and %r", password, f'"{run.data["token"]}"')
        run.log.warning("writing to %(log)s", dict(run.data))
        run.log.warning("in %s", region)
        try:
            raise ExceptionGroup("all failed", [PermissionError(password)])
        except ExceptionGroup:
            run.log.exception("refused")
    finally:
        run.log.logger.removeHandler(handler)
        handler.close()
    raise PermissionError("." * 470 + password + "." * 1000)  # it is cut short within the secret


KEY = "hush-first-line-of-a-key\nhush-second-line-of-a-key"


@pytest.fixture(params=["thread", "process", "dask"])
def run_chatty(request, start, tmp_path, caplog):
    """Runs a job that says its secrets. Returns all that was logged, here or in a worker."""
    address = request.param == "dask" and request.getfixturevalue("cluster").address

    def run_chatty(chatty, **settings):
        framework = {"dask-address": address} if address else {}
        init = {"clock": None, "settings": [tmp_path, {"settings": framework}]}
        scheduler = start(Chatty, init=init)
        scheduler.add_job(chatty, key="chatty/acme", executor=request.param, retries=0, **settings)
        data = {"log": str(tmp_path / "log"), "token": "hush's"}
        run = scheduler.run_now("chatty/acme", data).wait(60)
        logged = (tmp_path / "log").read_text()
        assert "signing in with ***" in logged
        assert "PermissionError: ***" in logged
        return f"{logged} {caplog.text} {run} {scheduler.dropped(run.id)}"

    return run_chatty


@ON_SQLITE
def test_a_runs_log_and_errors_are_masked_on_every_executor(run_chatty):
    assert "hush" not in run_chatty(Chatty, login=KEY)


@ON_SQLITE
def test_so_are_a_functions_arguments(run_chatty):
    assert "hush" not in run_chatty(chatter, kwargs={"password": KEY})


@ON_SQLITE
def test_and_a_value_that_only_the_node_knows_for_a_secret(run_chatty, tmp_path):
    (tmp_path / ".secrets.toml").write_text('scheduledjobs."chatty/acme".region = "hush-1"')
    assert "hush" not in run_chatty(Chatty, login=KEY)
