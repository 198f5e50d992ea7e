"""Which field of a cron expression is which, and where the dialects differ."""

import re
from typing import Literal, NamedTuple

from batchjobs.common.wording import shown
from batchjobs.triggers.cron import fields
from batchjobs.triggers.cron.fields import DAY, HOUR, MINUTE, MONTH, SECOND, YEAR, CronField

Dialect = Literal["quartz", "unix", "spring", "croniter"]

LONGEST = 1000
HASHED = re.compile(r"\bH\b", re.IGNORECASE)
_MACROS = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}


class Reading(NamedTuple):
    texts: dict[CronField, str]
    """All seven, from the second to the year, with `*` for `?`."""
    weekday: CronField
    either_day: bool
    """Whether a day needs to match only one of the day and weekday fields."""


def read(text: str, dialect: Dialect | None) -> Reading:
    written, weekdays = _split(text, dialect)
    day, weekday = ("*" if written[each] == "?" else written[each] for each in (DAY, weekdays))
    # Debian's rule goes by the text: */2 counts as a wildcard, and 1-31 does not.
    either_day = not (day.startswith("*") or weekday.startswith("*"))
    if dialect == "spring":  # its week begins on Monday
        either_day, weekday = False, weekday.replace("*/", "1/")
    elif dialect == "croniter":  # its week ends on Saturday, and its last Friday is L5
        either_day = "*" not in (day, weekday)
        weekday = re.sub(r"(?<![\w-])(\w+)/", r"\1-6/", re.sub(r"\bL(\d)", r"\1L", weekday))
    texts = {SECOND: "0", MINUTE: "", HOUR: "", DAY: "", MONTH: "", weekdays: "", YEAR: "*"}
    return Reading(texts | written | {DAY: day, weekdays: weekday}, weekdays, either_day)


def with_hashes(text: str, dialect: Dialect | None, key: str) -> str:
    if not HASHED.search(text):
        return text
    written = _split(text, dialect)[0].items()
    return " ".join(fields.with_hashes(part, field, key) for field, part in written)


def check_steps(text: str, dialect: Dialect | None) -> None:
    """Raises ValueError for a step that is longer than its field, such as */90 minutes."""
    if "/" in text:
        written, weekdays = _split(text, dialect)
        for field, part in written.items():
            fields.check_steps(part, field, weekdays is fields.QUARTZ_WEEKDAY)


def _split(text: str, dialect: Dialect | None) -> tuple[dict[CronField, str], CronField]:
    """The fields in the order that they are written in, and which of them is the weekday."""
    if len(text) > LONGEST:
        raise ValueError(f"is too long; an expression can have at most {LONGEST:,} characters")
    parts = text.upper().split()
    if not "".join(text.split()).isascii():
        raise ValueError(f"{shown(text)} has a character that is not ASCII")
    if len(parts) == 1 and parts[0].startswith("@"):
        if parts[0] not in _MACROS:
            raise ValueError(f"{shown(text)} is not one of {', '.join(_MACROS).lower()}")
        parts, dialect = _MACROS[parts[0]].split(), "unix"
    quartz = dialect == "quartz" or (dialect is None and "?" in text)
    weekdays = fields.QUARTZ_WEEKDAY if quartz else fields.UNIX_WEEKDAY
    five = MINUTE, HOUR, DAY, MONTH, weekdays
    seven = (*five, SECOND, YEAR) if dialect == "croniter" else (SECOND, *five, YEAR)
    if len(parts) not in ((6, 7) if quartz else (5, 6, 7)):
        forms = f"6 or 7 ({', '.join(field.name for field in seven)})"
        unix = "5 (minute, hour, day, month, weekday), or "
        rule = f"Quartz's dialect has {forms}" if quartz else f"an expression has {unix}{forms}"
        count = "1 field" if len(parts) == 1 else f"{len(parts)} fields"
        raise ValueError(f"{shown(text)} has {count}, but {rule}")
    if quartz and (parts[3] == parts[5] == "?" or not {parts[3], parts[5]} & {"?", "*"}):
        raise ValueError(f"{shown(text)} should have ? in one of the day and weekday fields")
    return dict(zip(five if len(parts) == 5 else seven, parts, strict=False)), weekdays
