"""The days that the day, month, weekday and year fields of a cron expression allow."""

import re
from bisect import bisect_left, bisect_right
from calendar import monthrange
from collections.abc import Callable, Iterable
from datetime import MAXYEAR, MINYEAR, date
from functools import lru_cache
from itertools import chain

from batchjobs.common.spans import EPOCH_ORDINAL
from batchjobs.triggers.cron import fields
from batchjobs.triggers.cron.fields import CronField, expand
from batchjobs.triggers.timetables import FORWARD

_Term = Callable[[int, int], Iterable[int]]
"""From a month's length and the weekday of its 1st, to days of it. Here 0 is Sunday."""

_SPECIAL_DAY = re.compile(r"L(?:-(?P<before>[0-9]+))?W?|(?P<day>[0-9]+)W")
_SPECIAL_WEEKDAY = re.compile(r"(?P<weekday>\w+)(?:L|#(?P<nth>[0-9]+))")
# The longest wait for a day that comes at all is 40 years, for 29 February on a given weekday.
_MONTHS_TO_SEARCH = 41 * 12


class CronDays:
    """A day counts from 1 January 1970, and a month from January of the year 0."""

    __slots__ = ("_by_date", "_by_weekday", "_either", "_every_day", "_months", "_years")

    def __init__(
        self, day: str, month: str, weekday: str, year: str, weekdays: CronField, either: bool
    ) -> None:
        self._by_date = [_day_term(term) for term in day.split(",")]
        self._months = expand(month, fields.MONTH)
        self._by_weekday = [_weekday_term(term, weekdays) for term in weekday.split(",")]
        self._years = None if year == "*" else expand(year, fields.YEAR)
        self._either = either
        self._every_day = day == month == weekday == year == "*"

    def seek(self, day: int, way: int) -> int | None:
        """The nearest day that is allowed, which may be `day`."""
        if self._every_day:
            return day
        month = _month_of(day)
        if day in _days_in(self, month):
            return day
        if years := self._years:
            first, last = years[0] * 12, years[-1] * 12 + 11
        else:
            first, last = month - _MONTHS_TO_SEARCH, month + _MONTHS_TO_SEARCH
        if way == FORWARD:
            for each in range(max(month, first), last + 1):
                if (days := _days_in(self, each)) and days[-1] >= day:
                    return days[bisect_left(days, day)]
        else:
            for each in range(min(month, last), first - 1, -1):
                if (days := _days_in(self, each)) and days[0] <= day:
                    return days[bisect_right(days, day) - 1]
        return None

    def count(self, start: int, end: int) -> int:
        """How many are allowed from `start` to the day before `end`."""
        if self._every_day:
            return end - start
        months = (_days_in(self, each) for each in range(_month_of(start), _month_of(end) + 1))
        return sum(bisect_left(days, end) - bisect_left(days, start) for days in months)

    def in_month(self, year: int, month: int) -> tuple[int, ...]:
        in_year = year in self._years if self._years else MINYEAR <= year <= MAXYEAR
        if month not in self._months or not in_year:
            return ()
        from_monday, length = monthrange(year, month)
        first = (from_monday + 1) % 7
        by_date = {day for term in self._by_date for day in term(length, first)}
        by_weekday = chain.from_iterable([term(length, first) for term in self._by_weekday])
        days = by_date.union(by_weekday) if self._either else by_date.intersection(by_weekday)
        eve = date(year, month, 1).toordinal() - EPOCH_ORDINAL - 1
        return tuple([eve + day for day in sorted(days) if day <= length])


cron_days = lru_cache(maxsize=16_384)(CronDays)


@lru_cache(maxsize=32_768)
def _days_in(days: CronDays, month: int) -> tuple[int, ...]:
    return days.in_month(month // 12, month % 12 + 1)


@lru_cache(maxsize=4096)
def _month_of(day: int) -> int:
    on = date.fromordinal(min(max(day + EPOCH_ORDINAL, 1), date.max.toordinal()))
    return on.year * 12 + on.month - 1


@lru_cache(maxsize=4096)
def _day_term(text: str) -> _Term:
    if not (match := _SPECIAL_DAY.fullmatch(text)):
        days = expand(text, fields.DAY)
        return lambda length, first: days
    fixed = fields.DAY.number(match["day"]) if match["day"] else None
    if (before := int(match["before"] or 0)) > 30:
        raise fields.DAY.error(text, "can be at most 30 days before the last")

    def special(length: int, first: int) -> list[int]:
        day = fixed or length - before
        if not 1 <= day <= length:
            return []
        return [_nearest_weekday(day, length, first) if text.endswith("W") else day]

    return special


def _nearest_weekday(day: int, length: int, first: int) -> int:
    """It never leaves the month."""
    weekday = (first + day - 1) % 7
    if weekday == 6:
        return day - 1 if day > 1 else day + 2
    if weekday == 0:
        return day + 1 if day < length else day - 2
    return day


@lru_cache(maxsize=4096)
def _weekday_term(text: str, field: CronField) -> _Term:
    which = slice(None)
    if match := _SPECIAL_WEEKDAY.fullmatch(text):
        numbers: Iterable[int] = [field.number(match["weekday"])]
        nth = int(match["nth"] or 0)
        if match["nth"] and not 1 <= nth <= 5:
            raise field.error(text, "should have a number from 1 to 5 after the #")
        which = slice(nth - 1, nth or None)
    else:
        numbers = expand("SAT" if field is fields.QUARTZ_WEEKDAY and text == "L" else text, field)
    weekdays = {(number - field.low) % 7 for number in numbers}

    @lru_cache(maxsize=28)
    def days(length: int, first: int) -> list[int]:
        return [d for each in weekdays for d in range((each - first) % 7 + 1, length + 1, 7)[which]]

    return days
