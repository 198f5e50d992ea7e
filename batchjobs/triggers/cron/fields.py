"""The numbers that one field of a cron expression stands for."""

import re
from dataclasses import dataclass
from functools import lru_cache

from batchjobs.common.wording import shown
from batchjobs.triggers.calendars.calendar import WEEKDAYS

_TERM = re.compile(r"(?:\*|(?P<low>\w+)(?:-(?P<high>\w+))?|(?=/))(?:/(?P<step>[0-9]+))?")
_MONTHS = "january february march april may june july august september october november december"
_FROM_SUNDAY = (WEEKDAYS[-1], *WEEKDAYS[:-1])


@dataclass(frozen=True, eq=False)
class CronField:
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()

    @property
    def cycle(self) -> int:
        """How many values it goes through before it begins again."""
        return len(self.names) or self.high - self.low + 1

    def error(self, text: str, reason: str) -> ValueError:
        return ValueError(f"{shown(text)} in the {self.name} field {reason}")

    def number(self, text: str) -> int:
        if text.isdigit() and self.low <= int(text) <= self.high:
            return int(text)
        for number, name in enumerate(self.names, self.low):
            if text.lower() in (name, name[:3]):
                return number
        names = f" or a name such as {self.names[0][:3].upper()}" if self.names else ""
        raise self.error(text, f"should be a number from {self.low} to {self.high}{names}")


SECOND = CronField("second", 0, 59)
MINUTE = CronField("minute", 0, 59)
HOUR = CronField("hour", 0, 23)
DAY = CronField("day", 1, 31)
MONTH = CronField("month", 1, 12, tuple(_MONTHS.split()))
UNIX_WEEKDAY = CronField("weekday", 0, 7, _FROM_SUNDAY)
QUARTZ_WEEKDAY = CronField("weekday", 1, 7, _FROM_SUNDAY)
YEAR = CronField("year", 1970, 2199)

# Which of croniter's five columns has the same cycle as each field, and where that cycle begins.
_COLUMNS = {
    SECOND: (0, 0),
    MINUTE: (0, 0),
    HOUR: (1, 0),
    DAY: (2, 1),
    MONTH: (3, 1),
    UNIX_WEEKDAY: (4, 0),
    QUARTZ_WEEKDAY: (4, 0),
}


@lru_cache(maxsize=8192)
def expand(text: str, field: CronField, quartz: bool) -> tuple[int, ...]:
    """The numbers, in order, of a list of values, ranges and steps."""
    return tuple(sorted({n for term in text.split(",") for n in _term(term, field, quartz)}))


def check_steps(text: str, field: CronField) -> None:
    """Apart from `expand`, which must go on reading the triggers that were stored with one."""
    for term in text.split(","):
        if int(term.partition("/")[2] or 1) > field.cycle:
            raise _step_too_long(term, field, field.cycle)


def without_uneven_steps(text: str, field: CronField, quartz: bool) -> str:
    """The field with its values in place of any step that is not the time between all of them."""
    terms = text.split(",")
    for n, term in enumerate(terms):
        if (step := int(term.partition("/")[2] or 1)) > 1:
            values = expand(term, field, quartz)
            is_even = field is YEAR or (field is not DAY and len(values) * step == field.cycle)
            if not (is_even and len(values) > 1 and len(terms) == 1):
                is_sunday_twice = field is UNIX_WEEKDAY and {0, 7} <= set(values)
                terms[n] = ",".join(map(str, values[:-1] if is_sunday_twice else values))
    return ",".join(terms)


def _step_too_long(text: str, field: CronField, most: int) -> ValueError:
    step = int(text.partition("/")[2])
    unit = "day" if field.name == "weekday" else field.name
    example = "" if field in (MONTH, YEAR) else f'("{step} {unit}s")'
    advice = f"for even spacing, use Interval{example}, which is schedule-interval in settings"
    return field.error(text, f"has a step of more than {most}; {advice}")


@lru_cache(maxsize=8192)
def _term(text: str, field: CronField, quartz: bool) -> tuple[int, ...]:
    """croniter is lenient and its errors do not name the field, so it gets only checked numbers."""
    if not (match := _TERM.fullmatch(text)):
        raise field.error(text, "should be *, a value, a range such as 1-5, or a step such as */2")
    low = field.number(match["low"]) if match["low"] else field.low
    is_open = match["step"] or not match["low"]
    high = field.number(match["high"]) if match["high"] else field.high if is_open else low
    step = int(match["step"] or 1)
    if step == 0:
        raise field.error(text, "has a step of 0")
    if quartz and step > field.high and not match["high"]:
        raise _step_too_long(text, field, field.high)
    if field is YEAR and low > high:
        raise field.error(text, "runs backwards")
    if field is UNIX_WEEKDAY and low == 7 > high:
        low = 0
    # croniter reads 9-9 as the whole field, has no years after 2099, and no second Sunday.
    if low == high or field is YEAR or (field is UNIX_WEEKDAY and high == 7):
        return tuple(range(low, high + 1, step))
    return _by_croniter(field, low, high, step)


def _by_croniter(field: CronField, low: int, high: int, step: int) -> tuple[int, ...]:
    from croniter import croniter  # type: ignore[import-untyped]

    column, first = _COLUMNS[field]
    shift = field.low - first
    columns = ["*"] * 5
    columns[column] = f"{low - shift}-{high - shift}/{step}"
    numbers = croniter.expand(" ".join(columns))[0][column]
    if numbers == ["*"]:
        return tuple(range(field.low, field.high + 1))
    return tuple(number + shift for number in numbers)
