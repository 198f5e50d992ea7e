"""A step in a cron expression is a spacing only if it fits its field."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from batchjobs import Cron, DocumentError, ScheduleError, SettingsError
from batchjobs.settings import Declared, JobSettings, load_settings
from batchjobs.triggers import trigger_from_json, trigger_from_table
from tests.support import recorder

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("*/90 * * * * *", 'Interval("90 seconds")'),
        ("*/61 * * * *", 'Interval("61 minutes")'),
        ("5,0-59/90 * * * *", 'Interval("90 minutes")'),
        ("0 0/90 * * * ?", 'Interval("90 minutes")'),
        ("0 0 0-23/36 * * ?", 'Interval("36 hours")'),
        ("0 */48 * * *", 'Interval("48 hours")'),
        ("0 0 L,1/45 * *", 'Interval("45 days")'),
        ("0 0 * * MON/14", 'Interval("14 days")'),
        ("0 0 0 ? * 2-6/14", 'Interval("14 days")'),
        ("0 0 1 */18 *", "Interval"),
        ("0 0 0 1 1 ? 2030/500", "Interval"),
    ],
)
def test_a_step_beyond_its_field_is_refused(expression, advice):
    for make in Cron, lambda cron: trigger_from_table({"cron": cron}):
        with pytest.raises(ScheduleError, match=r"cron: .* has a step of more than") as caught:
            make(expression)
        assert advice in str(caught.value)


def test_in_settings_only_a_stored_job_keeps_one():
    tables = {"schedule": {"cron": "*/90 * * * *"}}
    stored = Declared("tick", JobSettings, settings=tables, was_stored=True)
    assert load_settings("app", [stored]).jobs["tick"].triggers["schedule"].cron == "*/90 * * * *"
    for job, files in (stored, {"tick": tables}), (Declared("tick", JobSettings, (), tables), {}):
        with pytest.raises(SettingsError, match=r"tick\.schedule\.cron: .* use Interval"):
            load_settings("app", [job], files)


def test_a_stored_one_runs_on_and_says_what_it_does():
    trigger = trigger_from_json(json.dumps({"cron": "*/90 * * * *"}))
    assert trigger.next_after(NOON) == NOON + timedelta(hours=1)
    assert trigger.describe() == "every hour (UTC)"


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("*/15 * * * *", "every 15 minutes"),
        ("0 */6 * * *", "every 6 hours"),
        ("*/60 * * * *", "every hour"),
        ("0 */24 * * *", "at 00:00"),
        ("*/45 * * * *", "at 0 and 45 minutes past the hour"),
        ("0-59/45 * * * *", "at 0 and 45 minutes past the hour"),
        ("45/15 * * * *", "at 45 minutes past the hour"),
        ("*/40 * * * * *", "at 0 and 40 seconds past the minute"),
        ("0 */10 * * *", "at 00:00, 10:00 and 20:00"),
        ("0 0 */7 * *", "at 00:00, on day 1, 8, 15, 22, and 29 of the month"),
        ("0 0 1 */5 *", "at 00:00, on day 1 of the month, only in January, June, and November"),
        ("0 0 * * */3", "at 00:00, only on Sunday, Wednesday, and Saturday"),
        ("0 0 0 ? * 2/3", "at 00:00, only on Monday and Thursday"),
        ("0 0 * * */7", "at 00:00, only on Sunday"),
    ],
)
def test_a_description_claims_only_a_spacing_that_holds(expression, words):
    assert Cron(expression).describe() == f"{words} (UTC)"


def test_an_exported_one_loads_and_a_new_one_does_not(start):
    scheduler = start(recorder([]))
    entry = {"name": "a", "jobName": "tick", "jobGroup": "", "cronExpression": "0 0-59/90 * * * ?"}
    with pytest.raises(DocumentError, match=r"cronExpression: .* use Interval"):
        scheduler.load({"cronTriggers": [entry]})
    settings = {"schedule": {"cron": "0 */48 * * *"}}
    copy = {"name": "copy", "group": "", "jobClass": "tick", "settings": settings}
    scheduler.load({"jobs": [copy], "cronTriggers": [entry | {"settings": {}}]})
    assert scheduler.job("tick").next_run and scheduler.job("copy").next_run
