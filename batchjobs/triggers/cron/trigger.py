"""A trigger whose slots are the times that match a cron expression."""

from datetime import datetime
from typing import ClassVar, Unpack

from pydantic import ValidationInfo, field_validator

from batchjobs.common.wording import Problem
from batchjobs.triggers.base import Trigger, TriggerOptions
from batchjobs.triggers.cron.expression import Dialect, check_steps, in_words, parse
from batchjobs.triggers.cron.timetable import CronTimetable
from batchjobs.triggers.misfire import CRON_INSTRUCTIONS, Instructions
from batchjobs.triggers.timetables import Timetable
from batchjobs.triggers.value import InvalidTriggerError


class Cron(Trigger):
    """Five fields are Unix cron. Six or seven begin with the second, and may end with the year.

    An expression with `?` is Quartz's, where 1 is Sunday, unless `cron_dialect` says otherwise.

        Cron("0 9 * * MON-FRI", time_zone="Europe/London")
    """

    kind: ClassVar[str] = "cron"
    _instructions: ClassVar[Instructions] = CRON_INSTRUCTIONS

    cron_dialect: Dialect | None = None  # before `cron`, whose validator reads it
    cron: str

    def __init__(
        self,
        expression: str,
        *,
        cron_dialect: Dialect | None = None,
        **options: Unpack[TriggerOptions],
    ) -> None:
        super().__init__(cron=expression, cron_dialect=cron_dialect, **options)
        self.check_as_new()

    @field_validator("cron")
    @classmethod
    def _well_formed(cls, expression: str, info: ValidationInfo) -> str:
        tidy = " ".join(expression.split())
        parse(tidy, info.data.get("cron_dialect"))
        return tidy

    def check_as_new(self) -> None:
        try:
            check_steps(self.cron, self.cron_dialect)
        except ValueError as error:
            raise InvalidTriggerError.of("Cron", [Problem(("cron",), str(error))]) from None

    @property
    def names_times_of_day(self) -> bool:
        return True

    @property
    def is_hourly(self) -> bool:
        return parse(self.cron, self.cron_dialect).is_hourly

    def wall_slot_before(self, slot: datetime) -> datetime | None:
        return self.timetable(slot).before(slot)

    def _in_words(self) -> str:
        return f"{in_words(self.cron, self.cron_dialect)} ({self.zone})"

    def _slots(self, first_slot: datetime) -> Timetable:
        return CronTimetable(self.cron, self.cron_dialect, self.zone)
