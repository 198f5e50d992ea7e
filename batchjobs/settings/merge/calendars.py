"""The tables under `scheduledjobs.calendars`."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from batchjobs.common.wording import unquoted
from batchjobs.settings.layers import CALENDARS, Part
from batchjobs.settings.merge.field_types import Name, Shape
from batchjobs.settings.merge.merged_table import Table
from batchjobs.triggers import Calendar
from batchjobs.triggers.value import InvalidTriggerError

_SHAPE = Shape(dict[Name, Calendar])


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
