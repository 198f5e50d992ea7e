"""A cron expression, in any dialect, as the wall times that match it."""

import re
from bisect import bisect_left
from functools import lru_cache
from typing import Literal

from batchjobs.common.spans import DAY, SECOND
from batchjobs.common.wording import shown
from batchjobs.triggers.cron import fields
from batchjobs.triggers.cron.days import cron_days
from batchjobs.triggers.cron.fields import expand
from batchjobs.triggers.timetables import FORWARD

Dialect = Literal["quartz", "unix"]

LONGEST = 1000
_MINUTE = 60 * SECOND
_MACROS = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}
_EVERY = ("*", "0/")  # the second is how Quartz users write the first


class Expression:
    """The same times on each of some days. It knows nothing of zones."""

    __slots__ = ("_days", "_minutes", "_per_day", "_seconds", "is_fixed_time", "is_hourly")

    def __init__(self, text: str, dialect: Dialect | None) -> None:
        (second, minute, hour, day, month, weekday, year), quartz = _split(text, dialect)
        self._seconds = expand(second, fields.SECOND, quartz)
        self._minutes = _minutes_of_day(minute, hour, quartz)
        self._per_day = len(self._minutes) * len(self._seconds)
        self._days = cron_days(day, month, weekday, year, quartz)
        self.is_fixed_time = not (minute.startswith(_EVERY) or hour.startswith(_EVERY))
        self.is_hourly = len(expand(hour, fields.HOUR, quartz)) == fields.HOUR.cycle

    def seek(self, wall: int, way: int) -> int | None:
        """The nearest match, which may be `wall`."""
        day, time = divmod(wall, DAY)
        n = self._before(time) if way == FORWARD else self._before(time + 1) - 1
        found = self._days.seek(day if 0 <= n < self._per_day else day + way, way)
        if found is None:
            return None
        if found != day:
            n = 0 if way == FORWARD else self._per_day - 1
        minute, second = divmod(n, len(self._seconds))
        return found * DAY + self._minutes[minute] * _MINUTE + self._seconds[second] * SECOND

    def count(self, start: int, end: int) -> int:
        """How many matches lie from `start` to just before `end`."""
        if start >= end:
            return 0
        whole_days = self._days.count(start // DAY, end // DAY) * self._per_day
        return whole_days - self._earlier_that_day(start) + self._earlier_that_day(end)

    def _earlier_that_day(self, wall: int) -> int:
        day, time = divmod(wall, DAY)
        return self._days.count(day, day + 1) * self._before(time)

    def _before(self, time: int) -> int:
        """How many of a day's matches are earlier than this time of day."""
        minute, second = divmod(-(-time // SECOND), 60)
        minutes, seconds = self._minutes, self._seconds
        n = bisect_left(minutes, minute)
        in_minute = n < len(minutes) and minutes[n] == minute
        return n * len(seconds) + (bisect_left(seconds, second) if in_minute else 0)


parse = lru_cache(maxsize=16_384)(Expression)
"""Raises ValueError with the field and the reason."""


def check_steps(text: str, dialect: Dialect | None) -> None:
    """Raises ValueError for a step that is longer than its field, such as */90 minutes."""
    if "/" in text:
        parts, quartz = _split(text, dialect)
        for part, field in zip(parts, _fields(quartz), strict=True):
            fields.check_steps(part, field)


@lru_cache(maxsize=16_384)
def in_words(text: str, dialect: Dialect | None) -> str:
    from cron_descriptor import ExpressionDescriptor, Options  # type: ignore[import-untyped]

    parts, quartz = _split(text, dialect)
    # cron-descriptor would call */45 "every 45 minutes".
    pairs = zip(parts, _fields(quartz), strict=True)
    parts = [fields.without_uneven_steps(part, field, quartz) for part, field in pairs]
    if quartz:  # cron-descriptor counts weekdays from 0
        parts[5] = re.sub(r"(?<![/#0-9])[0-9]+", lambda n: str(int(n[0]) - 1), parts[5])
    options = Options()
    options.locale_code, options.use_24hour_time_format = "en_US", True
    try:
        words: str = ExpressionDescriptor(" ".join(parts), options).get_description()
    except Exception:  # it knows less of the grammar than we do, and has no one error class
        return f"cron {text}"
    return words[0].lower() + words[1:]


def _fields(quartz: bool) -> tuple[fields.CronField, ...]:
    weekday = fields.QUARTZ_WEEKDAY if quartz else fields.UNIX_WEEKDAY
    return fields.SECOND, fields.MINUTE, fields.HOUR, fields.DAY, fields.MONTH, weekday, fields.YEAR


def _split(text: str, dialect: Dialect | None) -> tuple[list[str], bool]:
    """All seven fields, with `*` for `?`, and whether they are Quartz's."""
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
    if len(parts) == 5 and not quartz:
        parts.insert(0, "0")
    if len(parts) not in (6, 7):
        forms = "6 or 7 (second, minute, hour, day, month, weekday, year)"
        unix = "5 (minute, hour, day, month, weekday), or "
        rule = f"Quartz's dialect has {forms}" if quartz else f"an expression has {unix}{forms}"
        count = "1 field" if len(parts) == 1 else f"{len(parts)} fields"
        raise ValueError(f"{shown(text)} has {count}, but {rule}")
    day, weekday = parts[3], parts[5]
    if quartz and (day == weekday == "?" or not {day, weekday} & {"?", "*"}):
        raise ValueError(f"{shown(text)} should have ? in one of the day and weekday fields")
    parts[3], parts[5] = ("*" if part == "?" else part for part in (day, weekday))
    return [*parts, "*"][:7], quartz


@lru_cache(maxsize=4096)
def _minutes_of_day(minute: str, hour: str, quartz: bool) -> tuple[int, ...]:
    minutes, hours = expand(minute, fields.MINUTE, quartz), expand(hour, fields.HOUR, quartz)
    return tuple([60 * h + m for h in hours for m in minutes])
