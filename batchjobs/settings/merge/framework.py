"""The tables that all jobs share: `calendars`, and `settings`, of which few keys change live."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from batchjobs.common.wording import normal_key, unquoted
from batchjobs.settings.layers import CALENDARS, FRAMEWORK, ROOT, Part, Report
from batchjobs.settings.merge.field_types import Name, Shape, shape_of
from batchjobs.settings.merge.merged_table import Table
from batchjobs.settings.models import LIVE_FRAMEWORK_KEYS, FrameworkSettings
from batchjobs.triggers import Calendar
from batchjobs.triggers.value import InvalidTriggerError

_SHAPE = Shape(dict[Name, Calendar])


def build_framework(name: str, parts: Iterable[Part]) -> tuple[FrameworkSettings | None, Table]:
    table = Table(FRAMEWORK, shape_of(FrameworkSettings), parts)
    framework = table.validate(FrameworkSettings, {"application_name": name, **table.values})
    return None if table.faults else framework, table


def revise_framework(
    now: FrameworkSettings, behind: Table, parts: Sequence[Part], report: Report
) -> tuple[FrameworkSettings, Table]:
    """The live keys from `parts`, and the others as they are."""
    for part in _only(parts, live=False):
        for key in part.values if part.is_remote else ():
            allowed = ", ".join(LIVE_FRAMEWORK_KEYS)
            text = f"is passed over; of this table, Consul can set only {allowed}"
            report.note(part.source, f"{ROOT}.{FRAMEWORK}.{key}", text)

    wanted, table = build_framework(now.application_name, (p for p in parts if not p.is_remote))
    report.faults += table.faults
    for name, value in wanted or ():
        if (key := normal_key(name)) not in LIVE_FRAMEWORK_KEYS and value != getattr(now, name):
            named = table.part_behind((name,)) or behind.part_behind((name,))
            text = "takes effect only after a restart"
            report.note(named.source if named else "", f"{ROOT}.{FRAMEWORK}.{key}", text)

    in_force = [*_only(behind.parts, live=False), *_only(parts, live=True)]
    revised, table = build_framework(now.application_name, in_force)
    report.faults += table.faults
    return (revised, table) if revised else (now, behind)


def _only(parts: Iterable[Part], *, live: bool) -> Iterator[Part]:
    for part in parts:
        items = part.values.items()
        if kept := {k: v for k, v in items if (normal_key(str(k)) in LIVE_FRAMEWORK_KEYS) is live}:
            yield part._replace(values=kept)


def build_calendars(parts: Sequence[Part]) -> tuple[Mapping[str, Calendar], Table]:
    """By normal name. One that is wrong is left out, with the reasons in the table's faults."""
    table = Table(CALENDARS, _SHAPE, parts)
    calendars = {}
    for name, fields in table.values.items():
        if isinstance(fields, Calendar):
            fields = fields.model_dump(exclude={"name"})
        if not isinstance(fields, dict):
            table.refuse((name,), f"should be a table, not {unquoted(fields)}")
        elif "name" in fields:
            table.refuse((name, "name"), f"is not a known key; this calendar is named {name!r}")
        else:
            try:
                calendars[name] = Calendar(name, **fields)
            except InvalidTriggerError as error:
                for path, message, _ in error.problems:
                    table.refuse((name, *path), message)
    return MappingProxyType(calendars), table
