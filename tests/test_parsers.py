"""Whatever they are given, the readers of definitions and rates give a value or our own error."""

import copy
import json
import math
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from batchjobs import DocumentError, ScheduledJobsStarter, SettingsError
from batchjobs.settings.rates import Rate
from tests.support import recorder

TRIGGER = {
    "group": "depot",
    "description": "Counts.",
    "jobName": "count",
    "jobGroup": "depot",
    "priority": 5,
    "calendarName": None,
    "jobDataMap": [{"key": "depth", "value": "full"}],
    "startTime": 1_900_000_000_000,
    "startTimeSecondsInFuture": None,
    "endTime": "2040-01-01T00:00:00Z",
    "misfireInstruction": 0,
    "timeZone": "Europe/Oslo",
    "timesTriggered": 0,
    "firstSlot": None,
}
SETTINGS = {"retries": 1, "rate-limit": "5/s", "batch-interval": "1s", "schedule": None}
DOCUMENT = {
    "version": "2.0",
    "processingDirectives": {"overwriteExistingData": True, "ignoreDuplicates": False},
    "jobs": [
        {
            "name": "count",
            "group": "depot",
            "description": "Counts.",
            "jobClass": "tick",
            "durability": True,
            "recover": True,
            "jobDataMap": {"site": "north"},
            "settings": SETTINGS,
        }
    ],
    "simpleTriggers": [{**TRIGGER, "name": "a", "repeatCount": 2, "repeatInterval": 500}],
    "cronTriggers": [
        {**TRIGGER, "name": "b", "cronExpression": "0 0 6 ? * 1", "settings": {"jitter": "1s"}}
    ],
    "calendarIntervalTriggers": [
        {
            **TRIGGER,
            "name": "c",
            "repeatInterval": 2,
            "repeatIntervalUnit": "DAY",
            "startTime": None,
        }
    ],
}
AWKWARD = [
    *(None, True, 0, -1, 1e-9, 2**31, 10**14, -(10**14), 10**30, math.inf, math.nan),
    *("", " ", "\0", "\ud800", "²", "../..", "x" * 10_000, "9" * 5_000, "${HOME}", "@format {x}"),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"),
    *([], {}, [[]], {"": None}, {"\ud800": "\ud800"}, {"entry": 1}, [{"key": []}]),
]
VALUES = st.recursive(
    st.sampled_from(AWKWARD) | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=4,
)


def paths(value, path=()):
    steps = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for step in steps:
        yield from paths(value[step], (*path, step))
        yield (*path, step)


PATHS = list(paths(DOCUMENT))


def edited(edits):
    document = copy.deepcopy(DOCUMENT)
    for (*steps, last), value in sorted(edits, key=lambda edit: -len(edit[0])):
        target = document
        for step in steps:
            target = target[step]
        target[last] = copy.deepcopy(value)
    return document


def scheduler_with(store="memory", **defaults):
    tables = {"settings": {"store": store}, "defaults": defaults}
    return ScheduledJobsStarter.init("test", [recorder([])], settings=tables, start=False)


def assert_loads_whole_or_not_at_all(scheduler, source):
    scheduler.clear()
    try:
        scheduler.load(source)
    except DocumentError:
        assert not scheduler.jobs()
    else:
        scheduler.jobs()
        json.dumps(scheduler.export(), allow_nan=False)


@pytest.fixture
def scheduler():
    with scheduler_with() as scheduler:
        assert scheduler.load(DOCUMENT) == ["depot/count"]
        yield scheduler


def test_each_field_of_a_document_with_each_awkward_value(scheduler):
    for path in PATHS:
        for value in AWKWARD:
            assert_loads_whole_or_not_at_all(scheduler, edited([(path, value)]))


reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@reusing_fixtures
@given(st.lists(st.tuples(st.sampled_from(PATHS), VALUES), min_size=1, max_size=3))
def test_a_document_with_several_edits(scheduler, edits):
    assert_loads_whole_or_not_at_all(scheduler, edited(edits))


@reusing_fixtures
@given(st.integers(0, len(json.dumps(DOCUMENT))), st.integers(0, 9), st.binary(max_size=4))
@example(0, 0, b"[" * 100_000)
def test_a_file_with_a_stretch_of_other_bytes(scheduler, at, length, other):
    content = json.dumps(DOCUMENT).encode()
    Path("jobs.json").write_bytes(content[:at] + other + content[at + length :])
    assert_loads_whole_or_not_at_all(scheduler, "jobs.json")


@given(st.integers(1, 10**6), st.sampled_from(["/", " / ", " per "]), st.integers(1, 999))
def test_a_rate_is_its_count_over_its_span(count, per, minutes):
    assert Rate(f"{count}{per}{minutes}m").per_second == pytest.approx(count / minutes / 60)


RATE_PIECES = ["0", "1", "9" * 9, "٣", "²", ".", "-", "e9", " ", "/", "per ", "s", "ms", "days"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(RATE_PIECES), max_size=6).map("".join) | VALUES)
@example("1/0s")
@example("0/s")
@example("1/" + "9" * 30 + " days")
def test_any_rate_limit_is_a_usable_rate_or_refused(text):
    try:
        with scheduler_with(rate_limit=text) as scheduler:
            rate = scheduler.settings()["tick.rate-limit"].value
    except SettingsError as error:
        assert "rate-limit" in str(error)
    else:
        assert rate is None or 0 < Rate(rate).per_second < math.inf
