"""A trigger whose slots are the times that match a cron expression."""

from datetime import datetime
from typing import ClassVar, Self, Unpack

from pydantic import ValidationInfo, field_validator

from batchjobs.common.wording import Problem, normal_key
from batchjobs.errors import ScheduleError
from batchjobs.triggers.base import Trigger, TriggerOptions
from batchjobs.triggers.cron.dialects import Dialect, check_steps, is_hashed, with_hashes
from batchjobs.triggers.cron.expression import CronTimetable, in_words, parse
from batchjobs.triggers.misfire import CRON_RULES, Rules
from batchjobs.triggers.timetables import Timetable
from batchjobs.triggers.value import InvalidTriggerError


class Cron(Trigger):
    """Five fields are Unix cron. Six or seven begin with the second, and may end with the year.

    An expression with `?` is Quartz's, where 1 is Sunday, unless `cron_dialect` says otherwise.

        Cron("0 9 * * MON-FRI", time_zone="Europe/London")
    """

    kind: ClassVar[str] = "cron"
    _misfire_rules: ClassVar[Rules] = CRON_RULES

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
        tidy, dialect = " ".join(expression.split()), info.data.get("cron_dialect")
        parse(with_hashes(tidy, dialect, "") if is_hashed(tidy) else tidy, dialect)
        return tidy

    def for_job(self, key: str) -> Self:
        if not is_hashed(self.cron):
            return self
        cron = with_hashes(self.cron, self.cron_dialect, normal_key(key))
        return self.model_copy(update={"cron": cron})

    def check_can_fire(self) -> None:
        Trigger.check_can_fire(self.for_job(""))  # its job may not be known yet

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
        words = self.cron if is_hashed(self.cron) else in_words(self.cron, self.cron_dialect)
        return f"{words} ({self.zone})"

    def _slots(self, first_slot: datetime) -> Timetable:
        if is_hashed(self.cron):
            raise ScheduleError(f"The H in {self.cron!r} needs a job's key; use for_job(key)")
        return CronTimetable(self.cron, self.cron_dialect, self.zone)
