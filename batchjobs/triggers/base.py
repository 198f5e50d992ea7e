"""What every kind of trigger has."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any, ClassVar, Literal, TypedDict
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from batchjobs.errors import ScheduleError
from batchjobs.triggers.durations import Duration
from batchjobs.triggers.timetables import Timetable
from batchjobs.triggers.validation import Problem, problems_in
from batchjobs.triggers.zones import ZoneName, in_utc, zone_named

Misfire = Literal["fire-once", "skip", "fire-all"]


class TriggerOptions(TypedDict, total=False):
    """The keyword arguments of every trigger, as a caller may write them."""

    name: str | None
    time_zone: str | ZoneInfo | None
    misfire: Misfire
    misfire_threshold: str | timedelta
    priority: int
    data: Mapping[str, Any]
    description: str | None


class InvalidTriggerError(ScheduleError):
    """Keeps its problems apart, so that each can be traced to the setting that caused it."""

    problems: Sequence[Problem] = ()


class Trigger(BaseModel):
    """A rule for when a job runs: a frozen value with no memory of what has run."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: ClassVar[str]
    """The field that only this kind of trigger has, by which its table is recognised."""

    name: str | None = Field(default=None, pattern=r"\S")
    time_zone: ZoneName | None = None
    misfire: Misfire = "fire-once"
    misfire_threshold: Duration = timedelta(seconds=60)
    priority: int = Field(default=5, gt=-(2**31), lt=2**31)
    data: dict[str, JsonValue] = Field(default_factory=dict, repr=False)
    description: str | None = None

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problems = problems_in(error, type(self).model_fields)
        else:
            return
        # Raised out here so that pydantic's error, which quotes `data`, is not chained to it.
        details = "; ".join(f"{'.'.join(map(str, path))}: {text}" for path, text in problems)
        invalid = InvalidTriggerError(f"Invalid {type(self).__name__}: {details}")
        invalid.problems = problems
        raise invalid

    def __hash__(self) -> int:
        return hash(self.to_json())

    @property
    def zone(self) -> tzinfo:
        return zone_named(self.time_zone)

    def next_after(
        self, instant: datetime, *, first_slot: datetime | None = None
    ) -> datetime | None:
        """The first slot later than `instant`, in the trigger's zone, or None if there is none.

        An interval's slots depend on where it began; `first_slot` says so when that is known.
        """
        try:
            instant = in_utc(instant)
            origin = in_utc(first_slot) if first_slot else self._likely_origin(instant)
            slot = self.timetable(origin).after(instant) if origin else None
            return slot.astimezone(self.zone) if slot else None
        except OverflowError:
            return None

    def to_json(self) -> str:
        """The stored form. It leaves out `data`, which may hold secrets.

        Defaults are left out too, so that a release that adds a field changes no stored text.
        """
        fields = self.model_dump(mode="json", exclude={"data"}, exclude_defaults=True)
        return json.dumps(fields, sort_keys=True, separators=(",", ":"))

    @abstractmethod
    def describe(self) -> str:
        """The schedule in words."""

    @abstractmethod
    def first_slot(self, earliest: datetime) -> datetime | None:
        """Where the trigger begins if it may begin at `earliest`. Both are in UTC."""

    @abstractmethod
    def timetable(self, first_slot: datetime) -> Timetable:
        """All the slots of the trigger, given that it began at `first_slot`."""

    @abstractmethod
    def keeps_origin(self, first_slot: datetime, was: "Trigger | None") -> bool:
        """Whether to go on counting from the first slot of the trigger that this one replaces."""

    def _likely_origin(self, instant: datetime) -> datetime | None:
        return self.first_slot(instant)
