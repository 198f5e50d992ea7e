import copy
import json
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from batchjobs import Calendar, Cron, DocumentError, Interval, Once, ScheduledJobActor
from tests.support import T0, minutes, recorder, seconds


class StockCount(ScheduledJobActor):
    def execute(self):
        self.bindings.append((self.run.scheduled_at, dict(self.run.data)))


DOCUMENT = {
    "processingDirectives": {"overwriteExistingData": None},
    "jobs": [
        {
            "name": "countShelves",
            "group": "depot",
            "jobClass": "org.example.depot.StockCount",
            "durability": True,
            "recover": None,
            "jobDataMap": [{"key": "depth", "value": "full"}, {"key": "site", "value": "north"}],
        }
    ],
    "simpleTriggers": [
        {
            "name": "rehearsal",
            "jobName": "countShelves",
            "jobGroup": "depot",
            "jobDataMap": [{"key": "depth", "value": "sample"}],
            "startTime": 1600000000000,
            "repeatCount": 2,
            "repeatInterval": 500,
            "misfireInstruction": None,
        }
    ],
    "cronTriggers": [
        {
            "name": "sundays",
            "group": "depot",
            "jobName": "countShelves",
            "jobGroup": "depot",
            "startTimeSecondsInFuture": 5,
            "endTime": "2040-01-01T00:00:00Z",
            "cronExpression": "0 0 6 ? * 1",
            "timeZone": "Europe/Oslo",
            "misfireInstruction": "MISFIRE_INSTRUCTION_DO_NOTHING",
        }
    ],
}


def changed(path, value):
    document = target = copy.deepcopy(DOCUMENT)
    *steps, last = path
    for step in steps:
        target = target[step]
    target[last] = value
    return document


def schedule_of(scheduler):
    return {
        (info.key, trigger.key): (trigger.trigger, trigger.next_run)
        for info in scheduler.jobs()
        for trigger in info.triggers
    }


def test_a_document_loads_runs_survives_exports_and_loads_again(start, clock):
    calls, path = [], Path("jobs.json")
    path.write_text(json.dumps(DOCUMENT, indent=2), encoding="utf-8-sig", newline="\r\n")
    with start(StockCount, bindings=calls) as first:
        assert first.load(path) == ["depot/countShelves"]
        clock.advance("1 minute")
    assert seconds(slot for slot, _ in calls) == [0, 0.5, 1]
    assert calls[0][1] == {"depth": "sample", "site": "north"}

    second = start(StockCount, bindings=calls)
    before, exported = schedule_of(second), json.loads(json.dumps(second.export()))
    second.load(exported)
    assert (schedule_of(second), second.export()) == (before, exported)
    clock.advance("7 days")
    assert [(slot.isoformat(), data["depth"]) for slot, data in calls[3:]] == [
        ("2030-01-06T06:00:00+01:00", "full")
    ]
    elsewhere = start(StockCount, bindings=[], init={"name": "elsewhere"})
    elsewhere.load(exported)
    assert elsewhere.export() == exported


def test_our_own_triggers_go_through_a_document_whole(start, clock):
    triggers = [
        Interval("1 day", anchor_time="07:30", time_zone="Asia/Tokyo", name="a", jitter="5s"),
        Interval("90 minutes", name="b", misfire="fire-all", data={"k": [1]}),
        Cron("0 9 * * 0", name="c", calendar=Calendar(dates=["2030-01-06"]), priority=9),
        Once(T0 + timedelta(days=2), name="d", misfire="skip"),
    ]
    first = start(recorder([]))
    for trigger in triggers:
        first.add_trigger("tick", trigger)
    clock.advance("20 minutes")
    second = start(recorder([]), init={"name": "second"})
    second.load(json.loads(json.dumps(first.export())))
    assert schedule_of(second) == schedule_of(first)
    assert second.export() == first.export()


def test_quartz_defaults(start, clock):
    slots = []
    scheduler = start(recorder(slots, takes="1 hour"))
    scheduler.load(
        {
            "jobs": [{"name": "Tock", "jobClass": "tick"}],
            "simpleTriggers": [{"repeatCount": -1, "repeatInterval": 60_000}],
            "cronTriggers": [{"cronExpression": "0 0 0 ? * 2"}],
        }
    )
    clock.advance("2 minutes")
    info = scheduler.job("tock")
    assert (info.key, minutes(slots)) == ("DEFAULT/Tock", [0, 1, 2])
    assert max(trigger.next_run for trigger in info.triggers).strftime("%A") == "Monday"


@pytest.mark.parametrize(
    ("fields", "recover"),
    [
        ({}, "no"),
        ({"recover": None}, "no"),
        ({"recover": "true"}, "resume"),
        ({"settings": {}}, "resume"),
        ({"settings": {}, "recover": False}, "no"),
        ({"settings": {"recover": "restart"}}, "restart"),
    ],
)
def test_a_quartz_job_recovers_only_if_it_asks_to(start, fields, recover):
    scheduler = start(StockCount)
    scheduler.load(
        {"jobs": [{"name": "a", "jobClass": "StockCount", "durability": True, **fields}]}
    )
    assert scheduler.settings("default/a")["default/a.recover"].value == recover
    scheduler.load(scheduler.export())
    assert scheduler.settings("default/a")["default/a.recover"].value == recover


