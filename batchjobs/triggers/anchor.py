"""The time at which an interval's first slot falls."""

import re
from collections.abc import Mapping
from datetime import datetime, time, timedelta, tzinfo
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from batchjobs.common.wording import normal_key, shown
from batchjobs.triggers.cron.timetable import CronTimetable

_FIELDS = ("day", "hour", "minute", "second")
_CLOCK_TIME = re.compile(r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?")
_FORMS = 'a 24-hour time in quotes, such as "07:30", or a table of day, hour, minute and second'


class AnchorTime(BaseModel):
    """Fields larger than the largest one given match anything; smaller ones default to zero."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    day: int | None = Field(default=None, ge=1, le=31)
    hour: int | None = Field(default=None, ge=0, le=23)
    minute: int | None = Field(default=None, ge=0, le=59)
    second: int = Field(ge=0, le=59)

    @model_validator(mode="before")
    @classmethod
    def _from_any_form(cls, value: object) -> dict[Any, Any]:
        if isinstance(value, time) and not (value.tzinfo or value.microsecond):
            value = value.isoformat()
        if isinstance(value, str) and (match := _CLOCK_TIME.fullmatch(value.strip())):
            value = dict(zip(_FIELDS[1:], match.groups(), strict=True))
        if not isinstance(value, Mapping):
            raise ValueError(f"should be {_FORMS}, not {shown(value)}")
        given = {normal_key(str(key)): each for key, each in value.items() if each is not None}
        if not given:
            raise ValueError(f"is empty; it should be {_FORMS}")
        largest = next((n for n, field in enumerate(_FIELDS) if field in given), len(_FIELDS))
        return {"second": 0, **dict.fromkeys(_FIELDS[largest + 1 :], 0), **given}

    @property
    def time_of_day(self) -> time | None:
        """None for an anchor that matches in every hour."""
        return None if self.hour is None else time(self.hour, self.minute or 0, self.second)

    @property
    def period(self) -> timedelta:
        """About how long it is from one match to the next."""
        if self.day is not None:
            return timedelta(days=31)
        if self.hour is not None:
            return timedelta(days=1)
        return timedelta(minutes=1 if self.minute is None else 60)

    def first_match(self, earliest: datetime, zone: tzinfo) -> datetime:
        """The first instant that matches, `earliest` included."""
        given = self.second, self.minute, self.hour, self.day
        cron = " ".join("*" if each is None else str(each) for each in given) + " * *"
        if match := CronTimetable(cron, None, zone).first_from(earliest):
            return match
        raise OverflowError("date value out of range")

    def __str__(self) -> str:
        if (time_of_day := self.time_of_day) is not None:
            clock = time_of_day.isoformat("seconds" if self.second else "minutes")
            return clock if self.day is None else f"{clock} on day {self.day} of the month"
        if self.minute is None:
            return f"second {self.second} of the minute"
        return f"{self.minute:02}:{self.second:02} past the hour"
