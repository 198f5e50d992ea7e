"""A job's triggers: those in its code, under its `schedule` and `triggers.<name>` tables."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from batchjobs.settings.layers import DEFAULTS
from batchjobs.settings.merging import KeyPath, Table
from batchjobs.settings.models import Overlap
from batchjobs.triggers import KINDS, Trigger
from batchjobs.triggers.validation import normal_key, shown
from batchjobs.triggers.value import InvalidTriggerError

SCHEDULE = "schedule"
TRIGGERS = "triggers"

_Fields = dict[str, Any]
_OVERLAP_KEYS = tuple(Overlap.model_fields)


def build_overlap(table: Table) -> Overlap | None:
    schedule = _table_at(table, (SCHEDULE,), table.values.get(SCHEDULE))
    values = {key: schedule[key] for key in _OVERLAP_KEYS if key in schedule}
    return table.validate(Overlap, values, (SCHEDULE,))


def build_triggers(table: Table, in_code: Sequence[Trigger], time_zone: str) -> dict[str, Trigger]:
    schedule = _table_at(table, (SCHEDULE,), table.values.get(SCHEDULE))
    schedule = {key: value for key, value in schedule.items() if key not in _OVERLAP_KEYS}
    named = _table_at(table, (TRIGGERS,), table.values.get(TRIGGERS))

    below = _name_triggers(table, in_code)
    if len(below) != 1 and not KINDS.keys().isdisjoint(schedule):
        below = {SCHEDULE: {}}  # lists replace
    elif not below and (own := [key for key in schedule if not _is_default(table, key)]):
        table.refuse((SCHEDULE, own[0]), f"has no effect without {_kind_keys()}")
    drafts = {name: _overlay(fields, schedule) for name, fields in below.items()}

    for name, values in named.items():
        if name not in drafts:
            common = Trigger.model_fields.keys() & schedule.keys()
            drafts[name] = {key: schedule[key] for key in common if _is_default(table, key)}
        drafts[name] = _overlay(drafts[name], _table_at(table, (TRIGGERS, name), values))

    built = {name: _build(table, name, fields, time_zone) for name, fields in drafts.items()}
    return {name: trigger for name, trigger in built.items() if trigger}


def _build(table: Table, name: str, fields: _Fields, time_zone: str) -> Trigger | None:
    def path_to(*keys: str | int) -> KeyPath:
        own = (TRIGGERS, name, *keys)
        return own if table.part_behind(own) else (SCHEDULE, *keys)

    kind = next((kind for key, kind in KINDS.items() if key in fields), None)
    if "name" in fields:
        table.refuse(
            path_to("name"), f"is not a known key; a trigger is named as {TRIGGERS}.<name>"
        )
    elif kind is None:
        table.refuse((TRIGGERS, name), f"needs {_kind_keys()}")
    else:
        if fields.get("time_zone") is None:
            fields["time_zone"] = time_zone
        try:
            return kind(**fields, name=name)
        except InvalidTriggerError as error:
            for path, message in error.problems:
                table.refuse(path_to(*path), message)
    return None


def _name_triggers(table: Table, in_code: Sequence[Trigger]) -> dict[str, _Fields]:
    """Unnamed triggers are numbered, so adding one to the end of a list renames no other."""
    spare_names = (SCHEDULE if n == 1 else f"{SCHEDULE}-{n}" for n in count(1))
    named: dict[str, _Fields] = {}
    for trigger in in_code:
        if not isinstance(trigger, Trigger):
            rule = 'in the job\'s code should be a trigger, such as Interval("5 minutes")'
            table.refuse((SCHEDULE,), f"{rule}, not {shown(trigger)}")
            continue
        name = normal_key(trigger.name) if trigger.name else next(spare_names)
        if name in named:
            table.refuse((SCHEDULE,), f"in the job's code has two triggers named {name!r}")
        named[name] = trigger.model_dump(exclude={"name"}, exclude_defaults=True)
    return named


def _overlay(low: Mapping[str, Any], high: Mapping[str, Any]) -> _Fields:
    merged = dict(low)
    for key, value in high.items():
        both_tables = isinstance(value, dict) and isinstance(low.get(key), dict)
        merged[key] = _overlay(low[key], value) if both_tables else value
    return merged


def _table_at(table: Table, path: KeyPath, value: object) -> _Fields:
    if isinstance(value, dict):
        return value
    if value is not None:
        table.refuse(path, f"should be a table, not {shown(value)}")
    return {}


def _is_default(table: Table, key: str) -> bool:
    part = table.part_behind((SCHEDULE, key))
    return part is None or part.section == DEFAULTS


def _kind_keys() -> str:
    return " or ".join(map(normal_key, KINDS))