def test_duplicates(start):
    scheduler = start(StockCount, bindings=[])
    scheduler.load(DOCUMENT)
    newer = changed(["jobs", 0, "description"], "newer")
    with pytest.raises(DocumentError, match=r"jobs\[0\]: the job depot/countShelves exists"):
        scheduler.load(newer | {"processingDirectives": {"overwriteExistingData": False}})
    directives = {"overwriteExistingData": False, "ignoreDuplicates": True}
    scheduler.load(newer | {"processingDirectives": directives})
    assert scheduler.job("depot/countShelves").description is None
    scheduler.load(newer)
    assert scheduler.job("depot/countShelves").description == "newer"


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["jobs", 0, "jobClass"], "this.Unregistered", r"jobs\[0\].jobClass: .* registered"),
        (["jobs", 0, "name"], "a/b", r"jobs\[0\].name"),
        (["jobs", 0, "durabilty"], True, r"jobs\[0\]: .*did you mean 'durability'"),
        (["jobs", 0, "settings"], {"retries": -1}, "retries"),
        (["jobs", 0, "jobDataMap"], [{"value": 1}], r"jobs\[0\].jobDataMap"),
        (["simpleTriggers", 0, "repeatCount"], -2, r"simpleTriggers\[0\].repeatCount"),
        (["simpleTriggers", 0, "repeatInterval"], 0, r"simpleTriggers\[0\].repeatInterval"),
        (["simpleTriggers", 0, "startTime"], "soon", r"simpleTriggers\[0\].startTime"),
        (["simpleTriggers", 0, "startTime"], 2**63, r"simpleTriggers\[0\].startTime"),
        (["cronTriggers", 0, "endTime"], 1_900_000_000, r"\].endTime: .*seconds"),
        (["jobs", 0, "name"], "countShelves.", "did you mean 'depot/countshelves.'"),
        (["cronTriggers", 0, "jobName"], "other", r"cronTriggers\[0\].jobName"),
        (["cronTriggers", 0, "cronExpression"], "0 61 * * * ?", r"\].cronExpression: .*minute"),
        (["cronTriggers", 0, "cronExpression"], "0 0 0 30 2 ?", r"cronTriggers\[0\]: .*never"),
        (["cronTriggers", 0, "timeZone"], "Oslo", r"\].timeZone: .*Europe/Oslo"),
        (["cronTriggers", 0, "calendarName"], "banks", r"\].calendarName"),
        (["cronTriggers", 0, "misfireInstruction"], "now-existing", r"cronTriggers\[0\]"),
        (["cronTriggers"], [None] * 100_001, "at most 100,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_document_loads_nothing_and_names_the_field(start, path, value, message):
    scheduler = start(StockCount)
    with pytest.raises(DocumentError, match=message):
        scheduler.load(changed(path, value))
    assert [info.key for info in scheduler.jobs()] == ["stock-count"]
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"jobs": [', "line 1"),
        ("[]", "an object"),
        ("\r\n", "is empty"),
        ('{"a": 1, "a": 2}', "twice"),
        ("[" * 10**5, "JSON"),
    ],
    ids=["cut", "list", "empty", "repeat", "deep"],
)
def test_a_bad_file(start, content, message):
    Path("jobs.json").write_text(content)
    with pytest.raises(DocumentError, match=message):
        start().load("jobs.json")


def test_an_ambiguous_class_name_is_refused(start):
    twin = type("StockCount", (StockCount,), {"key": "twin", "__module__": "elsewhere"})
    scheduler = start(StockCount, twin, bindings=[])
    with pytest.raises(DocumentError, match="any of stock-count, twin"):
        scheduler.load(DOCUMENT)
    scheduler.load(changed(["jobs", 0, "jobClass"], "elsewhere.StockCount"))


def test_a_definition_whose_code_is_gone_is_kept_and_reported(start, clock, caplog):
    calls = []
    start(StockCount, init={"start": False}).load(DOCUMENT)
    with start():
        clock.advance("1 hour")
    assert "depot/countShelves needs the code of 'stock-count'" in caplog.text
    start(StockCount, bindings=calls)
    clock.advance(5)
    assert len(calls) == 3


def test_settings_tables_tune_a_loaded_job(start, clock):
    calls = []
    tables = {"depot/countShelves": {"do-process": False}}
    start(StockCount, bindings=calls, tables=tables).load(DOCUMENT)
    clock.advance(5)
    assert calls == []


def test_a_finished_series_does_not_run_again_when_it_is_loaded_again(start, clock):
    calls = []
    document = changed(["jobs", 0, "durability"], None) | {"cronTriggers": []}
    for _ in range(3):
        with start(StockCount, bindings=calls) as scheduler:
            scheduler.load(document)
            clock.advance("1 hour")
    assert len(calls) == 3


def test_an_export_keeps_what_is_left_of_a_repeat_count(start, clock):
    slots = []
    with start(recorder([])) as first:
        first.add_trigger("tick", Interval("1 hour", repeat=4))
        clock.advance("150 minutes")
    start(recorder(slots), init={"name": "second"}).load(first.export())
    clock.advance("1 day")
    assert minutes(slots) == [180, 240]


def test_a_trigger_moves_to_the_job_that_the_document_now_gives_it(start):
    scheduler = start(StockCount)
    jobs = [{"name": name, "jobClass": "StockCount", "durability": True} for name in "ab"]
    for owner in "ab":
        trigger = {"name": "t", "jobName": owner, "cronExpression": "0 0 9 * * ?"}
        scheduler.load({"jobs": jobs, "cronTriggers": [trigger]})
    assert [len(scheduler.job(name).triggers) for name in "ab"] == [0, 1]


def test_forms_that_java_and_xml_produce(start, clock):
    calls = []
    document = changed(["jobs", 0, "jobDataMap"], {"entry": {"key": "site", "value": "south"}})
    document["cronTriggers"][0] |= {"timeZone": "GMT+02:00", "misfireInstruction": "2"}
    start(StockCount, bindings=calls).load(document)
    clock.advance("7 days")
    assert calls[-1][0].isoformat() == "2030-01-06T06:00:00+02:00"
    assert calls[-1][1] == {"site": "south"}
